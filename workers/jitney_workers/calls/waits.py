"""`ctx.sleep`, `ctx.wait_for`, `ctx.run` and `ctx.first`. Each asks the gate to wait for the first of its options."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, Fail, InputError, shorten
from jitney_core.plans.declarations import Declarations, name_of
from jitney_core.plans.times import LONGEST_SECONDS, timestamp_of
from jitney_core.process import clock
from jitney_core.tasks.awaited import NamedSignal, Option, Review, Run, Sleep, Winner
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.requests import check_signal_name
from jitney_core.values import Json
from jitney_core.values.schemas import faults
from jitney_core.values.type_schemas import schema_of
from jitney_workers.calls.files import loaded
from jitney_workers.calls.questions import question_of, refusal_of
from jitney_workers.calls.recorder import PendingCall, Recorder, exception_for
from jitney_workers.calls.type_hints import as_exactly, as_type

_CATCH_UP_PAUSES = (0.001, 0.01, 0.1, 0.4, 1.5)


class SignalTimeout(TimeoutError):
    """Another attempt would get the same timeout, so a step that does not catch it is not retried."""


class _Misfit(InputError):
    """A signal fits the schema, which is all that the supervisor can check, and the type's own validators refuse it."""


class Awaited(NamedTuple):
    """One thing that an agent can wait for."""

    option: Option
    identity: Json
    """What a later run of the step must repeat, to be given the same wait."""
    outcome: Callable[[Winner], Any]
    """What the agent gets if this wins. It may raise."""


def sleep(duration: clock.Duration | None, until: datetime | None, *, in_order: bool) -> Awaited:
    """`in_order` says that every run of the step comes to its sleeps in the same order.

    They are then known by that order alone, and a length that is worked out from the clock or drawn at random may
    change between runs. Sleeps on concurrent branches can only be told apart by their lengths.
    """
    if (duration is None) == (until is None):
        raise InputError("ctx.sleep takes either a duration or until=.")
    if until is None:
        option = Sleep(seconds=_seconds("The duration", duration))
    elif isinstance(until, datetime):
        option = Sleep(until=timestamp_of(until))
    else:
        raise InputError(f"`until` is {shorten(repr(until), 80)}. Give a datetime with a time zone.")
    return Awaited(option, None if in_order else [option.seconds, option.until], lambda _: None)


def signal(name: str, returns: object, timeout: clock.Duration | None) -> Awaited:
    check_signal_name(name)
    if schema := None if returns is None else schema_of(returns):
        faults(schema, None)  # It raises here, and not in the supervisor, if the schema cannot be used.

    def outcome(winner: Winner) -> Any:
        if winner.timed_out:
            raise SignalTimeout(f"Signal {name!r} did not come in time.")
        try:
            return winner.value if returns is None else as_exactly(returns, winner.value)
        except InputError as error:
            raise _Misfit(f"Signal {name!r} does not fit what the task waits for. {error}") from None

    seconds = None if timeout is None else _seconds("`timeout`", timeout)
    return Awaited(NamedSignal(name, schema, seconds=seconds), {"signal": name}, outcome)


def review(text: str, returns: object, queue: str, expires: clock.Duration | None) -> Awaited:
    question = question_of(text, returns, queue, expires)

    def outcome(winner: Winner) -> Any:
        assert winner.answer is not None
        if error := refusal_of(winner.answer, f"the question {shorten(question.text, 200)!r}"):
            raise exception_for(error)
        value = True if winner.answer.verdict == "approved" else winner.answer.value
        return value if returns is None else as_type(returns, value)

    return Awaited(Review(question), {"question": question.text, "to": queue}, outcome)


def run(declared: Declarations, playbook: Callable[..., Any] | str, parameters: Mapping[str, object]) -> Awaited:
    if not (callable(playbook) or (isinstance(playbook, str) and 0 < len(playbook) <= 2 * limits.NAME_CHARACTERS)):
        raise DefinitionError(f"Give a playbook's function or its name, not {shorten(repr(playbook), 80)}.")
    name = declared.local("playbook", name_of("playbook", playbook))
    try:
        plain = values.to_json(parameters)
    except InputError as error:
        raise InputError(f"Playbook {name!r} cannot be given these parameters. {error}") from None

    def outcome(winner: Winner) -> Any:
        if winner.error:
            code, message = winner.error
            raise Fail(message, code=code)
        return winner.value

    return Awaited(Run(name, plain, declared.app), {"playbook": name, "parameters": plain}, outcome)


async def first(calls: Recorder, name: str, among: Mapping[str, Awaited]) -> tuple[str, Any]:
    """The winner's label and value. `name` is the method that the agent called."""
    identities = {label: awaited.identity for label, awaited in among.items()}
    resumes = ""
    while True:
        checkpoint = await calls.make("wait", name, identities, partial(_wait_at_gate, among, resumes))
        winner = msgspec.convert(checkpoint.value, Winner)
        try:
            return winner.label, await loaded(calls.attempt, among[winner.label].outcome(winner), checkpoint.value)
        except _Misfit as misfit:
            if not all(isinstance(awaited.option, Sleep | NamedSignal) for awaited in among.values()):
                raise  # A review or a playbook that lost has been withdrawn, and must not start a second time.
            await calls.note("signal_discarded", {"signal": winner.signal, "reason": str(misfit)})
            resumes = checkpoint.id


async def only(calls: Recorder, name: str, awaited: Awaited) -> Any:
    return (await first(calls, name, {name: awaited}))[1]


async def _wait_at_gate(among: Mapping[str, Awaited], resumes: str, call: PendingCall) -> Checkpoint:
    options = {label: awaited.option for label, awaited in among.items()}
    for label, option in options.items():
        if isinstance(option, Review):
            options[label] = Review(replace(option.question, id=f"{call.id}:{label}:question", call_id=call.id))
        elif isinstance(option, Run):
            options[label] = replace(option, missed=await _missed_writes(call))
    return await call.record(msgspec.to_builtins(await call.wait(options, resumes)))


async def _missed_writes(call: PendingCall) -> tuple[str, ...]:
    """The agent's other branches get a moment to come to theirs, since their own code may take time between calls."""
    recorder = call.recorder
    if call.id in recorder.attempt.assignment.writes:
        return ()
    for seconds in _CATCH_UP_PAUSES:
        if not recorder.missed_writes():
            break
        await asyncio.sleep(seconds)
    return tuple(recorder.missed_writes())


def _seconds(what: str, duration: object) -> float:
    """A duration that has already passed, as the time left until something may have, counts as none."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds <= LONGEST_SECONDS:
        given = shorten(repr(duration), 80)
        raise InputError(f"{what} is {given}. Give seconds or a timedelta, up to {LONGEST_SECONDS:,} s.")
    return float(max(seconds, 0))

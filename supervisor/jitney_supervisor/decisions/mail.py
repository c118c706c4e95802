"""Named signals, which carry a value to a task. Each is kept in the journal until one wait uses it.

They are apart from reviews: nothing that is sent here can answer one.
"""

from msgspec import json

from jitney_core import limits, values
from jitney_core.errors import InputError, shorten
from jitney_core.tasks.awaited import NamedSignal, Options, Winner
from jitney_core.tasks.events import SignalDiscarded, SignalReceived
from jitney_core.tasks.requests import check_name, check_signal_name
from jitney_core.tasks.state import Mail, Task
from jitney_core.values.redaction import redact
from jitney_core.values.schemas import faults
from jitney_core.values.secrets import marked_in
from jitney_core.wire import SignalAnswer
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import State, Tasks


def hear(state: State, task: Task, delivery: Delivery) -> None:
    try:
        answer = _receive(state.tasks, task, _parse(delivery))
    except InputError as error:
        state.outbox.refuse(delivery.record, "bad_signal", str(error), state.now)
        answer = SignalAnswer(outcome="refused", reason=shorten(str(error)))
    state.outbox.answer(delivery, answer)


def first_for(tasks: Tasks, task: Task, options: Options) -> Winner | None:
    """The oldest kept signal that one of the options takes.

    One that came before its wait or its task could not be checked then, and is discarded here if it turns out wrong.
    """
    for signal in list(task.mail.kept.values()) if task.mail else ():
        named = {label: it for label, it in options.items() if isinstance(it, NamedSignal) and it.name == signal.name}
        if not named:
            continue
        foreign = _wrong_tenant(task, signal)
        for label, option in named.items():
            if not (foreign or _misfit(option, signal, quote=False)):
                return Winner(label, signal.value, signal.signal)
        # The reason is published and the signal's value is not, so the reason must not quote it.
        if reason := foreign or _refusal_by_waits(task, signal, quote=False):
            tasks.record(task, SignalDiscarded(signal.signal, signal.name, reason))
    return None


def inherit(tasks: Tasks, task: Task, earlier: Task) -> None:
    """A retry gets the signals that the earlier task did not use."""
    for key, signal in earlier.mail.kept.items() if earlier.mail else ():
        if not (task.mail and key in task.mail):
            tasks.record(task, signal)


def _parse(delivery: Delivery) -> SignalReceived:
    wire = delivery.message.control
    check_signal_name(wire.name)
    check_name("signal's id", wire.id)
    check_name("tenant", wire.tenant)
    value, by = values.decode(wire.value or b"null"), shorten(delivery.message.sender_id, 200)
    tenant = wire.tenant if wire.HasField("tenant") else None
    return SignalReceived(wire.id or delivery.id, wire.name, value, by, tenant)


def _receive(tasks: Tasks, task: Task, signal: SignalReceived) -> SignalAnswer:
    if task.admitted_at is not None and (reason := _wrong_tenant(task, signal)):
        raise InputError(reason)
    key = Mail.key(signal.name, signal.signal)
    if task.mail and (early := task.mail.kept.get(key)) and early.tenant not in (None, signal.tenant):
        # Another tenant's signal must not make this one count as its repeat.
        if task.admitted_at is None and signal.tenant is not None:
            raise InputError(f"Task {task.id!r} has not arrived, and another tenant has sent it a signal with this id.")
        if task.open and (reason := _wrong_tenant(task, early)):
            tasks.record(task, SignalDiscarded(early.signal, early.name, reason))
    if not (task.mail and key in task.mail):
        if task.ended:
            return SignalAnswer(outcome="already_finished", reason=f"The task has ended: {task.state}.")
        if reason := _refusal_by_waits(task, signal, quote=True):
            raise InputError(reason)
        _check_room(task, signal)
        tasks.record(task, signal)
    return SignalAnswer(outcome="unknown_so_far" if task.admitted_at is None else "applied")


def _check_room(task: Task, signal: SignalReceived) -> None:
    """A signal that a step is waiting for is not kept for long, so a pile of others cannot shut it out."""
    if _waits_for(task, signal):
        return
    kept = [*task.mail.kept.values()] if task.mail else []
    if len(kept) >= limits.KEPT_SIGNALS:
        raise InputError(f"Task {task.id!r} has {len(kept):,} signals that it has not used, which is the limit.")
    if len(json.encode([signal.value, *(it.value for it in kept)])) > limits.KEPT_SIGNAL_BYTES:
        raise InputError(f"The unused signals of task {task.id!r} would pass {limits.KEPT_SIGNAL_BYTES:,} bytes.")


def _waits_for(task: Task, signal: SignalReceived) -> list[NamedSignal]:
    options = (option for id in task.waiting for option in task.steps[id].awaited)
    return [option for option in options if isinstance(option, NamedSignal) and option.name == signal.name]


def _refusal_by_waits(task: Task, signal: SignalReceived, *, quote: bool) -> str:
    """Why none of the open waits for its name can take it. Empty if one can, or if there is none."""
    reason = ""
    for option in _waits_for(task, signal):
        if not (reason := _misfit(option, signal, quote=quote)):
            break
    return reason


def _misfit(option: NamedSignal, signal: SignalReceived, *, quote: bool) -> str:
    if not option.returns or not (found := faults(option.returns, signal.value, quote=quote)):
        return ""
    causes = redact(" ".join(found), frozenset(marked_in(signal.value, option.returns)))
    return f"Signal {signal.name!r} does not fit what the task waits for. {causes}"


def _wrong_tenant(task: Task, signal: SignalReceived) -> str:
    if signal.tenant in (None, task.request.tenant):
        return ""
    return f"The signal is from tenant {signal.tenant!r}, which has no task {task.id!r}."

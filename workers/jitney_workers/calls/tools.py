"""`ctx.call`: the worker's side of a tool call.

The call is first sent without a permit. A read just runs. For anything else the service checks the arguments and says
what it needs, so that nobody is asked to approve a call that cannot run.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.plans.declarations import name_of, short_name_of, signature_of
from jitney_core.services.tools import (
    CALL,
    DESCRIBE,
    Corroborate,
    Describe,
    InDoubt,
    NeedsPermit,
    Permit,
    Raised,
    Returned,
    ToolCall,
    ToolReply,
)
from jitney_core.tasks.calls import CallError, Checkpoint
from jitney_core.tasks.reviews import Question
from jitney_core.values import Json, Schema
from jitney_core.values.secrets import check_marked
from jitney_workers.calls.files import loaded
from jitney_workers.calls.findings import NOT_SOURCES, Finding
from jitney_workers.calls.questions import record_answer, review_result
from jitney_workers.calls.recorder import PendingCall, Recorder, exception_for
from jitney_workers.calls.type_hints import as_returned_by

Vet = Callable[[Corroborate], Awaitable[Question | None]]
"""Says what a person must approve, if the arguments of a write lack the support that its tool asks for."""


async def call_tool(
    calls: Recorder, tool: Callable[..., Any] | str, positional: tuple[object, ...], arguments: dict[str, object]
) -> Any:
    if not (callable(tool) or isinstance(tool, str)):
        raise DefinitionError(f"Give a tool's function or its name, not {shorten(repr(tool), 80)}.")
    name, signature = short_name_of("tool", tool), signature_of(tool)
    address = calls.attempt.declared.local("tool", name_of("tool", tool))
    try:
        arguments = _by_name(positional, arguments, signature.input if signature else {})
        secrets: list[Json] = []
        plain = values.to_json(arguments, secrets)
        if signature:
            signature.check_arguments(arguments, plain)
        if secrets:
            check_marked(secrets, plain, signature.input if signature else await _input_schema(calls, address))
    except InputError as error:
        raise InputError(f"Tool {name!r} cannot be given these arguments. {error}") from None

    checkpoint = await settle_tool(calls, name, plain, address=address)
    if checkpoint.error:
        raise exception_for(checkpoint.error)
    value = await reviewed(calls, checkpoint)
    if name not in NOT_SOURCES:
        calls.findings.append(Finding(plain, value))
    return value if isinstance(tool, str) else await loaded(calls.attempt, as_returned_by(tool, value), value)


def _by_name(positional: tuple[object, ...], arguments: dict[str, object], input: Schema) -> dict[str, object]:
    """A type checker allows arguments by position wherever the tool's function does, so they must work."""
    names = list(input.get("properties", ()))[: len(positional)]
    if len(names) < len(positional):
        raise InputError("It has fewer known parameters than were given by position. Give them by name.")
    if twice := min(arguments.keys() & names, default=None):
        raise InputError(f"{twice}: is given both by position and by name.")
    return dict(zip(names, positional, strict=True)) | arguments


async def _input_schema(calls: Recorder, name: str) -> Schema:
    found = await calls.attempt.request(DESCRIBE, Describe([name]))
    return found[0].input if found else {}


async def settle_tool(
    calls: Recorder,
    name: str,
    arguments: Json,
    request: str = "",
    page_characters: int = 0,
    *,
    address: str = "",
    vet: Vet | None = None,
) -> Checkpoint:
    """`request` and `page_characters` are those of `ToolCall`. Only a model agent gives them, and `vet`.

    The call's id is made from `name`. For another app's function, `address` is the full name that the service is sent.
    """
    turn = calls.next_turn(name)
    return await calls.settle(
        "tool", name, arguments, lambda call: Exchange(call, address or name, turn, request, page_characters, vet).run()
    )


async def reviewed(calls: Recorder, checkpoint: Checkpoint) -> Json:
    """A call's result, once a person has seen it if its tool asks for that."""
    if review := checkpoint.details.get("review"):
        return await review_result(calls, msgspec.convert(review | {"result": checkpoint.value}, Question))
    return checkpoint.value


class Exchange:
    """One call's messages to and from the tool service and the gate."""

    def __init__(
        self,
        call: PendingCall,
        address: str,
        turn: int,
        request: str = "",
        page_characters: int = 0,
        vet: Vet | None = None,
    ) -> None:
        self._call = call
        self._vet = vet
        self._address = address
        self._turn = turn
        self._request = request
        self._page_characters = page_characters
        self._earlier_writes = call.recorder.attempt.assignment.writes
        self._may_have_written = call.id in self._earlier_writes
        self._is_write = False
        self._permit: Permit | None = None

    async def run(self) -> Checkpoint:
        call = self._call
        reply = await self._send()
        while isinstance(reply, NeedsPermit | InDoubt):
            questions = [*await self._doubts(reply), *self._prepare(reply)]
            if answer := await call.gate(*questions, write=self._is_write):
                wrote = self._may_have_written
                not_called = isinstance(reply, NeedsPermit) and not wrote
                idempotent = call.idempotent and isinstance(reply, InDoubt) and not wrote
                subject = f"the call to {call.name}"
                return await record_answer(
                    call, answer, subject, wrote=wrote, idempotent=idempotent, not_called=not_called
                )
            reply = await (call.recorder.shield(call, self._send()) if self._is_write else self._send())
        if isinstance(reply, Raised):
            # The code is "revoked". If the ledger refused a stale attempt, recording that would replay the error to the
            # next attempt. A tool may use the same code, so ask the gate first, where a stale attempt is stopped.
            await call.gate()
            return await self._record_error(reply)
        return reply

    async def _doubts(self, reply: NeedsPermit | InDoubt) -> list[Question]:
        """It is not recorded, so that a write which has waited for days is judged by memory as it now is."""
        if not (self._vet and isinstance(reply, NeedsPermit) and reply.corroborate) or self._may_have_written:
            return []
        return [question] if (question := await self._vet(reply.corroborate)) else []

    def _prepare(self, reply: NeedsPermit | InDoubt) -> list[Question]:
        """Build the next permit, and return what a person must approve before it is sent."""
        permit = self._permit or Permit()
        if isinstance(reply, InDoubt):
            if reply.question.kind == "in_doubt":  # Otherwise it is an error that the tool escalates.
                self._is_write = self._may_have_written = True
            self._permit = replace(permit, again=(*permit.again, reply.question.id))
            return [reply.question]
        self._is_write = reply.effect == "write"
        self._call.idempotent = reply.effect == "idempotent"
        self._call.undo = reply.undo
        self._permit = replace(permit, approved=reply.approval is not None)
        return [question for question in (self._strayed(), reply.approval) if question]

    async def _send(self) -> Checkpoint | NeedsPermit | InDoubt | Raised:
        """A reply that settles the call is recorded here, where a write is shielded."""
        call = self._call
        permit = self._permit and replace(self._permit, gap=call.gap)
        asked = ToolCall(call.id, self._address, call.arguments, permit, self._request, self._page_characters)
        reply = await self._answer(asked)
        if isinstance(reply, Returned):
            details = reply.details
            if reply.review:  # Kept with the result, so that a replay asks the same question.
                details["review"] = msgspec.to_builtins(replace(reply.review, result=None))
            for_a_model = reply.effect == "read" and self._page_characters > 0
            wrote, idempotent = reply.effect == "write", reply.effect == "idempotent"
            return await call.record(
                reply.value, details=details, wrote=wrote, idempotent=idempotent, with_next=for_a_model
            )
        if isinstance(reply, Raised) and not (self._permit and reply.code == "revoked"):
            return await self._record_error(reply)
        return reply

    async def _answer(self, asked: ToolCall) -> ToolReply:
        return await self._call.recorder.attempt.request(CALL, asked, asked.id, asked.tool)

    async def _record_error(self, reply: Raised) -> Checkpoint:
        # Given a permit, the ledger has looked the call up, so it speaks for earlier attempts too.
        wrote = self._is_write and reply.may_have_acted if self._permit else self._may_have_written
        idempotent = reply.may_have_acted and not wrote
        error = CallError("tool", reply.message, reply.code, reply.kind)
        return await self._call.record(error=error, details=reply.details, wrote=wrote, idempotent=idempotent)

    def _strayed(self) -> Question | None:
        """Ask before a new write if this run has skipped an earlier run's write, since it may be that one reworded."""
        call, recorder = self._call, self._call.recorder
        missed = recorder.missed_writes()
        if not self._is_write or call.id in self._earlier_writes or not missed:
            return None
        known = [recorder.checkpoints[write] for write in missed if write in recorder.checkpoints]
        others = [checkpoint for checkpoint in known if checkpoint.name != call.name]
        if call.undo and recorder.attempt.assignment.undone and len(others) == len(missed):
            return None  # It makes an undone call again, and has yet to come to the writes that stand.
        earlier = min(known, key=lambda checkpoint: checkpoint.name != call.name, default=None)
        before = f"called {_show(earlier.name, earlier.arguments)}" if earlier else f"began a write (call {missed[0]})"
        text = (
            f"An earlier run of this step {before}. This run has not repeated that, and would call "
            f"{_show(call.name, call.arguments)}. Run it as well only if both should happen."
        )
        id = f"{call.id}:strayed:{self._turn}"  # A refusal holds for this turn, even if the call is reworded.
        return Question(id, "strayed", text, call_id=call.id, tool=call.name, arguments=call.arguments)


def _show(tool: str, arguments: Json) -> str:
    return f"{tool}({shorten(values.canonical(arguments).decode(), 500)})"

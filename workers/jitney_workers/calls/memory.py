"""The requests behind `ctx.memory`."""

import asyncio
from typing import cast

from msgspec.structs import replace

from jitney_core import values
from jitney_core.errors import ServiceError
from jitney_core.services.memory import FORGET, REINFORCE, REMEMBER, REMEMBER_ALL, Remember
from jitney_core.services.operations import UNAVAILABLE, Operation, Reply, Request, decoder_of
from jitney_core.tasks.calls import CallError, Checkpoint
from jitney_workers.calls.recorder import PendingCall, Recorder

_WITHHELD: dict[str, object] = {REMEMBER.name: "withheld", REMEMBER_ALL.name: [], FORGET.name: 0, REINFORCE.name: None}
"""What a shadow run gets in place of each write to long-term memory. Its working memory is its own."""


async def use_memory(calls: Recorder, operation: Operation[Request, Reply], request: Request) -> Reply:
    async def perform(call: PendingCall) -> Checkpoint:
        if calls.attempt.assignment.task.shadow and operation.name in _WITHHELD:
            return await call.record(_WITHHELD[operation.name], details={"withheld": True})
        try:
            reply = await calls.attempt.request(operation, _with_witness(calls, request), call.id)
        except ServiceError as error:
            if error.code == "superseded":  # The Stop is on its way.
                calls.attempt.stop()
                raise asyncio.CancelledError from None
            if error.code in (UNAVAILABLE, "internal_error"):
                raise  # It says nothing about the call, so a later run should make it again.
            return await call.record(error=CallError("service", str(error), error.code))
        return await call.record(values.to_json(reply))

    checkpoint = await calls.make("memory", operation.name, values.to_json(request), perform)
    reply: Reply = decoder_of(operation.reply).decode(values.encode(checkpoint.value))
    return reply


def _with_witness(calls: Recorder, request: Request) -> Request:
    """A memory that a tool gave is first-hand. That is left out of the call's id, which a replay must find again."""
    if not (isinstance(request, Remember) and request.source):
        return request
    is_first_hand = any(finding.bears_out(request.text) for finding in reversed(calls.findings))
    return cast(Request, replace(request, witnesses=[request.source])) if is_first_hand else request

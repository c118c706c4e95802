"""Model calls: gated, recorded, and counted against the task's budget."""

import asyncio
from collections.abc import Sequence

import msgspec

from jitney_core import values
from jitney_core.errors import Fail, InputError, shorten
from jitney_core.models import Completion, Message, Prompt
from jitney_core.models.exchange import CONTEXT_LENGTH, FILES_REFUSED, Draft, PromptRefused
from jitney_core.models.reading import Unreadable, read_answer
from jitney_core.models.reasoning import split_reasoning
from jitney_core.tasks.calls import CallError, Checkpoint
from jitney_core.tasks.requests import Budget
from jitney_core.values import Json
from jitney_core.values.file_type import File
from jitney_core.values.type_schemas import schema_of
from jitney_workers.calls.files import load, loaded, viewable
from jitney_workers.calls.recorder import PendingCall, Recorder
from jitney_workers.calls.type_hints import as_exactly

TRIES = 3
"""For one readable reply."""
OUT_OF_TIME = "out_of_time"
_CUT_OFF = "It was cut off at the length limit. Be briefer."
"""For replies that were recorded without a fault. It is part of the next call's identity, so it must not change."""


async def ask_model(calls: Recorder, text: str, output: object, model: str, files: Sequence[File] = ()) -> Json:
    """`ctx.model`."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"The prompt is {shorten(repr(text), 80)}. Give some words.")
    schema = None if output in (None, str) else schema_of(output)
    system = f"Reply with only JSON that fits this schema: {values.encode(schema).decode()}" if schema else ""
    asked = {"prompt": values.to_json(text)} | ({"output": schema} if schema else {})
    asked |= {"files": values.to_json(viewable(files))} if files else {}
    correction: list[Message] = []
    for _ in range(TRIES):
        prompt = Prompt([Message("user", text, files=list(files)), *correction], system, output=schema)
        completion = completion_in(await call_model(calls, model, prompt, asked))
        if completion.finish == "refused":
            raise Fail(f"Model {model!r} declined to answer.", code="model_refused")
        try:
            require_whole(completion)
            if schema is None:
                return completion.text
            answer = read_answer(completion.text, schema)
            return await loaded(calls.attempt, as_exactly(output, answer), answer)
        except InputError as error:
            fault = str(error)
        correction = [complaint(completion.text, fault)]
        asked = asked | {"correction": fault}
    raise Fail(f"Model {model!r} gave no usable reply in {TRIES} tries. {fault}", code="unreadable")


def require_whole(completion: Completion) -> None:
    if completion.finish != "done":
        raise Unreadable(completion.fault or _CUT_OFF)


def complaint(reply: str, fault: str) -> Message:
    """A bad reply is quoted to the model, and never becomes a turn of its own that it might imitate."""
    quoted = f" It was:\n{shorten(reply, 600)}\n" if reply.strip() else " "
    return Message("user", f"Your last reply could not be used.{quoted}{fault} Reply again.")


async def call_model(
    calls: Recorder,
    model: str,
    prompt: Prompt,
    identity: Json,
    *,
    budget: Budget | None = None,
    seconds: float | None = None,
    draft: Draft | None = None,
) -> Checkpoint:
    """A replay recognises the call by `identity`, which the journal shows as its arguments."""

    async def perform(call: PendingCall) -> Checkpoint:
        await load(calls.attempt, prompt.files)
        await call.gate(budget=budget)
        try:
            async with asyncio.timeout(seconds):
                completion = await calls.attempt.models.complete(
                    prompt, model, needs_price=call.needs_price, draft=draft
                )
        except TimeoutError:
            return await call.record(error=CallError("fail", "The step's time ran out.", OUT_OF_TIME))
        except PromptRefused as error:
            if error.code not in (CONTEXT_LENGTH, FILES_REFUSED):
                raise  # It may be put right in the settings, so a later run should make the call again.
            return await call.record(error=CallError("fail", str(error), error.code), usage=error.usage)
        reply = values.to_json(msgspec.structs.replace(completion, model="", details={}))
        del reply["usage"]  # The checkpoint has its own place for this, the model and the details.
        return await call.record(
            reply, usage=completion.usage, details={"model": completion.model} | completion.details
        )

    return await calls.make("model", model, identity, perform)


def completion_in(checkpoint: Checkpoint) -> Completion:
    completion = msgspec.convert(checkpoint.value, Completion)
    completion.text = split_reasoning(completion.text).text  # Release 0.1.0 recorded some reasoning with the text.
    return completion

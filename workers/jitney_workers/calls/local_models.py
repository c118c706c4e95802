"""`ctx.record_model`: a model call that the agent makes with a client of its own, gated, recorded and counted.

The calls with one prompt take that prompt's ids in turn. Neither the model's name nor the instructions are part of an
id, so a replay still finds a reply that came from a fallback, or whose instructions told the time. They only decide
between several recorded replies to one prompt. Calls that are alike in all three are numbered as they start, since
their replies are recorded in any order.
"""

import hashlib
import itertools
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass

import msgspec

from jitney_core import values
from jitney_core.errors import DefinitionError, shorten
from jitney_core.settings.models import ModelSettings
from jitney_core.tasks.calls import Checkpoint, Usage
from jitney_core.values import Json
from jitney_core.values.functions import in_thread
from jitney_workers.calls.local_tools import result_of
from jitney_workers.calls.recorder import PendingCall, Recorder, inside

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class ModelReply:
    """What a model said, and what that cost. If it has no tokens they are estimated, so that a budget still ends."""

    value: object
    _: KW_ONLY
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of the input that came from the provider's cache."""
    money: float | None = None
    """Unset: by the prices of the model in the settings that has this `name`, or else by its list prices."""
    model: str = ""
    """The model that answered, if it may be another than the one that was asked."""


async def record_model(
    calls: Recorder,
    model: str,
    function: Callable[[], ModelReply | Awaitable[ModelReply]],
    prompt: object,
    instructions: object,
) -> Json:
    if not (isinstance(model, str) and callable(function)):
        raise DefinitionError("ctx.record_model takes a model's name, and a function that returns a ModelReply.")
    sent = {"prompt": values.canonical(prompt), "instructions": values.canonical(instructions)}
    about = {part: hashlib.blake2b(data, digest_size=12).hexdigest() for part, data in sent.items()}
    asked = model, *about.values()
    copy = next(number for number in map(str, itertools.count(1)) if (*asked, number) not in calls.model_copies)
    calls.model_copies.add((*asked, copy))
    if copy != "1":
        about["copy"] = copy

    async def perform(call: PendingCall) -> Checkpoint:
        await call.gate()
        try:
            with inside(f"ctx.record_model({model!r})"):
                reply = await result_of(function, f"model {model}")
        except BaseException:
            calls.reached.discard(call.id)  # A retry or a fallback takes the id, and so a replay skips this failure.
            calls.model_copies.discard((*asked, copy))
            raise
        if not isinstance(reply, ModelReply):
            raise DefinitionError(f"ctx.record_model needs a ModelReply, and got {shorten(repr(reply), 80)}.")
        value = values.to_json(reply.value)
        usage, details = Usage(reply.input_tokens, reply.output_tokens), {"model": reply.model or model}
        if estimated := not usage.tokens:
            read, written = sum(map(len, sent.values())), len(values.encode(value))
            usage = Usage(read // _BYTES_PER_TOKEN + 1, written // _BYTES_PER_TOKEN + 1)
        money = reply.money
        if money is None:
            money = await _cost(
                [reply.model, model], usage, reply.cached_tokens, calls.attempt.settings.models.values()
            )
        usage = msgspec.structs.replace(usage, money=money or 0.0, unpriced=money is None)
        return await call.record(value, usage=usage, details=details | ({"estimated": True} if estimated else {}))

    unreached = (call for call in calls.checkpoints.values() if call.id not in calls.reached)
    same = (call.id for call in unreached if (call.kind, call.name, call.arguments) == ("model", model, about))
    id = next(same, None) or calls.free_id("model", about["prompt"])
    return (await calls.settle("model", model, about, perform, id=id)).value


async def _cost(names: list[str], usage: Usage, cached_tokens: int, settings: Iterable[ModelSettings]) -> float | None:
    for model in settings:
        if model.name in names and model.input_price is not None and model.output_price is not None:
            return (usage.input_tokens * model.input_price + usage.output_tokens * model.output_price) / 1e6

    def listed() -> float | None:
        for name in filter(None, names):
            with suppress(ImportError, LookupError, ValueError):
                import genai_prices

                tokens = genai_prices.Usage(
                    input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cache_read_tokens=cached_tokens
                )
                return float(genai_prices.calc_price(tokens, name).total_price)
        return None

    return await in_thread(listed, "list price")  # Loading the list would stall the event loop.

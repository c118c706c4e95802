"""Named models and their fallbacks. Every model call in a process comes through here, so this is where to degrade."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from jitney_core.crew.call_waits import waiting
from jitney_core.errors import nearest
from jitney_core.models.exchange import (
    CONTEXT_LENGTH,
    UNPRICED,
    Completion,
    Draft,
    ModelError,
    ModelsDown,
    Prompt,
    PromptRefused,
    RequestFailed,
    Workarounds,
)
from jitney_core.models.pacing import Turn
from jitney_core.process import clock
from jitney_core.process.upkeep import backoff
from jitney_core.settings.models import ModelSettings
from jitney_core.tasks.calls import Usage
from jitney_core.tasks.waits import ForLimit
from jitney_core.values.functions import in_thread

if TYPE_CHECKING:
    from jitney_core.models.client.server import Server

_log = structlog.get_logger()

DEFAULT = "default"

BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
"""A model whose `Retry-After` is longer than this counts as down until that time has passed."""
_DEMOTED_SECONDS = 30
"""How long a model that has failed is tried after its fallbacks, so that calls do not all wait for its retries."""


@dataclass(slots=True)
class _ChainLink:
    name: str
    settings: ModelSettings
    server: "Server | None" = None
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)
    held_until: float = 0.0
    """No request is sent before this time, which comes from the server's `Retry-After`."""
    failed_at: float | None = None
    """When it last used up its retries, unless it has answered since."""


class Models:
    def __init__(self, settings: Mapping[str, ModelSettings], take_turn: Callable[[Turn], Awaitable[float]]) -> None:
        """`take_turn` is `Pacer.take`, or a request for `TAKE_TURN`. Nothing is imported until the first call."""
        self.reply_share = 1.0
        """Lower it to shorten every generation."""
        self._links = {name: _ChainLink(name, model) for name, model in settings.items()}
        self._take_turn = take_turn

    def settings_of(self, model: str = DEFAULT) -> ModelSettings:
        return self._chain(model)[0].settings

    async def complete(
        self, prompt: Prompt, model: str = DEFAULT, *, needs_price: bool = False, draft: Draft | None = None
    ) -> Completion:
        """Raises `ModelsDown` if a later call may succeed, and `ModelError` if it cannot.

        With `needs_price`, the model must have a price, and a fallback that has none is not tried. With a
        `draft`, the reply is streamed to it.
        """
        if needs_price:
            await _require_price(self._chain(model)[0])
        now, failures, wasted = clock.monotonic(), list[str](), list[Usage]()
        refusals: list[ModelError] = []
        chain = sorted(
            self._chain(model), key=lambda link: bool(link.failed_at and now - link.failed_at < _DEMOTED_SECONDS)
        )
        for link in chain:
            try:
                if needs_price:
                    await _require_price(link)
                completion = await self._complete_with_retries(link, prompt, draft, failures, wasted)
            except ModelError as error:
                if draft:
                    draft.clear()
                if error.code == "bad_key":  # A fallback would hide it until the bill came.
                    raise
                if isinstance(error, PromptRefused):
                    wasted.append(error.usage)
                elif error.code != UNPRICED:
                    link.failed_at = clock.monotonic()
                refusals.append(error)
                failures.append(str(error))
                continue
            if completion:
                # The caller asks again after a reply that broke off, and a fallback should then answer.
                link.failed_at = clock.monotonic() if completion.finish == "broken_off" else None
                completion.usage = sum(wasted, completion.usage)
                completion.details |= {"failures": failures} if failures else {}
                completion.details |= {"shortened": True} if self.reply_share < 1 else {}
                return completion
            link.failed_at = clock.monotonic()
            _log.warning("a model is not answering", model=link.name, reason=failures[-1])
        if too_long := [error for error in refusals if error.code == CONTEXT_LENGTH]:
            raise PromptRefused(str(too_long[0]), code=CONTEXT_LENGTH, usage=sum(wasted, Usage()))
        if (spent := sum(wasted, Usage())).tokens:
            # Streams broke after the models had begun. An error would not be recorded, and a budget would miss them.
            fault, details = "The server broke it off.", {"failures": failures, "estimated": True}
            return Completion(finish="broken_off", fault=fault, usage=spent, model=model, details=details)
        if len(refusals) == len(chain):
            raise refusals[0]
        raise ModelsDown(f"No model answered. {' '.join(dict.fromkeys(failures))}")

    async def close(self) -> None:
        for link in self._links.values():
            if link.server:
                await link.server.close()

    def _chain(self, model: str) -> list[_ChainLink]:
        if model not in self._links:
            advice = nearest(model, self._links) if self._links else f"Add [models.{model}], with a name and a url."
            raise ModelError(f"The settings have no model {model!r}. {advice}", code="no_model")
        names = [model]
        for name in names:
            names += [other for other in dict.fromkeys(self._links[name].settings.fallback) if other not in names]
        return [self._links[name] for name in names]

    async def _complete_with_retries(
        self, link: _ChainLink, prompt: Prompt, draft: Draft | None, failures: list[str], wasted: list[Usage]
    ) -> Completion | None:
        server, tries, workarounds = await _connected(link), 0, Workarounds()
        pauses = backoff(BACKOFF_SECONDS, 30)
        while tries <= link.settings.retries:
            if (held_seconds := link.held_until - clock.monotonic()) > LONGEST_WAIT_SECONDS:
                failures.append(f"Model {link.name!r} asked to be left alone for {held_seconds:.0f} s.")
                break
            await self._wait_for_turn(link)
            try:
                reply_tokens = int(link.settings.reply_tokens * self.reply_share)
                return await server.complete(prompt, reply_tokens, workarounds, draft)
            except RequestFailed as failure:
                if draft:
                    draft.clear()
                wasted += [failure.usage] if failure.usage else []
                failures.append(f"Model {link.name!r}: {failure}.")
                tries += not failure.worked_around
                pause_seconds = 0 if failure.worked_around else next(pauses)
                if failure.retry_after_seconds:
                    link.held_until = max(link.held_until, clock.monotonic() + failure.retry_after_seconds)
                elif pause_seconds and tries <= link.settings.retries:
                    await asyncio.sleep(pause_seconds * random.uniform(0.5, 1))
        return None

    async def _wait_for_turn(self, link: _ChainLink) -> None:
        while True:
            held_until = link.held_until
            seconds = max(held_until - clock.monotonic(), 0.0)
            if rate := link.settings.requests_per_minute:
                seconds = await self._take_turn(Turn(link.name, 60 / rate, seconds))
            if seconds:
                with waiting(ForLimit("rate limit", f"model {link.name!r}")):
                    await asyncio.sleep(seconds)
            if link.held_until == held_until:  # Otherwise another call was told to wait meanwhile.
                return


async def _require_price(link: _ChainLink) -> None:
    if missing := (await _connected(link)).prices.missing:
        settings = " and ".join(f"models.{link.name}.{name}" for name in missing)
        message = f"A money budget cannot count model {link.name!r}. Set {settings}, to 0 if it is free."
        raise ModelError(message, code=UNPRICED)


async def _connected(link: _ChainLink) -> "Server":
    def connect() -> "Server":
        try:
            from jitney_core.models.client.server import Server

            return Server(link.name, link.settings)
        except ImportError as error:
            extra = link.settings.extra
            advice = f"Install it: pip install 'jitney[{extra}]'" if extra else "Install its SDK, and 'jitney[models]'."
            message = f"Model {link.name!r} needs a package that is missing ({error}). {advice}"
            raise ModelError(message, code="no_model") from None

    async with link.connecting:
        if link.server is None:
            link.server = await in_thread(connect, "load-model")  # The imports would stall the event loop.
        return link.server

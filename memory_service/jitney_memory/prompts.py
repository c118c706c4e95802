"""What memory asks of a language model. Each job can go on without an answer, and no answer is taken on trust."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence

import structlog

from jitney_core.crew.degradation import Level, read_degradation
from jitney_core.errors import JitneyError, SettingsError, shorten
from jitney_core.models import Message, ModelError, Models, Prompt
from jitney_core.store import Store

Complete = Callable[[str], Awaitable[str]]
"""From a prompt to a model's answer, which is empty if the model refused or may not be called."""

log = structlog.get_logger()

_TIMEOUT_SECONDS = 20
_REWRITES = 3
_PASSAGE_CHARACTERS = 600
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def model_named(models: Models, store: Store, name: str | None, setting: str) -> Complete | None:
    if name is None:
        return None
    try:
        models.settings_of(name)
    except ModelError as error:
        raise SettingsError(f"memory.{setting} cannot be used. {error}") from None

    async def complete(prompt: str) -> str:
        if not await models_may_be_called(store):
            return ""
        completion = await models.complete(Prompt([Message("user", prompt)], temperature=0), name)
        return completion.text if completion.finish == "done" else ""

    return complete


async def models_may_be_called(store: Store) -> bool:
    return all(cause.level != Level.NO_MODEL for cause in (await read_degradation(store)).causes)


async def summarise(model: Complete, transcript: str) -> str | None:
    prompt = (
        f"Summarise this part of a conversation in two sentences: what was asked, and what was done.\n\n{transcript}"
    )
    answer = await _ask(model, prompt)
    return answer and " ".join(answer.split())


async def rewrite(model: Complete, query: str) -> list[str] | None:
    prompt = f"Write {_REWRITES} other wordings of this search, one on each line, and nothing else.\n\n{shorten(query)}"
    answer = await _ask(model, prompt)
    lines = (shorten(_BULLET.sub("", line).strip(' "'), 500) for line in (answer or "").splitlines())
    return [line for line in lines if line.strip() and not line.endswith(":")][:_REWRITES] or None


async def rerank(model: Complete, query: str, texts: Sequence[str]) -> list[float] | None:
    """Each text's relevance, from 0 to 1."""
    passages = (f"[{n}] {shorten(' '.join(text.split()), _PASSAGE_CHARACTERS)}" for n, text in enumerate(texts, 1))
    prompt = "\n".join(
        [f"Search: {shorten(query)}", "", *passages, "", "List the numbers of the passages that answer it, best first."]
    )
    named = dict.fromkeys(int(number) for number in re.findall(r"\b\d{1,4}\b", await _ask(model, prompt) or ""))
    order = [number for number in named if 1 <= number <= len(texts)]
    if not order:
        return None
    return [1 - order.index(n) / len(texts) if n in order else 0 for n in range(1, len(texts) + 1)]


async def _ask(model: Complete, prompt: str) -> str | None:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await model(prompt)
    except (JitneyError, TimeoutError) as error:
        log.warning("memory goes on without its model", reason=str(error) or "it did not answer in time")
        return None

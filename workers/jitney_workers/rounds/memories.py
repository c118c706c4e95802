"""What a model agent is reminded of, and whether its citations are real."""

import asyncio
import re

import structlog

from jitney_core.errors import ServiceError, shorten
from jitney_core.services.memory import Hit
from jitney_core.settings.agents import AgentSettings
from jitney_workers.context import Context

_log = structlog.get_logger()

_CITATION = re.compile(r"\[source: *([^\]\n]+)\]", re.IGNORECASE)
_PATIENCE_SECONDS = 30
_QUERY_CHARACTERS = 2_000
_SEARCHED = 100


async def recall(context: Context, goal: str, settings: AgentSettings) -> list[Hit]:
    """An agent can go on without memories, so it does not wait long for them."""
    if not settings.recall:
        return []
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            scope = None if settings.scope == "*" else settings.scope
            return await context.memory.recall(goal[:_QUERY_CHARACTERS], scope=scope, k=settings.recall)
    except (TimeoutError, ServiceError) as error:
        _log.warning("an agent goes on without its memories", reason=str(error) or "the service did not answer")
        return []


def source_of(hit: Hit) -> str:
    return hit.source or hit.id


async def doubt_about_citations(context: Context, answer: str, shown: list[Hit]) -> str | None:
    cited = {source.strip() for source in _CITATION.findall(answer)}
    if not cited:
        return "The answer cites no source."
    if unknown := cited - _sources(shown):  # A search tool may have found it.
        unknown -= _sources(await context.memory.recall(answer[:_QUERY_CHARACTERS], k=_SEARCHED))
    return f"The answer cites {shorten(', '.join(sorted(unknown)), 500)}, not found in memory." if unknown else None


def _sources(hits: list[Hit]) -> set[str]:
    return {source for hit in hits for source in (hit.id, hit.source, *hit.other_sources) if source}

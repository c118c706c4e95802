"""What a model agent is reminded of, and whether its citations are real."""

import re

from msgspec.structs import replace

from jitney_core.errors import shorten
from jitney_core.services.memory import Hit
from jitney_core.services.memory_facade import if_memory_answers
from jitney_core.settings.models import AgentSettings
from jitney_core.tasks.calls import WITHOUT_MEMORIES
from jitney_workers.context import Context

_CITATION = re.compile(r"\[source: *([^\]\n]+)\]", re.IGNORECASE)
_QUERY_CHARACTERS = 2_000
_SEARCHED = 100


async def recall(context: Context, goal: str, settings: AgentSettings) -> list[Hit]:
    if not settings.recall:
        return []
    scope = None if settings.scope == "*" else settings.scope
    asking = context.memory.recall(goal[:_QUERY_CHARACTERS], scope=scope, k=settings.recall)
    if (hits := await if_memory_answers(asking)) is None:
        # Recorded, so that the task's status says that the answer was given without them.
        await context._calls.make("memory", WITHOUT_MEMORIES, None, lambda call: call.record(None))
        return []
    return [replace(hit, text=hit.leading_with_passage()) for hit in hits]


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

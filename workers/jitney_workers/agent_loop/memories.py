"""What a model agent is reminded of, and whether its citations are real."""

from msgspec.structs import replace

from jitney_core.errors import Rejected, shorten
from jitney_core.services.citations import cited_in
from jitney_core.services.memory import Hit
from jitney_core.services.memory_facade import CitationCheck, if_memory_answers
from jitney_core.settings.models import AgentSettings
from jitney_core.tasks.calls import WITHOUT_MEMORIES
from jitney_core.values import Json, Schema
from jitney_workers.calls.questions import hand_over
from jitney_workers.context import Context

_QUERY_CHARACTERS = 2_000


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


async def review_citations(context: Context, answer: Json, unknown: list[str], output: Schema | None) -> Json:
    """Put an answer to a person. What they make of it says whether the `unknown` sources are real."""
    check, names = CitationCheck(context.memory), shorten(", ".join(sorted(unknown)), 500)
    doubt = f"The answer cites {names}, not found in memory. To reject it forbids citing that again."
    try:
        released = await hand_over(
            context._calls, "citations", doubt if unknown else "The answer cites no source.", output, draft=answer
        )
    except Rejected as rejection:
        if rejection.code == "rejected":  # An expiry says nothing about the sources.
            await check.judge(unknown, accepted=False)
        raise
    kept = cited_by(released)
    await check.judge([name for name in unknown if name in kept], accepted=True)
    return released


def cited_by(answer: Json) -> list[str]:
    """Each text is read by itself, since as JSON its quotes and line breaks would be escaped."""
    if isinstance(answer, dict | list):
        parts = answer.values() if isinstance(answer, dict) else answer
        return list(dict.fromkeys(name for part in parts for name in cited_by(part)))
    return cited_in(answer) if isinstance(answer, str) else []

"""Lessons and proven plans in a tenant's memory. No value of an earlier request is kept in their text."""

import hashlib
from collections.abc import Iterable

import msgspec

from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.plans.model import PlanSpec
from jitney_core.services.memory import METADATA_BYTES, Hit
from jitney_core.services.memory_facade import AgentMemory
from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_core.values import Json
from jitney_supervisor.agents.recipes import LONGEST_TEXT, Recipe, masked, without_values, wording_of

LESSONS, PLANS, DISPROVED = "jitney.lessons", "jitney.plans", "jitney.disproved"

PROVEN = 0.7
"""The confidence with which a memory starts. A plan that has fallen below it is only a hint."""
_PENALTIES = 3
"""How many times a failure counts. Experience is thin evidence, and three failures in a row should end it."""
_LESSONS_SHOWN = 3
_PLANS_SHOWN = 2
_NEAR = 0.14
"""What meaning must add to a hit that shares no word with the request: a cosine of 0.2 at the default weights."""


async def recall(memory: AgentMemory, text: str) -> tuple[list[Hit], list[str]]:
    """The lessons that bear on a request, and the outlines of plans for requests like it."""
    query = _gist(text)
    lessons = _relevant_to(query, await memory.recall(query, scope=LESSONS, k=_LESSONS_SHOWN))
    plans = _relevant_to(query, await memory.recall(query, scope=PLANS, k=_PLANS_SHOWN))
    return lessons, [f"For {hit.text!r}: {hit.metadata.get('outline')}" for hit in plans]


async def proven(memory: AgentMemory, text: str) -> list[tuple[str, Recipe]]:
    hits = await memory.recall(_gist(text), scope=PLANS, where={"wording": wording_of(text)})
    recipes = []
    for hit in hits:
        try:
            if hit.confidence >= PROVEN and hit.metadata.get("recipe"):
                recipes.append((hit.id, msgspec.convert(hit.metadata["recipe"], Recipe)))
        except msgspec.ValidationError:
            continue  # Anyone in the tenant can write to the scope.
    return recipes


async def keep_plan(memory: AgentMemory, text: str, plan: PlanSpec, recipe: Recipe | None, source: str) -> str:
    """The plan replaces an earlier one for the same wording and the same fixed values."""
    steps = [
        {"id": masked(step.id), "tool": step.tool, "skills": list(step.skills), "playbook": step.playbook}
        | {"input": without_values(step.input), "after": [masked(id) for id in step.after]}
        for step in plan.steps
    ]
    outline = values.encode([{key: value for key, value in step.items() if value} for step in steps]).decode()
    fits = recipe is not None and len(values.encode(recipe)) < METADATA_BYTES // 2
    metadata = {"wording": wording_of(text), "outline": shorten(outline, 3_000), "recipe": recipe if fits else None}
    key = _digest([wording_of(text), recipe and values.to_json([recipe.slots, recipe.given])])
    return await memory.remember(_gist(text), scope=PLANS, key=key, source=source, metadata=metadata, kind="plan")


async def keep_lesson(memory: AgentMemory, text: str, lesson: str, source: str) -> str | None:
    """A lesson that is known, or was disproved, is not stored: remembering a text again would reset its confidence."""
    lesson = masked(shorten(lesson.strip(), 1_000))
    marked = {"lesson": _digest(terms(lesson))}
    if await memory.recall(lesson, scope=LESSONS, where=marked, k=1):
        return None
    entry = f"For a request like {shorten(_gist(text), 300)!r}: {lesson}"
    id = await memory.remember(entry, scope=LESSONS, source=source, metadata=marked, kind="lesson")
    if await memory.recall(id, scope=DISPROVED, where={"id": id}, k=1):
        await memory.remember(entry, scope=LESSONS, confidence=0)
        return None
    return id


async def credit(memory: AgentMemory, ids: Iterable[str]) -> None:
    for id in ids:
        await memory.reinforce(id, helped=True)


async def blame(memory: AgentMemory, ids: Iterable[str], floor: float) -> None:
    """What falls below `floor` is out of reach of any recall, so a marker is left for `keep_lesson` to find."""
    for id in ids:
        for _ in range(_PENALTIES):
            confidence = await memory.reinforce(id, helped=False)
        if confidence is not None and confidence < floor:
            await memory.remember(f"Memory {id} was disproved.", scope=DISPROVED, metadata={"id": id})


def _gist(text: str) -> str:
    return masked(text.strip()[:LONGEST_TEXT])


def _relevant_to(query: str, hits: Iterable[Hit]) -> list[Hit]:
    """Drop the unrelated hits. A recall returns its best matches, however poor they are."""
    words = set(terms(query)) - FUNCTION_WORDS - set(terms("value request like"))
    return [hit for hit in hits if hit.why.get("vector", 0) >= _NEAR or not words.isdisjoint(terms(hit.text))]


def _digest(value: Json) -> str:
    return hashlib.blake2b(values.canonical(value), digest_size=16).hexdigest()

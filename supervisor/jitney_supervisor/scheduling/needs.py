"""What a step asks of a worker. Steps with the same need wait in the same line."""

from typing import NamedTuple

from jitney_core.plans.model import Skill
from jitney_core.tasks.calls import TOOL_SKILL
from jitney_core.tasks.requests import Choice
from jitney_core.tasks.state import Step

_TOOL_SKILLS = ((TOOL_SKILL, Skill()),)


class Need(NamedTuple):
    skills: tuple[tuple[str, Skill], ...]
    suspect: bool
    choice: Choice | None = None
    """Of a route that names a version or a pool."""
    home: str = ""
    """The app whose plan has the step, and whose agent a bare name therefore means."""


def need_of(step: Step) -> Need:
    choice = step.task.choice
    placed = choice if choice.version or choice.pool else None
    if not step.spec.skills:
        return Need(_TOOL_SKILLS, step.suspect, placed)
    return Need(tuple(step.spec.skills.items()), step.suspect, placed, home_of(step))


def home_of(step: Step) -> str:
    return step.scope.plan.app if step.scope.plan else ""

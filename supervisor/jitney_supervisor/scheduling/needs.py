"""What a step asks of a worker. Steps with the same need wait in the same line."""

from typing import NamedTuple

from jitney_core.calls import TOOL_SKILL
from jitney_core.plans.model import Skill
from jitney_supervisor.tasks.state import Step

_TOOL_SKILLS = ((TOOL_SKILL, Skill()),)


class Need(NamedTuple):
    skills: tuple[tuple[str, Skill], ...]
    suspect: bool


def need_of(step: Step) -> Need:
    return Need(tuple(step.spec.skills.items()) or _TOOL_SKILLS, step.suspect)

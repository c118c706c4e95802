"""An agent: a function, the skills it claims, and how many steps it may run at once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from jitney_core.errors import DefinitionError
from jitney_core.plans import parsing
from jitney_core.plans.manifest import AgentSpec
from jitney_core.tasks.calls import TOOL_SKILL, UndoOrder
from jitney_core.values.functions import Function
from jitney_workers.calls.blocking_races import check_races
from jitney_workers.calls.undo import undo_call
from jitney_workers.context import Context

Skills = str | Sequence[str] | Mapping[str, float]

_MOST_SLOTS = 1_000_000
_TOOL_SLOTS = 1_024
"""Supervisors give any one tool at most a quarter of them."""


class Agent:
    def __init__(self, function: Callable[..., Any], *, name: str, skills: Skills, capacity: int = 8) -> None:
        label = f"Agent {name!r}"
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{label} yields, but a step has one result. Return a list.")
        if type(capacity) is not int or not 1 <= capacity <= _MOST_SLOTS:
            raise DefinitionError(f"{label}: capacity is {capacity!r}. Give a whole number from 1 to {_MOST_SLOTS:,}.")
        try:
            self.name, levels = parsing.parse_name(name), _levels(skills)
        except DefinitionError as error:
            raise DefinitionError(f"{label}: {error}") from None

        self.code = Function(function, label=label, context=Context, context_names=("ctx", "context"))
        if not self.code.is_async:
            check_races(function, label)
        self.spec = AgentSpec(self.name, levels, capacity, self.code.description, self.code.input, self.code.output)


def tool_runner() -> Agent:
    """The built-in agent that does a plan's `tool` steps."""

    async def run_tool(
        ctx: Context,
        tool: str,
        arguments: dict[str, Any] | None = None,
        app: str = "",
        undo: dict[str, Any] | None = None,
    ) -> Any:
        """Calls one tool, and returns its value. Given `undo`, it undoes that earlier call to the tool instead."""
        ctx._attempt.app = app
        if undo:
            return await undo_call(ctx._calls, tool, msgspec.convert(undo, UndoOrder))
        return await ctx.call(tool, **arguments or {})

    return Agent(run_tool, name=TOOL_SKILL, skills=TOOL_SKILL, capacity=_TOOL_SLOTS)


def _levels(skills: Skills) -> dict[str, float]:
    if isinstance(skills, Mapping):
        for name, level in skills.items():
            if isinstance(level, bool) or not isinstance(level, int | float) or not 0 <= level <= 1:
                raise DefinitionError(f"Its level in {name!r} is {level!r}. Give a number from 0 to 1.")
    return {name: float(skill.want) for name, skill in parsing.parse_skills(skills).items()}

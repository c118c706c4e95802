"""A Python function as a tool."""

import asyncio
import inspect
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypedDict, Unpack

from jitney_core import clock
from jitney_core.errors import DefinitionError, nearest
from jitney_core.functions import Function, in_thread
from jitney_core.manifest import Effect
from jitney_core.rules import Rule
from jitney_core.values import Json
from jitney_tools.context import ToolContext
from jitney_tools.contract import Contract


class ToolOptions(TypedDict, total=False):
    """The keywords of `@app.tool`."""

    name: str | None
    """Unset: the function's."""
    effect: Effect
    """`write` unless you say otherwise."""
    timeout: clock.Duration | None
    """For each try."""
    retries: int
    """Further tries after a transient error. A write gets them only after a `ToolError`."""
    needs_approval: str | bool
    """When a person must agree first: always, or when a CEL rule over the arguments holds."""
    review: str | bool
    """When a person must see the result first: always, or when a CEL rule over `result` and the arguments holds."""
    once: str | None
    """An argument. Each tenant gets one write for each of its values, across all tasks."""


class PythonTool:
    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise DefinitionError(f"A tool is a function, and {function!r} is not one. To name a tool, write name=.")
        name = options.get("name")
        self.name: str = getattr(function, "__name__", "<unnamed>") if name is None else name
        label = f"Tool {self.name!r}"
        if name is None and not self.name.isidentifier():
            raise DefinitionError(f"{label} has no name of its own. Give it one with name=.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{label} yields, but a tool has one result. Return a list.")
        for option in options:
            if option not in ToolOptions.__annotations__:
                raise DefinitionError(
                    f"{label} has no option {option!r}. {nearest(option, ToolOptions.__annotations__)}"
                )

        self.function = function
        self._function = Function(function, label=label, context=ToolContext, context_names=("call", "ctx", "context"))
        self.contract = Contract(
            name=self.name,
            description=self._function.description,
            input=self._function.input,
            output=self._function.output,
            effect=options.get("effect", Contract.effect),
            timeout_seconds=_seconds(label, options.get("timeout")),
            retries=options.get("retries", Contract.retries),
            needs_approval=_condition(f"{label}: needs_approval", options.get("needs_approval", False)),
            review=_condition(f"{label}: review", options.get("review", False)),
            once=options.get("once"),
        )

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        typed = self._function.arguments(arguments, None)
        return {name: value for name, value in typed.items() if name != self._function.context_parameter}

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        call = partial(self.function, **self._function.arguments(arguments, context))
        if self._function.is_async:
            return await call()
        thread = in_thread(call, f"tool {self.name}")
        try:
            result = await asyncio.shield(thread)
        except asyncio.CancelledError:
            result = await thread  # A thread cannot be stopped, and how it ends may settle a write.
        # A plain decorator hides that the function under it is async.
        return await result if inspect.isawaitable(result) else result


def _seconds(label: str, timeout: object) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, int | float | timedelta):
        raise DefinitionError(f"{label}: timeout is {timeout!r}. Give seconds or a timedelta.")
    return clock.seconds(timeout)


def _condition(label: str, given: object) -> Rule | bool:
    if isinstance(given, bool):
        return given
    if not isinstance(given, str):
        raise DefinitionError(f"{label} is {given!r}. Give True, or a CEL rule such as 'amount > 100'.")
    try:
        return Rule(given)
    except DefinitionError as error:
        raise DefinitionError(f"{label}: {error}") from None

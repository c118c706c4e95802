"""An agent's own check of its answer. A failure becomes a note for the next try."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.functions import in_thread
from jitney_core.values import Json
from jitney_workers.context import Context
from jitney_workers.rounds.guards import rule_over


class Verifier:
    def __init__(self, check: Callable[..., Any] | str) -> None:
        self._check = rule_over(check, "text", "input", "answer") if isinstance(check, str) else check
        self._takes_context = False
        if not isinstance(check, str):
            parameters = inspect.signature(check).parameters.values() if callable(check) else ()
            needed = sum(parameter.default is parameter.empty for parameter in parameters)
            if needed not in (1, 2):
                raise DefinitionError("verify takes a CEL rule, or a function of (answer) or of (ctx, answer).")
            self._takes_context = needed == 2

    async def fault_in(self, answer: object, variables: dict[str, Json], context: Context) -> str | None:
        """The verdict is recorded, since a replay must take the same path."""
        calls, judge = context._calls, partial(self._judge, answer, variables, context)
        if not self._takes_context:
            return cast(str | None, await calls.observe("verify", judge))
        fault = await judge()  # It runs on a replay too, so that the calls which it made are reached.
        return cast(str | None, await calls.observe("verify", lambda: fault))

    async def _judge(self, answer: object, variables: dict[str, Json], context: Context) -> str | None:
        if not callable(self._check):
            try:
                return None if self._check.holds(variables) else f"This must be true: {self._check.source}"
            except InputError as error:
                return str(error)
        check = partial(self._check, *[context] * self._takes_context, answer)
        try:
            verdict = check() if inspect.iscoroutinefunction(check) else await in_thread(check, "verify")
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except (AssertionError, ValueError) as error:
            verdict = str(error) or False
        if isinstance(verdict, str):
            return shorten(verdict) or None
        return None if verdict is None or verdict else "The answer is wrong."

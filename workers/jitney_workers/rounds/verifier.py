"""An agent's own check of its answer. A failure becomes a note for the next try."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.process.exceptions import causes_of, text_of
from jitney_core.values import Json
from jitney_core.values.functions import in_thread
from jitney_workers.context import Context
from jitney_workers.rounds.guards import rule_over


class Verifier:
    def __init__(self, check: Callable[..., Any] | str) -> None:
        self._check = rule_over(check, "text", "input", "answer") if isinstance(check, str) else check
        self._takes_context = not isinstance(check, str) and _takes_context(check)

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
        check = partial(self._check, context, answer) if self._takes_context else partial(self._check, answer)
        try:
            verdict = check() if inspect.iscoroutinefunction(check) else await in_thread(check, "verify")
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception as error:
            if not all(isinstance(cause, AssertionError | ValueError) for cause in causes_of(error)):
                raise
            verdict = " ".join(filter(None, map(text_of, causes_of(error)))) or False
        if isinstance(verdict, str):
            return shorten(verdict) or None
        return None if verdict is None or verdict else "The answer is wrong."


def _takes_context(check: object) -> bool:
    parameters = inspect.signature(check).parameters.values() if callable(check) else ()
    needed = [it for it in parameters if it.default is it.empty]
    named = [it for it in needed if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    count = len(named or needed)  # A wrapper may have only *args and **kwargs.
    if count not in (1, 2):
        raise DefinitionError("verify takes a CEL rule, or a function of (answer) or of (ctx, answer).")
    return count == 2

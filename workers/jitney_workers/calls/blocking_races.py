"""Refusing a `ctx.first` that could never run, where its agent is declared.

In a plain `def` agent, `ctx.first(paid=ctx.wait_for("paid"), late=ctx.sleep(60))` blocks in its first argument. The
task would wait for that signal alone, perhaps for ever, and nothing at run time can tell that a race was meant.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from jitney_core.errors import DefinitionError

_WAITS = ("sleep", "wait_for", "ask", "run")


def check_races(function: Callable[..., Any], label: str) -> None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or "first" not in code.co_names or code.co_flags & inspect.CO_COROUTINE:
        return
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # It has no source file.
        return
    for race in ast.walk(tree):
        if isinstance(race, ast.Call) and isinstance(race.func, ast.Attribute) and race.func.attr == "first":
            waits = [f"{ast.unparse(race.func.value)}.{name}" for name in _WAITS]
            for option in race.keywords:
                if isinstance(option.value, ast.Call) and ast.unparse(option.value.func) in waits:
                    call = ast.unparse(option.value)
                    raise DefinitionError(
                        f"{label} is a plain def, so {call} would block before ctx.first is called. "
                        f"Give each option as a lambda: {option.arg}=lambda: {call}"
                    )

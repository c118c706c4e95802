"""What a command's flags say about a file."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Option


@dataclass(frozen=True)
class Hints:
    encoding: Annotated[
        str | None, Option("--encoding", metavar="NAME", help="The file's, such as cp1252. Default: detected.")
    ] = None
    sheet: Annotated[str | None, Option("--sheet", metavar="NAME", help="Read this sheet of a workbook.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option("--decimal", help="The decimal mark. Default: each column's own.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option("--date-order", help="Default: each column's own.")
    ] = None
    skip_bad: Annotated[bool, Option("--skip-bad", help="List the file's bad rows, and go on without them.")] = False


def with_hints(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command a flag for each hint, in place of its parameter `hints`."""
    flags = inspect.signature(Hints).parameters

    @functools.wraps(function)
    def gathering(*positional: Any, **arguments: Any) -> Any:
        hints = Hints(**{name: arguments.pop(name) for name in flags})
        return function(*positional, hints=hints, **arguments)

    own = [it for it in inspect.signature(function).parameters.values() if it.name != "hints"]
    gathering.__signature__ = inspect.Signature([*own, *flags.values()])  # type: ignore[attr-defined]
    return gathering

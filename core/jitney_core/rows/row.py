"""One row of a file, and the columns that its reader looks for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.spellings import plain_number
from jitney_core.values import Json

FENCE = re.compile(r"(?:`{3,}|~{3,})[\w-]*")
"""The line above or below a block that was copied from Markdown."""

_CAMEL_CASE = re.compile(r"[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*")
_WORD_BREAK = re.compile(r"[\s-]+|(?<=[a-z0-9])(?=[A-Z])")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # Half the world reads 1.000 as a thousand.
_NUMBER = re.compile(r"[+-]?(?:\d{1,18}(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?")


@dataclass(frozen=True)
class Columns:
    known: tuple[str, ...]
    """A header is told from a title by these. A file may have others."""
    plain: str = "text"
    """The column that a plain line, or a bare JSON string, fills."""
    needed: tuple[str, ...] = ()
    """A file must have at least one of these, if any are given."""
    aliases: Mapping[str, str] = field(default_factory=dict)

    def name(self, heading: str) -> str:
        """` Order ID ` is `order_id`. Nobody types `orderId` by accident, so that stays as it is."""
        heading = heading.strip().strip("\ufeff\u200b")
        name = _WORD_BREAK.sub("_", heading).lower()
        name = self.aliases.get(name, name)
        return heading if name not in self.known and _CAMEL_CASE.fullmatch(heading) else name

    def names(self, headings: Iterable[str]) -> list[str]:
        names = [self.name(heading) for heading in headings]
        seen = set()
        for name in filter(None, names):
            if name in seen:
                raise InputError(f"There are two columns called {shorten(name, 80)!r}. Rename or remove one.")
            seen.add(name)
        return names


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    cells: dict[str, Json]
    """Empty ones are left out. Those of a CSV file are always text, so that `00123` keeps its zeros."""

    def text(self, column: str) -> str | None:
        value = self.cells.get(column)
        if value is None or isinstance(value, str):
            return value
        if type(value) is int:
            return str(value)
        raise self._misfit(column, "text")

    def integer(self, column: str) -> int | None:
        number = self._number(column, "a whole number")
        if number is not None and not number.is_integer():
            raise self._misfit(column, "a whole number")
        return None if number is None else int(number)

    def number(self, column: str) -> float | None:
        return self._number(column, "a number with one reading, such as 1500 or 2.5")

    def mapping(self, column: str) -> dict[str, Json] | None:
        """A JSON object, which a CSV file holds as text."""
        value = self.cells.get(column)
        if isinstance(value, str) and value.startswith("{"):
            value = values.decode(value)
        if value is None or isinstance(value, dict):
            return value
        raise self._misfit(column, "a JSON object")

    def others(self, columns: Columns) -> dict[str, Json]:
        return {name: value for name, value in self.cells.items() if name not in columns.known}

    def _number(self, column: str, wanted: str) -> float | None:
        if column not in self.cells:
            return None
        cell = self.cells[column]
        written = plain_number(str(cell).strip())
        if not _NUMBER.fullmatch(written) or (isinstance(cell, str) and _THOUSANDS_OR_DECIMALS.fullmatch(written)):
            raise self._misfit(column, wanted)
        return float(written)

    def _misfit(self, column: str, wanted: str) -> InputError:
        return InputError(f"The {column} is {shorten(repr(self.cells[column]), 80)}, and must be {wanted}.")


def fault_at(source: str, line: int, problem: object) -> InputError:
    return InputError(f"{source}, line {line}: {problem}")


@contextmanager
def blaming(source: str, line: int) -> Iterator[None]:
    """Put the file and the line in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise fault_at(source, line, error) from None

"""The rows of a file, how its headings are matched, and how its bad rows are reported."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from jitney.cli.display.text import count, note
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json

_CAMEL_CASE = re.compile(r"[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*")
_WORD_BREAK = re.compile(r"[\s-]+|(?<=[a-z0-9])(?=[A-Z])")
_MOST_LISTED = 50


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, Json]
    """By heading, without the empty ones. Those of a CSV file are always text, so that `00123` keeps its zeros."""
    fault: str = ""
    """Why it cannot be used, if that shows before its cells have types."""


@dataclass(frozen=True)
class FileTable:
    source: str
    rows: list[Row]
    is_json: bool = False
    header: tuple[str, ...] = ()
    """The headings as the file gives them, those of empty columns included."""

    @property
    def headings(self) -> list[str]:
        """Those with a value in some row."""
        return list(dict.fromkeys(heading for row in self.rows for heading in row.cells))


class Columns:
    """The names that a reader looks for. A header is told from a title by them, and a file may have others."""

    def __init__(self, known: Iterable[str], needed: Iterable[str] = (), instead: Iterable[str] = ()) -> None:
        self.needed = tuple(needed)
        """A file must have at least one of these, if any are given, or else one of `instead`."""
        self._needed = frozenset(map(key_of, [*self.needed, *instead]))
        self._known = frozenset(map(key_of, known)) | self._needed

    def knows(self, heading: str) -> bool:
        return key_of(heading) in self._known

    def needs(self, heading: str) -> bool:
        return key_of(heading) in self._needed


@lru_cache(maxsize=4_096)
def key_of(heading: str) -> str:
    """`Dry run?`, `dryRun` and `dry_run` have one key."""
    folded = unicodedata.normalize("NFKC", heading).casefold()
    return "".join(letter for letter in folded if unicodedata.category(letter)[0] in "LMN") or folded.strip()


@lru_cache(maxsize=4_096)
def default_name(heading: str) -> str:
    """For a column that matches nothing. `Order ID` is `order_id`. Nobody types `orderId` by accident, so it stays."""
    heading = heading.strip().strip("\ufeff\u200b")
    return heading if _CAMEL_CASE.fullmatch(heading) else _WORD_BREAK.sub("_", heading).lower()


def check_distinct(headings: Iterable[str], columns: Columns) -> None:
    seen: dict[str, str] = {}
    for heading in filter(None, headings):
        name = key_of(heading) if columns.knows(heading) else default_name(heading)
        if name in seen:
            raise two_columns(seen[name], heading)
        seen[name] = heading


def two_columns(first: str, second: str) -> InputError:
    return InputError(f"The columns {shown(first)} and {shown(second)} mean the same. Rename or remove one.")


def shown(cell: Json) -> str:
    return shorten(repr(cell), 80)


class FileError(InputError):
    """A fault of the whole file. Leaving a row out does not mend it."""


def fault_at(source: str, line: int, problem: object) -> FileError:
    return FileError(f"{source}, line {line}: {problem}")


@contextmanager
def blaming(source: str, line: int) -> Iterator[None]:
    """Put the file and the line in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise fault_at(source, line, error) from None


class BadRows:
    """Gathers the faults of a table's rows, so that the user can mend them all at once."""

    def __init__(self, table: FileTable) -> None:
        self._table = table
        self._faults = [(row.line, row.fault) for row in table.rows if row.fault]
        self.others = [row for row in table.rows if not row.fault]

    @contextmanager
    def checking(self, row: Row) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except InputError as error:
            self._faults.append((row.line, str(error)))

    def settle(self, *, skip: bool) -> None:
        """Raise FileError if there are any, unless they are to be skipped and a good row is left."""
        faults = [str(fault_at(self._table.source, *fault)) for fault in sorted(self._faults)]
        if not faults:
            return
        some_good = len(faults) < len(self._table.rows)
        if skip and some_good:
            note("\n".join([*faults, f"Skipping {count(len(faults), 'bad row')}."]), "yellow")
            return
        more = [f"… and {len(faults) - _MOST_LISTED:,} more."] if faults[_MOST_LISTED:] else []
        advice = " To go on with the good ones, add --skip-bad." if some_good else ""
        summary = f"Nothing was done, because of {count(len(faults), 'bad row')} in {len(self._table.rows):,}.{advice}"
        raise FileError("\n".join([*faults[:_MOST_LISTED], *more, summary]))

"""A cell as a value of some type.

A cell with one reading takes it. A cell with two, such as `1.250` or `03/04/2025`, is read as the other cells of its
column are written. If they do not tell, or disagree, the file is refused with the flag that settles it.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property
from typing import Generic, TypeVar

from jitney.cli.files.rows import FileError, FileTable, Row, fault_at, shown
from jitney.cli.options import Hints
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json
from jitney_core.values.spellings import moment_readings, number_readings

T = TypeVar("T")

_UNIT = r"([^\d.,+−-]{0,8}(?:(?<=[^\W\d])\.\s?)?)"  # The dot in Rs.500 ends the word, and is no decimal mark.
_DRESSED_NUMBER = re.compile(rf"([-−+]?){_UNIT}([-−+]?[\d.,](?:.{{0,120}}\d)?\.?){_UNIT}(-?)")
_NO_CENTS = re.compile(r"(?<=\d[.,])[-–—]{1,2}(?!\d)")  # 12.- is twelve francs, and not minus twelve.
_SPREADSHEET_ERROR = re.compile(
    r"#(?:(?:REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC|BEZUG|WERT)!|NAME\?|N/A|NV)|#{4,}|Err:\d{3}"
)
_ROUNDED_CODE = re.compile(r"\d(?:[.,]\d+)?E\+(?:1\d|[2-9]\d)")
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_CURRENCY_WORDS = re.compile(r"(?:[kK]r|zł|Kč|Ft|S?Fr|Rs|Rp|RM|TL|lei|руб|р|грн|лв|元|円|원)\.?")


class Column:
    def __init__(self, source: str, heading: str, rows: list[Row], hints: Hints) -> None:
        self._source, self._heading, self._hints = source, heading, hints
        self.cells = [(row.line, row.cells[heading]) for row in rows if heading in row.cells]
        self._texts: dict[str, int] = {}
        for line, cell in self.cells:
            if isinstance(cell, str):
                self._texts.setdefault(cell, line)

    def number(self, cell: Json, *, whole: bool = False, as_percent: bool = False) -> Decimal | None:
        """None if it is no number. `15%` is 0.15, unless `as_percent`."""
        if not isinstance(cell, str):
            return Decimal(str(cell)) if type(cell) in (int, float) else None
        readings = self._numbers.readings[cell]
        if whole and len(readings) > 1:
            readings = {mark: it for mark, it in readings.items() if it == it.to_integral_value()} or readings
        number = self._numbers.choose(cell, readings)
        if number is None:
            return None
        if len(self._units) > 1 and not (as_percent and self._units.keys() == {"%", "plain numbers"}):
            first, second, *_ = self._units
            problem = f"The column {shown(self._heading)} mixes {first} and {second}, and nothing is converted."
            raise fault_at(self._source, self._texts[self._units[second]], f"{problem} Write them alike.")
        return number.scaleb(-2) if _undressed(cell)[1] == "%" and not as_percent else number

    def moment(self, cell: Json) -> datetime | None:
        """None if it is no date."""
        if isinstance(cell, str):
            return self._moments.choose(cell, self._moments.readings[cell])
        return next(iter(_moment_readings(str(cell)).values()), None)

    @cached_property
    def is_numeric(self) -> bool:
        return all(self._numbers.readings.values()) and all(type(it) in (str, int, float) for _, it in self.cells)

    @cached_property
    def _numbers(self) -> "_Convention[Decimal]":
        advice = "Give --decimal , or --decimal . to say which mark is the decimal one."
        return _Convention(self._source, self._heading, self._texts, amount_readings, self._hints.decimal, advice)

    @cached_property
    def _moments(self) -> "_Convention[datetime]":
        advice = "Give --date-order dmy (day first), mdy (month first) or ymd."
        return _Convention(self._source, self._heading, self._texts, _moment_readings, self._hints.date_order, advice)

    @cached_property
    def _units(self) -> dict[str, str]:
        """Each currency or percent sign, with a cell that has it."""
        units = {_undressed(text)[1]: text for text, readings in self._numbers.readings.items() if readings}
        bare = units.pop("", None)
        # A bare 20 among dollars is dollars, but among percentages it could be 20% or 2000%.
        return (
            units | {"plain numbers": bare}
            if bare and "%" in units and self._numbers.readings[bare].get(".")
            else units
        )


class _Convention(Generic[T]):
    """The decimal mark or the date order of one column."""

    def __init__(
        self,
        source: str,
        heading: str,
        lines: Mapping[str, int],
        read: Callable[[str], dict[str, T]],
        given: str | None,
        advice: str,
    ) -> None:
        self._source, self._heading, self._lines, self._given, self._advice = source, heading, lines, given, advice
        self.readings = {text: read(text) for text in lines}
        fitting = [set(readings) for readings in self.readings.values() if readings]
        self._fitting = set.intersection(*fitting) if fitting else set()
        """The conventions under which every cell can be read."""

    def choose(self, cell: str, readings: dict[str, T]) -> T | None:
        if self._given and readings and self._given not in readings:
            raise InputError(f"It is not written as the flag says, with {self._given!r}.")
        if self._given or not readings:
            return readings.get(self._given or "")
        for choices in (set(readings.values()), {it for name, it in readings.items() if name in self._fitting}):
            if len(choices) == 1:
                return choices.pop()
        either = " or ".join(dict.fromkeys(str(it).removesuffix(" 00:00:00") for it in readings.values()))
        others = "do not tell which" if self._fitting else "are written in both ways"
        problem = f"{shown(cell)} could be {either}, and the other cells of the column {shown(self._heading)} {others}."
        raise fault_at(self._source, self._lines[cell], f"{problem} {self._advice}")


def columns_of(table: FileTable, rows: list[Row], hints: Hints) -> Callable[[str], Column]:
    """A column by its heading. Its decimal mark and date order are inferred from `rows` alone."""
    return cache(lambda heading: Column(table.source, heading, rows, hints))


def amount_readings(text: str) -> dict[str, Decimal]:
    """Also of a number with a currency or a percent sign, or in an accountant's brackets."""
    return number_readings(_undressed(text)[0])


def check_unspoiled(cell: Json) -> None:
    if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell):
        raise InputError("That is a spreadsheet's error, and no value.")


def check_unrounded(cell: Json) -> None:
    if isinstance(cell, str) and _ROUNDED_CODE.fullmatch(cell):
        raise InputError("A spreadsheet has rounded a long code. Format the column as text, and enter it again.")


def text_of(cell: Json) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, dict | list):
        raise InputError("Give text.")
    return values.encode(cell).decode()


def mapping_of(cell: Json) -> dict[str, Json]:
    """A JSON object, which a table holds as text."""
    value = values.decode(cell) if isinstance(cell, str) and cell.startswith("{") else cell
    if not isinstance(value, dict):
        raise InputError("Give a JSON object.")
    return value


@contextmanager
def reading_cell(heading: str, cell: Json) -> Iterator[None]:
    """Name the column and the cell in an InputError raised inside."""
    try:
        check_unspoiled(cell)
        yield
    except FileError:
        raise
    except InputError as error:
        raise InputError(f"The {shorten(heading, 80)} is {shown(cell)}. {error}") from None


def _undressed(text: str) -> tuple[str, str]:
    """The bare number, and its currency or percent sign."""
    text = _NO_CENTS.sub("00", text.strip())
    bracketed = text.startswith("(") and text.endswith(")")
    found = _DRESSED_NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if not found:
        return text, ""
    sign, before, digits, after, minus = found.groups()
    before, after = before.strip(), after.strip()
    if before.endswith("(") and after == ")":  # Such as $(24.50).
        before, after, bracketed = before[:-1].strip(), "", True
    unit = before or after
    if (before and after) or (unit and unit != "%" and not _is_currency(unit)):
        return text, ""
    return f"{'-' * bracketed}{minus}{sign}{digits}", unit.removesuffix(".")


@cache
def _is_currency(unit: str) -> bool:
    from babel.numbers import is_currency

    is_sign = unicodedata.category(unit[-1]) == "Sc" and unit[-1] != "¢" and (len(unit) == 1 or unit[:-1].isupper())
    return is_sign or bool(_CURRENCY_WORDS.fullmatch(unit)) or (unit.isupper() and is_currency(unit))


def _moment_readings(text: str) -> dict[str, datetime]:
    compact = _COMPACT_DATE.fullmatch(text)
    return moment_readings("-".join(compact.groups()) if compact else text.strip())

"""Rows in JSON: an array, an object that wraps one, or values one after another as in JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

from jitney.cli.files.rows import Columns, FileTable, Row, blaming, check_distinct, fault_at
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json

# Files that were joined end to end have a byte order mark in the middle.
_GAP = re.compile(r"[\s\ufeff]*")


def read_json(text: str, source: str, columns: Columns) -> FileTable:
    values = _Scanner(text, source).values()
    rows = [_row(line, item, columns) for line, value in values for item in _unwrapped(value, columns)]
    return FileTable(source, rows, is_json=True)


def _unwrapped(value: Json, columns: Columns) -> list[Json]:
    """`{"tasks": [{"text": ...}]}` is its list. An object with a known column of its own is a row."""

    def is_row(item: Json) -> bool:
        return isinstance(item, dict) and any(map(columns.knows, item))

    if isinstance(value, dict) and not is_row(value):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
        takes_texts = "text" in columns.needed
        if len(lists) == 1 and all(is_row(item) or (takes_texts and isinstance(item, str)) for item in lists[0]):
            return lists[0]
    return [value]


def _row(line: int, value: Json, columns: Columns) -> Row:
    if isinstance(value, str):
        return Row(line, {"text": value})
    if not isinstance(value, dict):
        return Row(line, {}, f"A row must be a JSON object or a string, but this is {shorten(json.dumps(value), 80)}.")
    try:
        check_distinct(value, columns)
    except InputError as error:
        return Row(line, {}, str(error))
    return Row(line, value)


class _Scanner:
    """Steps through the outermost array itself, so that each element has its line."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._position = 0
        self._line = 1
        self._decode = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_refuse_constant).raw_decode

    def values(self) -> Iterator[tuple[int, Json]]:
        while self._skip_gap():
            if self._take("["):
                yield from self._elements()
            else:
                yield self._value()
                self._take(",")

    def _elements(self) -> Iterator[tuple[int, Json]]:
        opened = self._line
        while not self._take("]"):
            if not self._skip_gap():
                raise fault_at(self._source, opened, "This [ is never closed. Was the file cut short?")
            yield self._value()
            self._take(",")

    def _value(self) -> tuple[int, Json]:
        line = self._line
        try:
            with blaming(self._source, line):
                value, end = self._decode(self._text, self._position)
        except json.JSONDecodeError as error:
            row = f", in the row that starts on line {line}" if error.lineno != line else ""
            problem = f"This is not JSON. {error.msg.removesuffix(' at')} at column {error.colno}{row}."
            raise fault_at(self._source, error.lineno, problem) from None
        except InputError:
            raise
        except (RecursionError, ValueError):
            raise fault_at(self._source, line, "The row is nested too deeply, or has too long a number.") from None
        self._move_to(end)
        return line, value

    def _take(self, mark: str) -> bool:
        found = self._skip_gap() and self._text[self._position] == mark
        self._position += found
        return found

    def _skip_gap(self) -> bool:
        """False at the end of the text."""
        gap = _GAP.match(self._text, self._position)
        assert gap
        self._move_to(gap.end())
        return self._position < len(self._text)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {shorten(key, 80)!r} is given twice.")
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise InputError(f"{name} is not a JSON value. Write null, or a number.")

"""Rows in CSV and its relatives.

The header decides the separator: it is the first line that, split by one, names a known column. What stands above it
is a title. Below it, nothing that might be data is dropped in silence: it becomes a row or an error.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from jitney_core import limits
from jitney_core.errors import InputError, shorten
from jitney_core.rows.row import FENCE, Columns, Row, blaming, fault_at

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # Text never holds one, so a file of one column keeps its commas.
_TITLE_LINES = 30
_SAMPLE_ROWS = 20
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # How exports keep a spreadsheet from eating leading zeros.
_HEADING = re.compile(r"[^\W\d][\w.()/#-]*(?:\s[\w.()/#-]+){0,3}")
_RULE = re.compile(r":?-{3,}:?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"\W*\d[\W\d]*")


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


def find_header(text: str, columns: Columns, *, named_as_table: bool) -> Header | None:
    declared = _EXCEL_SEPARATOR.match(text)
    lines = text.split("\n", _TITLE_LINES + _SAMPLE_ROWS)[: _TITLE_LINES + _SAMPLE_ROWS]
    candidates = [
        header
        for number, line in enumerate(lines[:_TITLE_LINES], start=1)
        for header in _splits(number, line, declared[1] if declared else _SEPARATORS)
        if not (declared and number == 1)
    ]
    if not named_as_table:
        candidates = [header for header in candidates if _is_not_prose(header, lines, columns)]

    def known(header: Header, names: tuple[str, ...]) -> int:
        return sum(columns.name(cell) in names for cell in header.cells)

    # A title block can hold a lone known word, as in "User: Ana", so a line with a needed column comes first.
    for names in (columns.needed, columns.known):
        if fitting := [header for header in candidates if known(header, names)]:
            first = [header for header in fitting if header.line == fitting[0].line]
            return max(first, key=lambda header: known(header, columns.known))
    if columns.needed:
        return None
    headed = [header for header in candidates if _all_headings(header)]
    return max(headed, key=lambda header: sum(map(bool, header.cells)), default=None)


def table_rows(text: str, source: str, header: Header, columns: Columns) -> list[Row]:
    with blaming(source, header.line):
        names = columns.names(header.cells)
    rows: list[Row] = []
    after_gap = False
    for line, cells in _records(text, source, header):
        filled = [cell for cell in cells if cell]
        if not filled or (len(cells) == 1 and FENCE.fullmatch(cells[0])):
            after_gap = bool(rows)
            continue
        is_rule = not rows and all(_RULE.fullmatch(cell) for cell in filled)
        if is_rule or (columns.name(cells[0]) == names[0] and list(map(columns.name, cells)) == names):
            continue  # Markdown rules its header off, and files joined end to end repeat it.
        with blaming(source, line):
            if len(cells) == 1 < sum(map(bool, names)) and (after_gap or cells[0].startswith("#")):
                raise InputError(f"{shorten(cells[0], 80)!r} looks like a note, not a row. Remove it, or fill it out.")
            rows.append(Row(source, line, _named(cells, names, header.separator)))
        after_gap = False
    if len(rows) > 1 and _is_total(rows[-1], rows[-2]):
        raise fault_at(
            source, rows[-1].line, "This looks like a row of totals. Remove it, or move it up if it is data."
        )
    return rows


def _is_total(row: Row, above: Row) -> bool:
    """Such as `Total,,1250.00`, which would otherwise be paid out like the rows that it sums."""
    label, *sums = [str(cell) for cell in row.cells.values()] or [""]
    is_label = _TOTAL.fullmatch(label) and label not in above.cells.values()
    return bool(is_label and sums and all(map(_AMOUNT.fullmatch, sums)))


def _splits(number: int, line: str, separators: str) -> Iterator[Header]:
    present = [separator for separator in separators if separator in line]
    for separator in present or _NO_SEPARATOR:
        with suppress(csv.Error):
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if any(cells):
                yield Header(number, separator, cells)


def _all_headings(header: Header) -> bool:
    return all(_HEADING.fullmatch(cell) for cell in header.cells if cell)


def _is_not_prose(header: Header, lines: list[str], columns: Columns) -> bool:
    """With no file name to go by, a line such as "Hello, user" must not be taken for a header."""
    names = {columns.name(cell) for cell in header.cells if cell}
    if len(names) == 1:
        return names == {columns.plain} and _is_title(lines[: header.line - 1])
    if len(names.intersection(columns.known)) > 1:
        return True
    if not _all_headings(header):
        return False
    with suppress(csv.Error):
        below = csv.reader(lines[header.line :], delimiter=header.separator, skipinitialspace=True)
        widths = Counter(len(cells) for cells in islice(filter(any, below), _SAMPLE_ROWS))
        if names.isdisjoint(columns.known):
            return widths.keys() == {len(header.cells)}
        return widths[len(header.cells)] * 2 >= widths.total()
    return False


def _is_title(lines: list[str]) -> bool:
    """Comments, or one block with a gap below it. Other lines above a lone heading are tasks, and so is the heading."""
    kept = [line.strip(' \t",;') for line in lines if not line.startswith(("#", "sep=", '"sep='))]
    title = "\n".join(kept).strip()
    return not title or (not kept[-1] and "\n\n" not in title)


def _records(text: str, source: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.VALUE_BYTES))
    body = islice(io.StringIO(text), header.line, None)
    # Strict, because otherwise one stray quote swallows every row after it.
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, [_clean(cell) for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        problem = 'A quote is not closed where its cell ends. Inside a quoted cell, write " as "".'
        raise fault_at(source, line, f"A cell is too long: {error}." if "limit" in str(error) else problem) from None


def _clean(cell: str) -> str:
    cell = cell.strip()
    kept_as_text = _EXCEL_TEXT.fullmatch(cell)
    return kept_as_text[1] if kept_as_text else cell


def _named(cells: list[str], names: list[str], separator: str) -> dict[str, str]:
    named = {}
    for position, cell in enumerate(cells):
        name = names[position] if position < len(names) else ""
        is_row_number = position == 0 and cell.isdigit()  # pandas and R write one, with no heading.
        if cell and name:
            named[name] = cell
        elif cell and not is_row_number:
            raise InputError(
                f"Cell {position + 1}, {shorten(cell, 80)!r}, has no heading. "
                f"Name its column, or put quotes round text that holds {separator!r}."
            )
    return named

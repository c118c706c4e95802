"""From a grid of cells, which a CSV file or a sheet holds, to rows.

What stands above the header is a title. Below it, nothing that might be data is dropped in silence: it becomes a row
or a bad row.
"""

import re
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

from jitney.cli.files.rows import Columns, FileTable, Row, blaming, check_distinct, key_of, shown
from jitney_core.values import Json

TITLE_LINES = 30
SAMPLE_LINES = 50
FENCE = re.compile(r"(?:`{3,}|~{3,})[\w-]*")
"""The line above or below a block that was copied from Markdown."""

_RULE = re.compile(r":?-{3,}:?")


class GridLine(NamedTuple):
    line: int
    cells: list[Json]
    """An empty cell is an empty string."""
    fault: str = ""

    @property
    def filled(self) -> list[str]:
        return [str(cell) for cell in self.cells if cell != ""]


def known_header(sample: Sequence[GridLine], columns: Columns) -> GridLine | None:
    """The first record that names the most known columns."""
    candidates = []
    for above, record in zip([GridLine(0, []), *sample], sample[:TITLE_LINES], strict=False):
        known = {key_of(cell) for cell in record.filled if columns.knows(cell)}
        # One known word proves little: a title block may hold "User: Ana", and so may a row of data.
        if len(known) > 1 or any(map(columns.needs, known)):
            candidates.append((len(known), record))
        elif known and len(above.filled) < len(record.filled) >= _usual_width(sample):
            candidates.append((0, record))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def likely_header(sample: Sequence[GridLine]) -> GridLine | None:
    """Where no column is known: the first record that is as wide as the rows are, if it is made of words."""
    width = _usual_width(sample)
    for record in sample[:TITLE_LINES]:
        has_row_numbers = len(record.filled) > 1 and record.cells[0] == ""
        if record.filled and len(record.filled) + has_row_numbers >= width:
            words = sum(any(map(str.isalpha, cell)) for cell in record.filled)
            return record if words * 2 > len(record.filled) or words * 2 == len(record.filled) > 2 else None
    return None


def table_of(source: str, header: GridLine, records: Iterable[GridLine], columns: Columns) -> FileTable:
    """`records` are those below the header."""
    headings = [str(cell) for cell in header.cells]
    with blaming(source, header.line):
        check_distinct(headings, columns)
    keys, width = [key_of(heading) for heading in header.filled], len(header.filled)
    rows: list[Row] = []
    after_gap = False
    for record in records:
        filled = record.filled
        if not record.fault and (not filled or (len(record.cells) == 1 and FENCE.fullmatch(filled[0]))):
            after_gap = bool(rows)
            continue
        is_rule = not rows and filled and all(map(_RULE.fullmatch, filled))
        if is_rule or (len(filled) == width and all(map(str.__eq__, map(key_of, filled), keys))):
            continue  # Markdown rules its header off, and files joined end to end repeat it.
        fault = record.fault or _stray_cell(record, headings)
        if not fault and len(record.cells) == 1 < width and (after_gap or filled[0].startswith("#")):
            fault = f"{shown(filled[0])} looks like a note, not a row. Remove it, or fill it out."
        cells = {heading: cell for heading, cell in zip(headings, record.cells, strict=False) if heading and cell != ""}
        if cells or fault:
            rows.append(Row(record.line, cells, fault))
        after_gap = False
    return FileTable(source, rows, header=tuple(filter(None, headings)))


def _usual_width(sample: Sequence[GridLine]) -> int:
    widths = [len(record.filled) for record in sample]
    return median_low([width for width in widths if width > 1] or [1])


def _stray_cell(record: GridLine, headings: list[str]) -> str:
    for position, cell in enumerate(record.cells):
        is_row_number = position == 0 and str(cell).isdigit()  # pandas and R write one, with no heading.
        if cell != "" and not is_row_number and not (position < len(headings) and headings[position]):
            return (
                f"Cell {position + 1}, {shown(cell)}, has no heading. "
                "Name its column, or put quotes round text that holds the separator."
            )
    return ""

"""Tells what kind of file this is. What it holds counts for more than its name, and a pipe has no name."""

import re
import sys
from pathlib import Path

from jitney_core.errors import InputError, shorten
from jitney_core.files import decode_text
from jitney_core.rows.delimited import find_header, table_rows
from jitney_core.rows.documents import json_rows
from jitney_core.rows.row import FENCE, Columns, Row

FILE_BYTES = 256 * 2**20

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
# Not any bracket: "[urgent] my parcel is late" is a plain line.
_JSON_START = re.compile(r"""\s*(\{\s*["'}]|\[\s*["'{\[\]])""")
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_rows(path: Path, columns: Columns) -> list[Row]:
    """Every row of a file, or of standard input if the path is `-`. InputError names the line of any fault."""
    piped = str(path) == "-"
    source = "Standard input" if piped else str(path)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            data = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    if len(data) > FILE_BYTES:
        raise InputError(f"{source} is over {FILE_BYTES >> 20} MiB, which is the limit. Split it.")
    if data.startswith(_WORKBOOK_MARKS):
        raise InputError(f"{source} is a workbook or an archive. Save its rows as CSV.")
    return parse_rows(decode_text(data, source), source, columns)


def parse_rows(text: str, source: str, columns: Columns) -> list[Row]:
    text = _unfenced(text)
    rows = _rows(text, source, columns) if text.strip() else []
    if not rows:
        raise InputError(f"{source} has no rows.")
    found = dict.fromkeys(name for row in rows for name in row.cells)
    if columns.needed and found.keys().isdisjoint(columns.needed):
        raise InputError(
            f"{source} has values for {shorten(', '.join(found), 300) or 'no column'}, "
            f"and needs a column called {' or '.join(columns.needed)}."
        )
    return rows


def _rows(text: str, source: str, columns: Columns) -> list[Row]:
    suffix = Path(source).suffix.lower()
    if suffix in _JSON_SUFFIXES or _JSON_START.match(text):
        return json_rows(text, source, columns)
    named_as_table = suffix in _TABLE_SUFFIXES
    if header := find_header(text, columns, named_as_table=named_as_table):
        return table_rows(text, source, header, columns)
    if named_as_table:
        raise InputError(
            f"{source}, line 1: There is no header. Add a line that names the columns, such as {columns.plain}."
        )
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return [Row(source, number, {columns.plain: line}) for number, line in lines if line and not FENCE.fullmatch(line)]


def _unfenced(text: str) -> str:
    """What is inside a Markdown block that is the whole file, with every line keeping its number."""
    opening = FENCE.match(text, len(text) - len(text.lstrip()))
    if not opening:
        return text
    inside, _, closing = text[opening.end() :].rstrip().rpartition("\n")
    return text[: opening.start()] + inside if FENCE.fullmatch(closing.strip()) else text

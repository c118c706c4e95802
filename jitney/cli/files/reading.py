"""Tells what kind of file this is. Content decides before the suffix does, and a pipe has no suffix."""

import re
from pathlib import Path

from jitney.cli.files.delimited import read_delimited
from jitney.cli.files.json_rows import read_json
from jitney.cli.files.opening import XLS_MARK, ZIP_MARK, as_text, name_of, read_bytes, suffix_of
from jitney.cli.files.rows import Columns, FileTable, Row, fault_at
from jitney.cli.files.tables import FENCE
from jitney.cli.options import Hints
from jitney_core.errors import InputError, shorten

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

# Not any bracket: "[urgent] my parcel is late" is a plain line.
_JSON_START = re.compile(r"""\s*(\{\s*["'}]|\[\s*["'{\[\]])""")
_MARKUP_START = re.compile(r"\s*<(?:!doctype|html|table|\?xml)", re.IGNORECASE)


def read_tables(path: Path, columns: Columns, hints: Hints) -> list[FileTable]:
    """One table, or one for each sheet of a workbook. The path `-` is standard input."""
    data, source = read_bytes(path), name_of(path)
    if data.startswith((ZIP_MARK, XLS_MARK)):
        from jitney.cli.files.workbooks import read_workbook

        tables = read_workbook(data, source, columns, hints.sheet)
    else:
        tables = [parse_table(as_text(data, source, hints.encoding), source, columns)]
    if not any(table.rows for table in tables):
        raise InputError(f"{source} has no rows of data.")
    for table in tables:
        if columns.needed and table.headings and not any(map(columns.needs, table.headings)):
            raise InputError(
                f"{table.source} has values for {shorten(', '.join(table.headings), 300)}, "
                f"and needs a column called {' or '.join(columns.needed)}."
            )
    return tables


def read_table(path: Path, columns: Columns, hints: Hints) -> FileTable:
    first, *others = read_tables(path, columns, hints)
    if others:
        sheets = ", ".join(table.source.removeprefix(f"{name_of(path)}, sheet ") for table in (first, *others))
        raise InputError(f"{name_of(path)} has rows in the sheets {sheets}. Choose one with --sheet.")
    return first


def parse_table(text: str, source: str, columns: Columns) -> FileTable:
    text, suffix = _unfenced(text), suffix_of(source)
    if not text.strip():
        return FileTable(source, [])
    if suffix in JSON_SUFFIXES or _JSON_START.match(text):
        return read_json(text, source, columns)
    named_as_table = suffix in TABLE_SUFFIXES + WORKBOOK_SUFFIXES
    if named_as_table and _MARKUP_START.match(text):
        raise InputError(f"{source} is a web page or XML inside. Open it in a spreadsheet, and save it as .xlsx.")
    if table := read_delimited(text, source, columns, named_as_table=named_as_table):
        return table
    if named_as_table:
        example = next(iter(columns.needed), "text")
        raise fault_at(source, 1, f"There is no header. Add a line that names the columns, such as {example}.")
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return FileTable(
        source, [Row(number, {"text": line}) for number, line in lines if line and not FENCE.fullmatch(line)]
    )


def _unfenced(text: str) -> str:
    """What is inside a Markdown block that is the whole file, with every line keeping its number."""
    opening = FENCE.match(text, len(text) - len(text.lstrip()))
    if not opening:
        return text
    inside, _, closing = text[opening.end() :].rstrip().rpartition("\n")
    return text[: opening.start()] + inside if FENCE.fullmatch(closing.strip()) else text

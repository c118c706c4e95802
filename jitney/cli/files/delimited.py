"""Tables in CSV and its relatives. The separator is the one under which the header names the most known columns."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jitney.cli.files.rows import Columns, FileTable, fault_at
from jitney.cli.files.tables import SAMPLE_LINES, TITLE_LINES, GridLine, known_header, likely_header, table_of
from jitney_core import limits

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # Text never holds one, so a file of one column keeps its commas.
_SAMPLE_CHARACTERS = 2_000
_EXCEL_SEPARATOR = re.compile(r'"?sep=([^"\n])"?(?=\n)', re.IGNORECASE)
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # How exports keep a spreadsheet from eating leading zeros.


def read_delimited(text: str, source: str, columns: Columns, *, named_as_table: bool) -> FileTable | None:
    """None if the text has no header."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.VALUE_BYTES))
    declared = _EXCEL_SEPARATOR.match(text)
    text = text[declared.end() :] if declared else text
    lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    found = [
        (header, separator)
        for separator in (declared[1] if declared else _NO_SEPARATOR + _SEPARATORS)
        if (header := known_header(_sample(lines, separator), columns))
        and (separator == _NO_SEPARATOR or separator in lines[header.line - 1] or declared)
    ]
    if found:
        header, separator = max(found, key=lambda it: (sum(map(columns.knows, it[0].filled)), -it[0].line))
    else:
        separator = declared[1] if declared else _sniffed(lines)
        if not (header := likely_header(_sample(lines, separator))):
            return None
    if not (named_as_table or _is_not_prose(header, separator, lines, columns)):
        return None
    header, *records = _records(text, source, header.line, separator)
    return table_of(source, header, records, columns)


def _sniffed(lines: list[str]) -> str:
    """A title confuses the sniffer, so it is shown one line less each time that it gives up."""
    lines = [line for line in lines if line.strip()]
    for start in range(min(len(lines) - 1, TITLE_LINES)):
        with suppress(csv.Error):
            return csv.Sniffer().sniff("\n".join(lines[start:])[:_SAMPLE_CHARACTERS], _SEPARATORS).delimiter
    return _NO_SEPARATOR


def _sample(lines: list[str], separator: str) -> list[GridLine]:
    """Line by line, so that a stray quote in a title cannot swallow the header."""
    split = (
        next(csv.reader([line[: limits.RECORD_BYTES]], delimiter=separator, skipinitialspace=True)) for line in lines
    )
    return [GridLine(number, [cell.strip() for cell in cells]) for number, cells in enumerate(split, start=1)]


def _is_not_prose(header: GridLine, separator: str, lines: list[str], columns: Columns) -> bool:
    """With no file name to go by, a line such as "Hello, user" must not be taken for a header."""
    known = [cell for cell in header.filled if columns.knows(cell)]
    if len(known) > 1:
        return True
    above = lines[: header.line - 1]
    if len(header.filled) == 1:
        return _is_title(above) and any(columns.needs(cell) or cell.lower() == "text" for cell in known)
    if not _is_title(above) and any(line.rstrip().endswith(tuple(".?!。？！")) for line in above):
        return False
    if _is_title(above) and any(map(columns.needs, known)):
        return True
    below = csv.reader(lines[header.line :], delimiter=separator, skipinitialspace=True)
    is_even = {len(cells) for cells in islice(filter(any, below), TITLE_LINES)} == {len(header.cells)}
    is_sentence = re.search("[,;] ", lines[header.line - 1]) or any(len(cell.split()) > 4 for cell in header.filled)
    return is_even and not is_sentence


def _is_title(lines: list[str]) -> bool:
    """Comments, or one block with a gap below it. Other lines are tasks."""
    kept = [line.strip(' \t",;') for line in lines if not line.startswith(("#", "```", "~~~"))]
    title = "\n".join(kept).strip()
    return not title or (not kept[-1] and "\n\n" not in title)


def _records(text: str, source: str, first_line: int, separator: str) -> Iterator[GridLine]:
    body = islice(io.StringIO(text), first_line - 1, None)
    # Strict, because otherwise one stray quote swallows every row after it.
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield GridLine(line, [_clean(cell) for cell in cells])
            line = first_line + reader.line_num
    except csv.Error as error:
        problem = 'A quote is not closed where its cell ends. Inside a quoted cell, write " as "".'
        raise fault_at(source, line, f"A cell is too long: {error}." if "limit" in str(error) else problem) from None


def _clean(cell: str) -> str:
    cell = cell.strip()
    kept_as_text = _EXCEL_TEXT.fullmatch(cell)
    return kept_as_text[1] if kept_as_text else cell

"""Rows written out: CSV or TSV for a spreadsheet, JSON Lines or JSON for a program."""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitney_core.errors import InputError
from jitney_core.values import Json
from jitney_core.values.files import writing_to

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def check_writable(path: Path, *, read_from: Path | None = None) -> None:
    """Raise InputError now, rather than after the work whose results the file is to hold."""
    if path.suffix.lower() not in (*_SEPARATORS, ".jsonl", ".ndjson", ".json"):
        raise InputError(f"Cannot tell the format of {path} from its name. End it in .jsonl, .json, .csv or .tsv.")
    if read_from and read_from.resolve() == path.resolve():
        raise InputError(f"The results would overwrite {path}, which holds the tasks. Name another file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: it is a folder, or is read-only.")


def write_rows(path: Path, rows: Sequence[Mapping[str, Json]]) -> None:
    """The file's name picks the format."""
    suffix = path.suffix.lower()
    if suffix in _SEPARATORS:
        text = _table(rows, _SEPARATORS[suffix])
    elif suffix == ".json":
        text = json.dumps(rows, ensure_ascii=False, indent=2) + "\n"
    else:
        text = "".join(json.dumps(row) + "\n" for row in rows)
    with writing_to(path):
        path.write_bytes(text.encode(errors="replace"))


def _table(rows: Sequence[Mapping[str, Json]], separator: str) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    buffer = io.StringIO()
    # All quoted, so that a spreadsheet which splits on another separator finds no formula in mid-cell.
    writer = csv.writer(buffer, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    text = buffer.getvalue()
    return text if text.isascii() else "\ufeff" + text  # Without the mark, Excel misreads UTF-8.


def _cell(value: Json) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    return "'" + value if is_formula else value

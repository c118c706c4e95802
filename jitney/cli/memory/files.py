"""Documents and files of records, read as memories. A fault is found before anything is stored."""

import hashlib
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import cast

import msgspec

from jitney.cli.files.cells import Column, columns_of, mapping_of, reading_cell, text_of
from jitney.cli.files.opening import suffix_of
from jitney.cli.files.reading import JSON_SUFFIXES, TABLE_SUFFIXES, WORKBOOK_SUFFIXES, read_table, read_tables
from jitney.cli.files.rows import BadRows, Columns, FileTable, Row, blaming, default_name, key_of, two_columns
from jitney.cli.memory.chunks import chunks_of
from jitney.cli.memory.documents import DOCUMENT_SUFFIXES, read_document
from jitney.cli.options import Hints
from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.services.memory import Kind, Remember
from jitney_core.services.memory_facade import in_utc
from jitney_core.values import Json

_RECORDS = JSON_SUFFIXES + TABLE_SUFFIXES + WORKBOOK_SUFFIXES
_FIELDS = {name: name for name in ("text", "tenant", "scope", "key", "source", "at", "kind", "confidence", "metadata")}
_FIELDS |= {"content": "text", "speaker": "source", "timestamp": "at"}
_SECONDS = re.compile(r"\d{9,10}(?:\.\d+)?")
# Not 007, +4930123, 10.0.0.1 or a card's sixteen digits, which are codes.
_QUANTITY = re.compile(r"-?(?!0\d|.*\..*\.|\d{16})\d+(?:[.,]\d+)*(?:(?:\s\d{3})+[.,]\d+|E[+-]0\d)?")
_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class Defaults:
    """The command's flags. They fill in what a record leaves out."""

    tenant: str | None
    scope: str
    kind: Kind | None
    hints: Hints = field(default_factory=Hints)


@dataclass
class Found:
    memories: list[Remember] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """A sentence for each file in a folder that was not read."""


def read_paths(paths: Sequence[Path], defaults: Defaults) -> Found:
    """A document in a folder that cannot be read, such as a scan, does not hold up the others."""
    found = Found()
    for path in paths:
        before = len(found.memories)
        for file in _files_in(path, found.passed_over) if path.is_dir() else [path]:
            try:
                found.memories += read_memories(file, defaults)
            except InputError as error:
                if file == path or not is_document(file):
                    raise
                found.passed_over.append(str(error))
            else:
                found.documents += [file] if is_document(file) else []
        if len(found.memories) == before:
            raise InputError("\n".join([f"{path} holds no document or table that can be read.", *found.passed_over]))
    return found


def _files_in(folder: Path, passed_over: list[str]) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    for path in entries:
        if path.name.startswith((".", "~$")):  # Office keeps a lock file beside each document that is open.
            passed_over.append(f"{path} is hidden.")
        elif path.is_dir() and path.is_symlink():
            passed_over.append(f"{path} is a link to another folder.")
        elif path.is_dir():
            yield from _files_in(path, passed_over)
        elif path.is_file() and suffix_of(path) in DOCUMENT_SUFFIXES + _RECORDS:
            yield path
        else:
            passed_over.append(f"{path} is not a kind of file that can be read.")


def is_document(path: Path) -> bool:
    return str(path) != "-" and suffix_of(path) not in _RECORDS


def key_prefix(document: Path) -> str:
    """Every passage of one file has it, so that adding the file again replaces them."""
    return f"file:{_digest(str(document.resolve()))}:"


def read_memories(path: Path, defaults: Defaults) -> list[Remember]:
    if is_document(path):
        return _passages(path, defaults)
    if str(path) == "-" and sys.stdin.isatty():
        raise InputError("Nothing is piped in. Name a file, or pipe records to the command.")
    tables, source = read_tables(path, Columns(_FIELDS), defaults.hints), "" if str(path) == "-" else path.name
    return [memory for table in tables for memory in _records(table, source, defaults)]


def read_export(path: Path, tenant: str | None) -> list[Remember]:
    table, memories = read_table(path, Columns((), needed=["text"]), Hints()), []
    for row in table.rows:
        with blaming(table.source, row.line):
            if row.fault:
                raise InputError(row.fault)
            try:
                memory = msgspec.convert(row.cells | ({} if tenant is None else {"tenant": tenant}), Remember)
            except msgspec.ValidationError as error:
                raise InputError(f"{error}. For a file that is not an export, use `jitney memory add`.") from None
            memory.at = in_utc(memory.at)
            memories.append(memory)
    return memories


def _passages(path: Path, defaults: Defaults) -> list[Remember]:
    memories, seen, prefix = [], Counter[str](), key_prefix(path)
    for section, text in chunks_of(read_document(path, defaults.hints.encoding)):
        seen[section] += 1
        key, metadata = f"{prefix}{_digest(section)}:{seen[section]}", {"section": section} if section else {}
        kind = defaults.kind or "document"
        memories.append(Remember(text, defaults.tenant, defaults.scope, key, path.name, None, metadata, kind))
    if not memories:
        raise InputError(f"{path} has no text." + " A scan needs OCR first." * (suffix_of(path) == ".pdf"))
    return memories


def _records(table: FileTable, source: str, defaults: Defaults) -> list[Remember]:
    bad_rows, memories = BadRows(table), []
    column = columns_of(table, bad_rows.others, defaults.hints)
    has_text = any(_FIELDS.get(key_of(heading)) == "text" for heading in table.headings)
    others = [heading for heading in table.headings if key_of(heading) not in _FIELDS]
    typed = {heading: {} if table.is_json else _typed(column(heading)) for heading in others}
    for row in bad_rows.others:
        with bad_rows.checking(row):
            given = dict(_fields(row, column))
            cells = {heading: cell for heading, cell in row.cells.items() if heading in typed}
            metadata = {default_name(it): typed[it].get(x, x) if isinstance(x, str) else x for it, x in cells.items()}
            # A table with no text column, such as questions and answers, is remembered row by row.
            lines = (f"{default_name(heading)}: {_written(cell)}" for heading, cell in cells.items())
            memory = Remember(
                text=given.get("text", "") if has_text else "\n".join(lines),
                tenant=given.get("tenant", defaults.tenant),
                scope=given.get("scope", defaults.scope),
                key=given.get("key"),
                source=given.get("source", source),
                at=given.get("at"),
                metadata=metadata | given.get("metadata", {}),
                kind=cast(Kind, given.get("kind", "").lower()) or defaults.kind,
                confidence=given.get("confidence"),
            )
            memories.append(memory)
    bad_rows.settle(skip=defaults.hints.skip_bad)
    return memories


def _fields(row: Row, column: Callable[[str], Column]) -> Iterator[tuple[str, Json]]:
    headings: dict[str, str] = {}
    for heading, cell in row.cells.items():
        if (name := _FIELDS.get(key_of(heading))) and cell not in (None, ""):
            if headings.setdefault(name, heading) != heading:
                raise two_columns(headings[name], heading)
            with reading_cell(heading, cell):
                value = _field(name, cell, column(heading))
            yield name, value


def _field(name: str, cell: Json, column: Column) -> str | float | datetime | dict[str, Json] | None:
    if name == "at":
        return in_utc(float(cell) if _SECONDS.fullmatch(str(cell)) else column.moment(cell) or cell)
    if name == "confidence":
        if (number := column.number(cell)) is None:
            raise InputError("Give a number from 0 to 1.")
        return float(number)
    return mapping_of(cell) if name == "metadata" else text_of(cell)


def _typed(column: Column) -> dict[str, Json]:
    """The value of each text, if the whole column is of numbers or of booleans. Filters compare values."""
    texts = {cell for _, cell in column.cells if isinstance(cell, str)}
    if all(text.lower() in _TRUTHS for text in texts):
        return {text: _TRUTHS[text.lower()] for text in texts}
    if not (all(map(_QUANTITY.fullmatch, texts)) and column.is_numeric):
        return {}
    try:
        numbers = {text: column.number(text) or 0 for text in texts}
    except InputError:
        return {}  # The column has two readings, and as text it loses neither.
    return {text: int(number) if number == int(number) else float(number) for text, number in numbers.items()}


def _written(cell: Json) -> str:
    return cell if isinstance(cell, str) else values.encode(cell).decode()


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()

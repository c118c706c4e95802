"""Documents and files of records, read as memories. A fault is found before anything is stored."""

import hashlib
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import cast

import msgspec

from jitney.cli.memory.chunks import chunks_of
from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.files import read_text
from jitney_core.rows import Columns, Row, blaming, read_rows
from jitney_core.rows.reading import FILE_BYTES
from jitney_core.services.memory import Kind, Remember
from jitney_core.services.memory_facade import in_utc
from jitney_core.spellings import written_moment
from jitney_core.values import Json

_DOCUMENTS = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst")
_RECORDS = (".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls")
_NOT_TEXT = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".html", ".htm")
_FIELDS = ("text", "tenant", "scope", "key", "source", "at", "kind", "confidence", "metadata")
_COLUMNS = Columns(_FIELDS, aliases={"content": "text", "speaker": "source", "timestamp": "at"})
_SECONDS = re.compile(r"\d{9,10}(?:\.\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_EXPORTED = Columns((), needed=("text",))


@dataclass(frozen=True)
class Defaults:
    """The command's flags. They fill in what a record leaves out."""

    tenant: str | None
    scope: str
    kind: Kind | None


def files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        visible = (it for it in path.rglob("*") if not any(part[0] == "." for part in it.relative_to(path).parts))
        if not (found := sorted(it for it in visible if it.is_file() and it.suffix.lower() in _DOCUMENTS + _RECORDS)):
            raise InputError(f"{path} holds no Markdown, text, CSV or JSON files.")
        yield from found


def is_document(path: Path) -> bool:
    return str(path) != "-" and path.suffix.lower() not in _RECORDS


def key_prefix(document: Path) -> str:
    """Every passage of one file has it, so that adding the file again replaces them."""
    return f"file:{_digest(str(document.resolve()))}:"


def read_memories(path: Path, defaults: Defaults) -> list[Remember]:
    if is_document(path):
        return _passages(path, defaults)
    if str(path) == "-" and sys.stdin.isatty():
        raise InputError("Nothing is piped in. Name a file, or pipe records to the command.")
    rows = read_rows(path, _COLUMNS)
    has_text = any("text" in row.cells for row in rows)
    return [_record(row, has_text, "" if str(path) == "-" else path.name, defaults) for row in rows]


def read_export(path: Path, tenant: str | None) -> list[Remember]:
    memories = []
    for row in read_rows(path, _EXPORTED):
        with blaming(row.source, row.line):
            try:
                memory = msgspec.convert(row.cells | ({} if tenant is None else {"tenant": tenant}), Remember)
            except msgspec.ValidationError as error:
                raise InputError(f"{error}. For a file that is not an export, use `jitney memory add`.") from None
            memory.at = in_utc(memory.at)
            memories.append(memory)
    return memories


def _passages(path: Path, defaults: Defaults) -> list[Remember]:
    if path.is_file() and path.stat().st_size > FILE_BYTES:
        raise InputError(f"{path} is over {FILE_BYTES >> 20} MiB, which is the limit. Split it.")
    if path.suffix.lower() in _NOT_TEXT:
        raise InputError(f"{path} cannot be read as it is. Save it as Markdown or text.")
    memories, seen, prefix = [], Counter[str](), key_prefix(path)
    for section, text in chunks_of(read_text(path)):
        seen[section] += 1
        key, metadata = f"{prefix}{_digest(section)}:{seen[section]}", {"section": section} if section else {}
        kind = defaults.kind or "document"
        memories.append(Remember(text, defaults.tenant, defaults.scope, key, path.name, None, metadata, kind))
    if not memories:
        raise InputError(f"{path} has no text.")
    return memories


def _record(row: Row, has_text: bool, source: str, defaults: Defaults) -> Remember:
    with blaming(row.source, row.line):
        others = row.others(_COLUMNS)
        # A table with no text column, such as questions and answers, is remembered row by row.
        cells = (f"{name}: {it if isinstance(it, str) else values.encode(it).decode()}" for name, it in others.items())
        return Remember(
            text=(row.text("text") or "") if has_text else "\n".join(cells),
            tenant=row.text("tenant") or defaults.tenant,
            scope=row.text("scope") or defaults.scope,
            key=row.text("key"),
            source=row.text("source") or source,
            at=_moment(row.cells.get("at")),
            metadata=others | (row.mapping("metadata") or {}),
            kind=cast(Kind, (row.text("kind") or "").lower()) or defaults.kind,
            confidence=row.number("confidence"),
        )


def _moment(cell: Json) -> datetime | None:
    """Also a date as a spreadsheet writes it, if it has only one reading."""
    if isinstance(cell, str) and _SECONDS.fullmatch(cell):
        return in_utc(float(cell))
    if isinstance(cell, str) and not _ISO.match(cell):
        return in_utc(written_moment(cell) or cell)
    return in_utc(cell)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()

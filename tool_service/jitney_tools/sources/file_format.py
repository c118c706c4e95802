"""One YAML or JSON file of tools.

An entry with `http` or `sql` is a new tool, one with `openapi` or `wsdl` is a tool for each operation of that
description, and any other adds to a contract.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from jitney_core.errors import DefinitionError
from jitney_core.plans.documents import Document, DocumentError, read_documents
from jitney_core.plans.parsing import Malformed, check_keys, located, parse_name, show
from jitney_core.plans.playbook_files import parse_parameters
from jitney_core.plans.templates import Key
from jitney_core.values import Json, Schema, schemas
from jitney_core.values.files import read_text
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.options import ToolOptions, amend
from jitney_tools.contracts.tool import Addition, LeftOut, Tool
from jitney_tools.sources.databases import Databases
from jitney_tools.sources.described import entry as descriptions
from jitney_tools.sources.described.documents import NotFetched
from jitney_tools.sources.endpoints import HttpEndpoint
from jitney_tools.sources.http import HttpTool
from jitney_tools.sources.sql import SqlStatement, SqlTool

_KEYS = (*ToolOptions.__annotations__, "parameters", "input", "output", "http", "sql")
_OF_ONE_TOOL = ("name", "description", "fields", "examples", "undo", "fallback")
_SHARED_OPTIONS = [option for option in ToolOptions.__annotations__ if option not in _OF_ONE_TOOL]


@dataclasses.dataclass
class ToolFile:
    """What has been read of one file."""

    offer: list[Tool | Addition | LeftOut] = dataclasses.field(default_factory=list)
    descriptions: set[Path] = dataclasses.field(default_factory=set)
    """The local files that its entries name, or that those import."""
    unfetched: list[str] = dataclasses.field(default_factory=list)
    """A sentence for each entry whose description is on a server that did not answer."""


@dataclasses.dataclass
class _Entry:
    file: str
    document: Document
    place: tuple[Key, ...]
    data: Json

    def origin(self, *place: Key) -> str:
        return f"{self.file}, line {self.document.line_of(self.place + place)}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            with located():
                yield
        except Malformed as error:
            raise DefinitionError(f"{self.origin(*error.place)}: {error}") from None

    def amend(self, contract: Contract) -> Contract:
        """With the entry's options and its `output`."""
        if "output" in self.data:
            with located("output", prefix=f"Tool {contract.name!r}: output: "):
                contract = dataclasses.replace(contract, output=_schema(self.data["output"]))
        return amend(contract, {key: value for key, value in self.data.items() if key in ToolOptions.__annotations__})

    def add_to(self, contract: Contract) -> Contract:
        with self.blamed():
            return self.amend(contract)


@dataclasses.dataclass
class ToolFileReader:
    client: httpx2.AsyncClient
    databases: Databases

    def read(self, path: Path, file: str, into: ToolFile) -> None:
        """A file holds one entry, a list of them, or several YAML documents. Errors name the file and the line."""
        try:
            documents = read_documents(read_text(path))
        except DocumentError as error:
            raise DefinitionError(f"{file}, line {error.line}: {error}") from None
        if all(document.data is None for document in documents):
            raise DefinitionError(f"{file}, line 1: It is empty. To declare no tools, write [].")
        declared: dict[str, Tool | Addition] = {}
        for entry in (entry for document in documents for entry in _entries(file, document)):
            with entry.blamed():
                if kind := next((key for key in descriptions.KEYS if key in _keys_of(entry.data)), None):
                    self._describe(kind, entry, path.parent, into)
                    continue
                check_keys(entry.data, (*_KEYS, *descriptions.KEYS), "A tool")
                with located("name", prefix="A tool needs a 'name'. "):
                    name = parse_name(entry.data.get("name"))
                if name in declared:
                    raise Malformed(f"Tool {name!r} is declared twice.", ("name",))
                declared[name] = self._declare(name, entry)
        into.offer += declared.values()

    def _describe(self, kind: str, entry: _Entry, folder: Path, into: ToolFile) -> None:
        if "paths" in entry.data or "info" in entry.data:
            raise Malformed("This is a description. Name it in an entry of a tools file: {openapi: PATH}.", (kind,))
        check_keys(entry.data, (*descriptions.KEYS[kind], *_SHARED_OPTIONS), f"An entry with {kind!r}")
        try:
            tools = descriptions.described_tools(kind, entry.data, folder, self.client, into.descriptions)
        except NotFetched as error:
            into.unfetched.append(f"{entry.origin(kind)}: {error}")
            return
        for tool in tools:
            if isinstance(tool, HttpTool):
                tool.contract = entry.amend(tool.contract)
        into.offer += tools

    def _declare(self, name: str, entry: _Entry) -> Tool | Addition:
        data, prefix = entry.data, f"Tool {name!r}: "
        for one, other in (("http", "sql"), ("parameters", "input")):
            if one in data and other in data:
                raise Malformed(f"{prefix}Give {one!r} or {other!r}, not both.", (other,))
        if "http" not in data and "sql" not in data:
            if key := next((key for key in ("parameters", "input") if key in data), None):
                advice = "A new tool needs 'http' or 'sql'. To explain another tool's arguments, use 'fields'."
                raise Malformed(f"{prefix}It has {key!r} and nothing to run. {advice}", (key,))
            return Addition(name, entry.add_to, entry.origin("name"))

        with located("input" if "input" in data else "parameters", prefix=prefix):
            input = _schema(data["input"]) if "input" in data else parse_parameters(data.get("parameters") or {})
            schemas.faults(input, {})  # Which compiles it.
        if "http" in data:
            with located("http", prefix=prefix):
                endpoint = HttpEndpoint(data["http"], input)
            return HttpTool(
                entry.amend(Contract(name=name, input=input, effect=endpoint.effect)), endpoint, self.client
            )
        with located("sql", prefix=prefix):
            statement = SqlStatement(data["sql"], input, self.databases)
        return SqlTool(entry.amend(Contract(name=name, input=input, effect=statement.effect)), statement)


def _keys_of(data: Json) -> list[str]:
    return list(data) if isinstance(data, dict) else []


def _entries(file: str, document: Document) -> list[_Entry]:
    place: tuple[Key, ...] = ()
    data = document.data
    if isinstance(data, dict) and list(data) == ["tools"]:
        place, data = ("tools",), data["tools"]
    if isinstance(data, list):
        return [_Entry(file, document, (*place, position), entry) for position, entry in enumerate(data)]
    return [] if data is None else [_Entry(file, document, place, data)]


def _schema(data: Json) -> Schema:
    if not isinstance(data, dict):
        raise DefinitionError(f"Give a JSON Schema, such as {{type: object}}, not {show(data)}.")
    schemas.faults(data, None)
    return data

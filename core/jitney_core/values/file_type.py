"""`File`, and the reference that stands for it in JSON.

A reference is made from the content alone, so a step that runs again gives the same one, and its calls are recognised.
It grants nothing: it is always looked up among the files of the tenant and user that present it.
"""

import dataclasses
import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import msgspec
import pydantic
from pydantic_core import SchemaSerializer, core_schema

from jitney_core import limits
from jitney_core.errors import InputError, shorten
from jitney_core.values.file_names import checked_media_type, media_type_of, plain_name

MARK = "jitney_file"
"""The key of a reference that holds the file's id."""

_ID = re.compile(r"[0-9a-f]{32}-(0|[1-9][0-9]{0,9})")
"""A digest of the content, and its size."""
_SCHEMA = {
    "type": "object",
    "description": "A file. Pass on its reference exactly as it was given.",
    "properties": {
        MARK: {"type": "string"},
        "name": {"type": "string"},
        "media_type": {"type": "string"},
        "size": {"type": "integer"},
    },
    "required": [MARK, "name", "media_type"],
}

_outgoing: ContextVar[dict[str, "File"] | None] = ContextVar("outgoing_files", default=None)


class File:
    """A name, a media type and bytes. It is stored once, and only a small reference to it travels.

    `File("photo.jpg")` reads that path. `File("report.csv", data)` takes the bytes. Without a `media_type`, it is told
    from the content and the name.
    """

    __pydantic_serializer__: ClassVar[SchemaSerializer]

    def __init__(self, name: str | os.PathLike[str], data: bytes | None = None, *, media_type: str = "") -> None:
        if not isinstance(name, str | os.PathLike) or not isinstance(data, bytes | bytearray | memoryview | None):
            raise InputError("A File takes a path, or a name and bytes, as in File('notes.txt', text.encode()).")
        path = os.fspath(name)
        self._name = plain_name(path)
        self._data: bytes | None = _read(path) if data is None else bytes(data)
        check_size(self._name, len(self._data))
        self._id = id_of(self._data)
        self._media_type = checked_media_type(media_type) if media_type else media_type_of(self._name, self._data)
        self._is_stored = False
        self._absence = ""

    @classmethod
    def from_reference(cls, reference: Any) -> "File":
        """It has no bytes until `fill` is called."""
        match reference:
            case {"jitney_file": str(id), "name": str(name), "media_type": str(media_type)} if (
                reference.keys() <= _SCHEMA["properties"].keys()  # type: ignore[attr-defined]
                and reference.get("size", size_of(id)) == size_of(id)
            ):
                file = cls.__new__(cls)
                file._id, file._name, file._media_type = id, plain_name(name), checked_media_type(media_type)
                file._data, file._is_stored = None, True
                file._absence = f"The bytes of {file._name!r} have not been fetched: this is only a reference to it."
                return file
        raise InputError("It is not a file. Give a jitney.File, or the reference that an upload returned")

    @property
    def name(self) -> str:
        """Never a path: folders and control characters have been taken out."""
        return self._name

    @property
    def media_type(self) -> str:
        return self._media_type

    @property
    def size(self) -> int:
        return size_of(self._id)

    @property
    def id(self) -> str:
        """The same for the same bytes."""
        return self._id

    @property
    def data(self) -> bytes:
        if self._data is None:
            raise InputError(self._absence)
        return self._data

    @property
    def has_data(self) -> bool:
        return self._data is not None

    def fill(self, data: bytes) -> None:
        self._data = data

    def explain_absence(self, reason: str) -> None:
        """What `data` will raise."""
        self._absence = reason

    def reference(self) -> dict[str, Any]:
        """Its form in JSON. Within `collecting`, the file is noted as one that must be stored."""
        if (outgoing := _outgoing.get()) is not None and (self.has_data or self._id not in outgoing):
            outgoing[self._id] = self
        return {MARK: self._id, "name": self._name, "media_type": self._media_type, "size": self.size}

    def check_can_travel(self) -> None:
        """Where nothing would store its bytes, its reference would lead nowhere."""
        if not self._is_stored and _outgoing.get() is None:
            raise InputError(
                f"The file {self._name!r} cannot be sent here. A file can be attached to a task, or be a parameter, "
                "an argument or a result. Elsewhere, send what client.files.upload returns."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<File {self._name!r}, {self._media_type}, {self.size:,} bytes>"

    def _identity(self) -> tuple[str, str, str]:
        return self._id, self._name, self._media_type

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, File) else cls.from_reference(value),
            serialization=core_schema.wrap_serializer_function_ser_schema(_serialize, when_used="json"),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> Any:
        return msgspec.json.decode(msgspec.json.encode(_SCHEMA))  # A copy, since pydantic changes what it is given.


def _serialize(value: object, serialize_as_usual: Any) -> Any:
    """In a union, pydantic also offers it the values of the other members."""
    return value.reference() if isinstance(value, File) else serialize_as_usual(value)


# For a file in a model's field that has no type.
File.__pydantic_serializer__ = SchemaSerializer(File.__get_pydantic_core_schema__())


@contextmanager
def collecting(outgoing: dict[str, File]) -> Iterator[None]:
    """Each file that is written as JSON in this block is put in `outgoing`, by id. The caller must store it."""
    token = _outgoing.set(outgoing)
    try:
        yield
    finally:
        _outgoing.reset(token)


def id_of(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()[:32]}-{len(data)}"


def size_of(id: str) -> int:
    if not (match := _ID.fullmatch(id)) or int(match[1]) > limits.FILE_BYTES:
        raise InputError(f"{shorten(id, 80)!r} is not the id of a file")
    return int(match[1])


def check_size(name: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(f"The file {name!r} is larger than {limits.FILE_BYTES >> 20} MiB, which is the limit.")


def may_hold_files(value: Any) -> bool:
    """A quick test of JSON, encoded or not, that spares most values a walk through all their parts."""
    return MARK.encode() in (value if isinstance(value, bytes) else msgspec.json.encode(value))


def with_files(value: Any) -> Any:
    """JSON with a `File` in the place of each reference. What only looks somewhat like one stays as it is."""
    if isinstance(value, list):
        return [with_files(item) for item in value]
    if not isinstance(value, dict):
        return value
    if MARK in value:
        try:
            return File.from_reference(value)
        except InputError:
            pass
    return {key: with_files(item) for key, item in value.items()}


def referenced_in(value: Any) -> list[File]:
    """The files that JSON refers to, each once."""
    return list(dict.fromkeys(files_in(with_files(value)))) if may_hold_files(value) else []


def files_in(value: object) -> Iterator[File]:
    """Every `File` in a value that was read from JSON as some type."""
    if isinstance(value, File):
        yield value
    elif not isinstance(value, str | int | float | None):
        for part in _parts(value):
            yield from files_in(part)


def _parts(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, pydantic.BaseModel):
        return list(vars(value).values())
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return []


def _read(path: str) -> bytes:
    """At most one byte past the limit, since a pipe does not tell its size."""
    try:
        with open(path, "rb") as source:
            check_size(plain_name(path), os.fstat(source.fileno()).st_size)
            return source.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"Cannot read {shorten(path, 200)!r}: {getattr(error, 'strerror', error)}.") from None

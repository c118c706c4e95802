"""Jitney's values as the parts of an A2A message or artifact, and back.

A data part is protobuf's `Value`, in which every number is a double. JSON with a larger number than a double holds
exactly therefore travels as a text part of type `application/json`, and such a number in a data part is refused.
"""

from collections.abc import Iterable
from itertools import groupby

from a2a.types import Part
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Value

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values import Json
from jitney_core.values.file_type import File, referenced_in

_JSON = "application/json"
_FIRST_INEXACT = 2**53
_DEEPEST = 25
"""Protobuf reads messages nested 100 deep, and each object of JSON takes three."""


def parts_of(value: Json, files: Iterable[File] = ()) -> list[Part]:
    """`files` have their bytes. The value keeps its references to them, unless it is nothing but one."""
    attached = [Part(raw=file.data, filename=file.name, media_type=file.media_type) for file in files]
    if isinstance(value, str):
        return [Part(text=value), *attached]
    if attached and (value is None or any(value == file.reference() for file in referenced_in(value)[:1])):
        return attached
    if not _fits_data(value):
        return [Part(text=values.encode(value).decode(), media_type=_JSON), *attached]
    return [Part(data=ParseDict(value, Value()), media_type=_JSON), *attached]


def contents_of(parts: Iterable[Part]) -> list[Json | File]:
    """Text that was streamed comes in many parts, so neighbouring ones are joined."""
    contents: list[Json | File] = []
    for (is_text, are_words), neighbours in groupby(parts, lambda part: (part.HasField("text"), is_words(part))):
        run = list(neighbours)
        if are_words:
            contents.append(text_of(run))
        else:
            contents += _json_in(run) if is_text else map(content_of, run)
    return contents


def content_of(part: Part) -> Json | File:
    """A URL is never fetched, since whoever wrote it would choose what this host connects to."""
    match part.WhichOneof("content"):
        case "text":
            return part.text if is_words(part) else values.decode(part.text)
        case "data":
            return _exact(MessageToDict(part.data))
        case "raw":
            return File(part.filename or "file", part.raw, media_type=part.media_type)
        case "url":
            return {"url": part.url, "name": part.filename, "media_type": part.media_type}
    raise InputError("A part is empty. Give it text, data or raw.")


def as_one(contents: list[Json | File]) -> Json:
    """The only content, or else a list. A file that the data refers to has its place there, and is not listed again."""
    placed = referenced_in([content for content in contents if not isinstance(content, File)])
    pairs = zip(contents, values.to_json(contents), strict=True)
    kept = [value for content, value in pairs if not (isinstance(content, File) and content in placed)]
    return kept[0] if len(kept) == 1 else kept or None


def is_words(part: Part) -> bool:
    return bool(part.HasField("text") and part.media_type.partition(";")[0].strip().lower() != _JSON)


def text_of(parts: Iterable[Part], separator: str = "") -> str:
    return separator.join(part.text for part in parts if is_words(part))


def _json_in(texts: list[Part]) -> list[Json]:
    """Each part is a whole value, or else they are the pieces of one."""
    try:
        return [values.decode(part.text) for part in texts]
    except InputError:
        return [values.decode("".join(part.text for part in texts))]


def _fits_data(value: Json, depth: int = 0) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth < _DEEPEST and all(_fits_data(item, depth + 1) for item in items)
    return not isinstance(value, int | float) or abs(value) < _FIRST_INEXACT


def _exact(value: Json) -> Json:
    """With each whole number as an `int`. Raises `InputError` for a number that a double may have rounded."""
    match value:
        case dict():
            return {key: _exact(item) for key, item in value.items()}
        case list():
            return [_exact(item) for item in value]
        case int() | float() if abs(value) >= _FIRST_INEXACT:
            advice = f"Send the JSON as a text part of type {_JSON}."
            raise InputError(f"A number of 2**53 or more may have been rounded in a data part. {advice}")
        case float() if value.is_integer():
            return int(value)
    return value

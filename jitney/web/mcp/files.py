"""Files in a call's arguments and in its result. No path or address that a caller names is ever opened."""

import base64
from urllib.parse import quote, unquote

from mcp.types import BlobResourceContents, ContentBlock, EmbeddedResource, ImageContent, ResourceLink
from mcp.types import TextResourceContents as TextContents

from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json, Schema
from jitney_core.values.file_names import VIEWABLE_TYPES
from jitney_core.values.file_type import MARK, File

_TEXT, _BASE64 = "jitney_text", "jitney_base64"
_TASKS = "jitney://tasks/"

SCHEMA: Schema = {
    "type": "object",
    "description": f"A file: its name, and one of {_TEXT}, {_BASE64} and {MARK}.",
    "properties": {
        "name": {"type": "string"},
        "media_type": {"type": "string"},
        _TEXT: {"type": "string", "description": "The content, if it is text."},
        _BASE64: {"type": "string", "description": "The content, in base64."},
        MARK: {"type": "string", "description": "For a file from an earlier result. Copy its whole reference."},
        "size": {"type": "integer"},
    },
    "required": ["name"],
}


def with_inline_files(schema: Json) -> Json:
    """The schema, changed so that it takes a file's content wherever it takes a reference."""
    match schema:
        case {"type": "object", "properties": dict(properties)} if MARK in properties:
            said = schema.get("description", "").removesuffix(File.__get_pydantic_json_schema__()["description"])
            return schema | SCHEMA | {"description": f"{said} {SCHEMA['description']}".strip()}
        case dict():
            return {key: with_inline_files(part) for key, part in schema.items()}
        case list():
            return [with_inline_files(part) for part in schema]
    return schema


def with_references(value: Json, sent: list[File]) -> Json:
    """The value, with a reference in the place of each file's content. Those files are added to `sent`."""
    match value:
        case dict() if _TEXT in value or _BASE64 in value:
            sent.append(_file_in(value))
            return sent[-1].reference()
        case dict():
            return {key: with_references(part, sent) for key, part in value.items()}
        case list():
            return [with_references(part, sent) for part in value]
    return value


def _file_in(given: dict[str, Json]) -> File:
    name, media_type = given.get("name"), given.get("media_type") or ""
    contents = [(key, given[key]) for key in given.keys() - {"name", "media_type", "size"} if given[key] is not None]
    match name, media_type, contents:
        case str(), str(), [(key, str(text))] if key == _TEXT:
            return File(name, text.encode(), media_type=media_type)
        case str(), str(), [(key, str(text))] if key == _BASE64:
            try:
                data = base64.b64decode("".join(text.split()), validate=True)
            except ValueError as error:
                raise InputError(f"The content of {shorten(name, 80)!r} is not base64: {error}.") from None
            return File(name, data, media_type=media_type)
    shown = shorten(values.encode(given).decode(), 120)
    raise InputError(f"The file {shown} cannot be used. Give its name, and its content in {_TEXT} or {_BASE64}.")


def uri_of(task_id: str, file: File) -> str:
    return f"{_TASKS}{quote(task_id, safe='')}/files/{file.id}"


def parse_uri(uri: str) -> tuple[str, str]:
    """The ids of the task and of the file."""
    task_id, found, file_id = uri.removeprefix(_TASKS).partition("/files/")
    if not (uri.startswith(_TASKS) and found):
        raise InputError(f"There is no resource {shorten(uri, 200)!r}. Give the uri of a link in a result.")
    return unquote(task_id), file_id


def block_of(task_id: str, file: File) -> ContentBlock:
    """The file itself if its bytes have been fetched, and otherwise a link."""
    uri = uri_of(task_id, file)
    if not file.has_data:
        return ResourceLink(uri=uri, name=file.name, mime_type=file.media_type, size=file.size)
    if file.media_type.startswith("image/"):
        return ImageContent(data=base64.b64encode(file.data).decode(), mime_type=file.media_type)
    return EmbeddedResource(resource=contents_of(uri, file))


def suits_a_model(file: File) -> bool:
    """Whether the file goes into the result itself, and so into a prompt."""
    if file.media_type.startswith("image/"):
        return file.media_type in VIEWABLE_TYPES and file.size <= 1024 * 1024
    return file.media_type.startswith("text/") and file.size <= 64 * 1024


def contents_of(uri: str, file: File) -> TextContents | BlobResourceContents:
    """Only UTF-8 goes as text, since anything else would not give back the same bytes."""
    if file.media_type.startswith("text/") and (text := file.data.decode(errors="replace")).encode() == file.data:
        return TextContents(uri=uri, mime_type=file.media_type, text=text)
    return BlobResourceContents(uri=uri, mime_type=file.media_type, blob=base64.b64encode(file.data).decode())

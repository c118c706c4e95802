"""A file's name and media type. Both come from whoever sent the file, so neither is trusted."""

import mimetypes
import re
from pathlib import PurePosixPath

from jitney_core import limits
from jitney_core.errors import InputError, shorten

UNKNOWN_TYPE = "application/octet-stream"

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
VIEWABLE_TYPES = frozenset(_SIGNATURES)
"""What the providers' models can be shown."""

_MEDIA_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]{0,126}/[a-z0-9][\w!#$&^.+-]{0,126}", re.ASCII)
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, and those that reverse the text so that `gpj.exe` reads as `exe.jpg`."""
_DRIVE = re.compile(r"^([A-Za-z]):")
_LONGEST_SUFFIX = 16


def plain_name(name: str) -> str:
    """The last part of a path, in a form that cannot leave a folder or end a header. It fits a file system's limit."""
    name = _DRIVE.sub(r"\1_", _INVISIBLE.sub("_", re.split(r"[/\\]", name)[-1]).strip())
    if len(name.encode()) > limits.NAME_CHARACTERS:
        suffix = PurePosixPath(name).suffix[:_LONGEST_SUFFIX]
        start = name.encode()[: limits.NAME_CHARACTERS - len(suffix.encode())]
        name = (start.decode(errors="ignore") + suffix).strip()
    return name if name.strip(".") else "file"


def media_type_of(name: str, data: bytes) -> str:
    """The content counts first, since a provider refuses a PNG that is called `photo.jpg`."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    guessed, compression = mimetypes.guess_type(f"file{PurePosixPath(name).suffix}")
    return guessed if guessed and not compression and guessed not in VIEWABLE_TYPES else UNKNOWN_TYPE


def checked_media_type(text: str) -> str:
    """Without parameters such as a charset."""
    media_type = str(text).partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise InputError(f"The media type is {shorten(repr(text), 80)}. Write it like image/png.")
    return media_type

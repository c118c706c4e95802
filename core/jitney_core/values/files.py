"""Text files as people save them. Every file that Jitney reads as text is decoded here."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jitney_core.errors import InputError, shorten

_LINE_END = re.compile(r"\r+\n|\r")
_DOS_END_OF_FILE = "\x1a"


class Decoded(NamedTuple):
    text: str
    """With `\\n` for every line end."""
    encoding: str


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return decode(data, str(path)).text


def decode(data: bytes, name: str, encoding: str | None = None) -> Decoded:
    """`name` is what an error calls the data. `encoding` overrules the one that would be detected."""
    import chardet

    if not encoding:
        # All of the data is examined, since the only accent may be in the last row.
        era, size = chardet.EncodingEra.MODERN_WEB, len(data) + 1
        encoding = chardet.detect(data, encoding_era=era, prefer_superset=True, max_bytes=size)["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not text in any known encoding. Save it as UTF-8 text.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {shorten(encoding, 80)!r}. Name one such as cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: This is not in the encoding {encoding}. Save it as UTF-8.") from None
    return Decoded(_LINE_END.sub("\n", text.lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)), encoding)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure to write into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None

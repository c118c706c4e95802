"""Text files as people save them: any common encoding, any line ends."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jitney_core.errors import InputError

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")
# A letter or a quote in UTF-8, or a word in Chinese, Cyrillic or the like. Windows-1252 would garble it in silence.
_NOT_WESTERN = re.compile(rb"\xc3[\xa1-\xbc]|\xe2\x80|([\xb0-\xff])(?!\1\1)[\xa1-\xff]{4}")
_LINE_END = re.compile(r"\r+\n|\r")
_DOS_END_OF_FILE = "\x1a"


def read_text(path: Path) -> str:
    """The text of a file, with `\\n` for every line end."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return decode_text(data, str(path))


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a failure to write into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or, failing those, Windows-1252. `name` is what an error calls the data."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Every byte is something in Windows-1252, so only what comes out can tell text from a picture.
        if "\0" in text or (encoding != "utf-8" and _BINARY.search(text)):
            continue
        if encoding == "cp1252" and (garbled := _NOT_WESTERN.search(data)):
            problem = "This is not in Windows-1252, and the file is not all in UTF-8. Save it as UTF-8."
            raise InputError(f"{name}, line {_line_at(data, garbled.start())}: {problem}")
        return _LINE_END.sub("\n", text.lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE))
    if data.count(0) == 1:
        raise InputError(f"{name}, line {_line_at(data, data.index(0))}: There is a NUL character. Remove it.")
    raise InputError(f"{name} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8 text.")


def _line_at(data: bytes, position: int) -> int:
    return len(data[: position + 1].splitlines())


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    if b"\0" not in data:
        return ["utf-8", "cp1252"]
    # With no mark, the zero halves of ASCII characters give away a wide encoding, and their side its byte order.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) < len(data) / 20:
        return []
    return ["utf-32-le", "utf-32-be", "utf-16-le" if odd > even else "utf-16-be"]

"""The content of a file or a pipe, unpacked, and never more of it than the limit."""

import gzip
import io
import sys
import zipfile
import zlib
from pathlib import Path

from jitney.cli.display.text import note
from jitney_core.errors import InputError
from jitney_core.values.files import decode

FILE_BYTES = 256 * 2**20
ZIP_MARK = b"PK\x03\x04"
XLS_MARK = b"\xd0\xcf\x11\xe0"

_GZIP_MARK = b"\x1f\x8b"


def name_of(path: Path) -> str:
    return "Standard input" if str(path) == "-" else str(path)


def suffix_of(path: Path | str) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """`-` is standard input. A zip archive, as workbooks and Word files are, comes back with its members unpacked."""
    piped, source = str(path) == "-", name_of(path)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            data = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    check_size(len(data), f"{source} is")
    try:
        if data.startswith(_GZIP_MARK):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(FILE_BYTES + 1)
            check_size(len(data), f"{source} unpacks to")
        return _uncompressed(data, source) if data.startswith(ZIP_MARK) else data
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{source} cannot be unpacked: {error}. Was it cut short?") from None


def as_text(data: bytes, source: str, encoding: str | None) -> str:
    """A legacy encoding can only be guessed, so the user is told of the guess."""
    decoded = decode(data, source, encoding)
    if not (encoding or decoded.text.isascii() or decoded.encoding.lower().startswith("utf")):
        note(f"{source} was read as {decoded.encoding}. If its letters come out wrong, give --encoding.")
    return decoded.text


def _uncompressed(data: bytes, source: str) -> bytes:
    """An archive can lie about its sizes. Only `zipfile` is known to stop at them, so no other library inflates it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(stored := io.BytesIO(), "w") as copy:
        check_size(sum(member.file_size for member in archive.infolist()), f"{source} unpacks to")
        for member in archive.infolist():
            with archive.open(member) as content:
                copy.writestr(member.filename, content.read(member.file_size))
    return stored.getvalue()


def check_size(size: int, subject: str) -> None:
    if size > FILE_BYTES:
        raise InputError(f"{subject} over {FILE_BYTES >> 20} MiB, which is the limit. Split it.")

"""The files of an export. Each is JSON Lines: one event a line, and then a closing line that seals the file.

A closing line also holds the seal of the file before, so the files are a chain of their own. That is what shows a task
that has been removed whole, or a file that is missing or cut short. A file gets its name only once it is complete.
"""

import os
import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from jitney_core.errors import InputError
from jitney_core.process import clock
from jitney_core.tasks import chain
from jitney_core.wire import Event

_NAME = re.compile(r"journal-(\d+)\.jsonl")
_LONGEST_CLOSING_BYTES = 64 * 1024


class EventLine(Struct, tag_field="line", tag="event", omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    task: str
    number: int
    at: float
    kind: str
    data: Raw = Raw()
    """Exactly the bytes that were sealed."""
    redacted: bool = False
    salt: str = ""
    digest: str
    redacted_digest: str = ""
    """Only where a redacted form has been erased."""
    hash: str

    @staticmethod
    def of(task_id: str, event: Event) -> "EventLine":
        return EventLine(
            task=task_id,
            number=event.number,
            at=event.at,
            kind=event.kind,
            data=Raw(chain.public_payload(event) or b"null"),
            redacted=bool(event.redacted),
            salt=(event.redacted_salt if event.redacted else event.salt).hex(),
            digest=event.digest.hex(),
            redacted_digest=event.redacted_digest.hex(),
            hash=event.hash.hex(),
        )

    def event(self) -> Event:
        """Raises ValueError if a field is not what it should be."""
        data = b"" if bytes(self.data) == b"null" else bytes(self.data)
        salt = bytes.fromhex(self.salt)
        return Event(
            number=self.number,
            at=self.at,
            kind=self.kind,
            payload=b"" if self.redacted else data,
            redacted=data if self.redacted else b"",
            salt=b"" if self.redacted else salt,
            redacted_salt=salt if self.redacted else b"",
            redacted_digest=bytes.fromhex(self.redacted_digest),
            digest=bytes.fromhex(self.digest),
            hash=bytes.fromhex(self.hash),
        )


class Closing(Struct, tag_field="line", tag="closing", forbid_unknown_fields=True):
    namespace: str
    file: int
    events: int
    at: float
    offsets: list[int]
    """For each partition of `events`, where the next file starts."""
    previous: str
    seal: str = ""

    def sealed(self, lines_digest: bytes, key: bytes) -> str:
        return chain.sign(lines_digest + msgspec.json.encode(msgspec.structs.replace(self, seal="")), key).hex()


decode_line = msgspec.json.Decoder(EventLine | Closing).decode


def files_in(folder: Path) -> list[Path]:
    found = [(int(match[1]), path) for path in folder.iterdir() if (match := _NAME.fullmatch(path.name))]
    return [path for _, path in sorted(found)]


def lines_of(path: Path) -> Iterator[tuple[int, bytes]]:
    """With their numbers. What an editor or a checkout may add makes no difference."""
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if line := line.removeprefix(BOM_UTF8).strip():
                yield number, line


def closing_of(path: Path) -> Closing:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LONGEST_CLOSING_BYTES, 0))
        last_line = file.read().strip().rpartition(b"\n")[2].removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(last_line, type=Closing)
    except (msgspec.DecodeError, UnicodeError):
        raise InputError(f"{path} has no closing line, so it has been damaged. Export to another folder.") from None


class Segment:
    """The file that is being written."""

    def __init__(self, folder: Path) -> None:
        self.events = 0
        self._folder = folder
        self._digest = sha256()
        self._file = tempfile.NamedTemporaryFile(dir=folder, prefix=".unfinished-")  # noqa: SIM115

    def add(self, task_id: str, event: Event) -> None:
        line = msgspec.json.encode(EventLine.of(task_id, event))
        self._file.write(line + b"\n")
        self._digest.update(line + b"\n")
        self.events += 1

    def finish(self, namespace: str, offsets: list[int], before: Closing | None, key: bytes) -> Closing:
        number, previous = (before.file + 1, before.seal) if before else (1, "")
        closing = Closing(namespace, number, self.events, clock.now(), offsets, previous)
        closing.seal = closing.sealed(self._digest.digest(), key)
        self._file.write(msgspec.json.encode(closing) + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        path = self._folder / f"journal-{number:08}.jsonl"
        try:
            os.link(self._file.name, path)  # Unlike a rename, it never replaces a file.
        except FileExistsError:
            raise InputError(f"{path} has just been written by another export. Run one for each folder.") from None
        return closing

    def close(self) -> None:
        self._file.close()

"""Verifying an export. A chain shows an edit, a gap or a swap by itself, and the closing lines show a missing end."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct, field

from jitney.operations.audit import Verification, Violation
from jitney.operations.audit.segments import Closing, EventLine, decode_line, files_in, lines_of
from jitney_core.errors import InputError
from jitney_core.tasks import chain
from jitney_core.tasks.events import Admitted, Ended, Erased

_HASH_BYTES = 32


def verify_export(path: Path, keys: Sequence[bytes], seal: str = "") -> Verification:
    """`seal` is one that an export printed. The files must include it."""
    try:
        files = files_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no export: no file there has a name like journal-00000001.jsonl.")
        check = _ExportCheck(keys)
        for file in files:
            check.read(file)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    if seal and seal.strip().lower() not in check.seals:
        check.verification.faults.append(Violation(str(path), "No file has that seal, so the last files are missing."))
    return check.verification


class _Journal(Struct):
    hashes: bytearray = field(default_factory=bytearray)
    """Of every event so far, since an export may repeat any."""
    open: bool = False
    """Admitted and not ended. Any other journal may expire, and leave its id free."""
    broken: bool = False


class _ExportCheck:
    def __init__(self, keys: Sequence[bytes]) -> None:
        self.verification = Verification(keyed=all(keys))
        self.seals: set[str] = set()
        self._keys = keys
        self._journals: dict[str, _Journal] = {}

    def read(self, path: Path) -> None:
        digest, closing = sha256(), None
        for number, line in lines_of(path):
            place = f"{path.name}, line {number}"
            if closing:
                self._fault(place, "There is more after the closing line.")
                break
            try:
                if isinstance(entry := decode_line(line), Closing):
                    closing = entry
                    continue
                self._add(place, entry)
            except (ValueError, msgspec.DecodeError) as error:
                self._fault(place, f"This is not a line of an export: {error}.")
            digest.update(line + b"\n")
        self._close(path.name, closing, digest.digest())

    def _add(self, place: str, entry: EventLine) -> None:
        event, verification = entry.event(), self.verification
        journal = self._journals.get(entry.task)
        is_reused = journal and not journal.open and event.number == 1 and event.hash != journal.hashes[:_HASH_BYTES]
        if journal is None or is_reused:
            journal = self._journals[entry.task] = _Journal()
            verification.tasks, verification.unfinished = verification.tasks + 1, verification.unfinished + 1
        if journal.broken:
            return
        length = len(journal.hashes) // _HASH_BYTES
        number = event.number if 0 < event.number <= length else length + 1
        start = (number - 1) * _HASH_BYTES
        previous = bytes(journal.hashes[max(start - _HASH_BYTES, 0) : start])
        fault = chain.fault_of(entry.task, previous, number, event, self._keys)
        if not fault and number <= length and journal.hashes[start : start + _HASH_BYTES] != event.hash:
            fault = f"Event {number} is here twice, and the two differ."
        if fault:
            journal.broken = True
            self._fault(place, f"Task {entry.task!r}: {fault}")
        elif number > length:
            journal.hashes += event.hash
            verification.events += 1
            if event.kind == Admitted.kind:
                journal.open = True
            elif event.kind == Ended.kind:
                journal.open, verification.unfinished = False, verification.unfinished - 1
            elif event.kind == Erased.kind:
                verification.erased += 1

    def _close(self, name: str, closing: Closing | None, lines_digest: bytes) -> None:
        if closing is None:
            self._fault(name, "The file is cut off: it has no closing line.")
            return
        if all(closing.sealed(lines_digest, key) != closing.seal for key in self._keys):
            self._fault(name, "Its seal does not fit: lines were changed, moved, added or removed, or the key differs.")
        if closing.previous != self.verification.seal:
            self._fault(name, f"The file before it, number {closing.file - 1}, is missing or has been replaced.")
        self.verification.seal = closing.seal
        self.seals.add(closing.seal)

    def _fault(self, place: str, message: str) -> None:
        self.verification.faults.append(Violation(place, message))

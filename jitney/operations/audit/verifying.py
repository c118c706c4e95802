"""`jitney audit verify`. A chain shows an edit, a gap or a swap by itself. Only a witness shows a missing end.

For the store the witnesses are the `events` and `results` topics and the task's summary. For an export they are the
closing lines of its files.
"""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from jitney.operations.audit.segments import Closing, Entry, decode_line, files_in, lines_of
from jitney.operations.journals import records_between, stored_journals
from jitney_core import clock
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.errors import InputError
from jitney_core.journal import chain
from jitney_core.journal.events import Admitted, Ended
from jitney_core.journal.reading import read_journals, read_summaries
from jitney_core.mail.mailbox import parse
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.wire import Event

_HASH_BYTES = 32


class Fault(Struct):
    place: str
    """A task's id, or a file and line."""
    message: str


class Verdict(Struct, kw_only=True):
    keyed: bool
    tasks: int = 0
    unfinished: int = 0
    events: int = 0
    seal: str = ""
    """Of an export's last file."""
    faults: list[Fault] = field(default_factory=list)


class _Head(NamedTuple):
    """The latest event of a task that the bus has seen."""

    number: int
    hash: bytes
    at: float


async def verify_store(bus: Bus, store: Store, settings: Settings) -> Verdict:
    keys = settings.audit.accepted_keys
    verdict = Verdict(keyed=all(keys))
    heads, results = await _witnesses(bus)  # First, since the store is always ahead of the bus.

    async def check(task_id: str, journal: list[Event]) -> None:
        head, result = heads.pop(task_id, None), results.get(task_id)
        ended = any(event.kind == Ended.kind for event in journal)
        fault = _stored_fault(task_id, journal, keys) or _cut_fault(journal, head, result)
        if not (fault or ended):
            fault = await _summary_fault(store, bus.partitions, task_id)
        if not journal and (head is None or clock.now() - head.at > settings.retention_seconds * 0.99):
            return  # It has expired.
        verdict.tasks, verdict.events = verdict.tasks + 1, verdict.events + len(journal)
        verdict.unfinished += not ended
        if fault:
            verdict.faults.append(Fault(task_id, fault))

    async for task_id, journal in stored_journals(store, bus.partitions):
        await check(task_id, journal)
    for task_id in list(heads):  # Those that no list shows: shadow runs, and tasks that were removed.
        await check(task_id, (await read_journals(store, bus.partitions, [task_id]))[0])
    return verdict


async def _witnesses(bus: Bus) -> tuple[dict[str, _Head], dict[str, tuple[bytes, float]]]:
    """A journal's retention runs from its `ended`, so that is the time that a head keeps."""
    heads: dict[str, _Head] = {}
    results: dict[str, tuple[bytes, float]] = {}
    lanes = [Lane(topic, partition) for topic in (Topic.EVENTS, Topic.RESULTS) for partition in range(bus.partitions)]
    ended_at: dict[str, float] = {}
    async for record in records_between(bus, await bus.extents(lanes)):
        message = parse(record)
        id = message.task_id
        if message.task_result.journal_head:
            results[id] = (message.task_result.journal_head, record.at)
        for event in message.events.events:
            if event.number == 1 and event.at > ended_at.get(id, event.at):  # The id is in use again.
                del ended_at[id], heads[id]
            if event.kind == Ended.kind:
                ended_at[id] = event.at
            if id not in heads or event.number > heads[id].number:
                heads[id] = _Head(event.number, event.hash, ended_at.get(id, event.at))
    return heads, results


def _stored_fault(task_id: str, journal: list[Event], keys: Sequence[bytes]) -> str | None:
    if blank := next((event for event in journal if not event.payload), None):
        return f"The payload of event {blank.number} has been removed."
    return chain.first_fault(task_id, journal, keys)


def _cut_fault(journal: list[Event], head: _Head | None, result: tuple[bytes, float] | None) -> str | None:
    began_at = journal[0].at if journal else 0.0  # What is older speaks of an expired task with the same id.
    if head and head.at >= began_at:
        if len(journal) < head.number:
            return f"The journal is cut off: it has {len(journal)} events, and the bus carried {head.number}."
        if journal[head.number - 1].hash != head.hash:
            return f"The journal has been rewritten: event {head.number} is not the one that the bus carried."
    if result and result[1] >= began_at and all(event.hash != result[0] for event in journal):
        return "The journal does not hold the event that the task's result names as its head."
    return None


async def _summary_fault(store: Store, partitions: int, task_id: str) -> str | None:
    [summary] = await read_summaries(store, partitions, [task_id])
    if summary is None or summary.ended_at is None:
        return None
    [journal] = await read_journals(store, partitions, [task_id])  # It may have ended since the first look.
    if any(event.kind == Ended.kind for event in journal):
        return None
    return f"The journal is cut off: the task has {summary.state}, and no event says so."


def verify_export(path: Path, keys: Sequence[bytes], seal: str = "") -> Verdict:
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
        check.verdict.faults.append(Fault(str(path), "No file has that seal, so the last files are missing."))
    return check.verdict


class _Journal(Struct):
    hashes: bytearray = field(default_factory=bytearray)
    """Of every event so far, since an export may repeat any."""
    open: bool = False
    """Admitted and not ended. Any other journal may expire, and leave its id free."""
    broken: bool = False


class _ExportCheck:
    def __init__(self, keys: Sequence[bytes]) -> None:
        self.verdict = Verdict(keyed=all(keys))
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

    def _add(self, place: str, entry: Entry) -> None:
        event, verdict = entry.event(), self.verdict
        journal = self._journals.get(entry.task)
        is_reused = journal and not journal.open and event.number == 1 and event.hash != journal.hashes[:_HASH_BYTES]
        if journal is None or is_reused:
            journal = self._journals[entry.task] = _Journal()
            verdict.tasks, verdict.unfinished = verdict.tasks + 1, verdict.unfinished + 1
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
            verdict.events += 1
            if event.kind == Admitted.kind:
                journal.open = True
            elif event.kind == Ended.kind:
                journal.open, verdict.unfinished = False, verdict.unfinished - 1

    def _close(self, name: str, closing: Closing | None, lines_digest: bytes) -> None:
        if closing is None:
            self._fault(name, "The file is cut off: it has no closing line.")
            return
        if all(closing.sealed(lines_digest, key) != closing.seal for key in self._keys):
            self._fault(name, "Its seal does not fit: lines were changed, moved, added or removed, or the key differs.")
        if closing.previous != self.verdict.seal:
            self._fault(name, f"The file before it, number {closing.file - 1}, is missing or has been replaced.")
        self.verdict.seal = closing.seal
        self.seals.add(closing.seal)

    def _fault(self, place: str, message: str) -> None:
        self.verdict.faults.append(Fault(place, message))

"""A worker's transcripts, and the readers that watch them.

An agent never waits for the bus or for a reader. One loop publishes what has gathered, with one record for all the
streams of a reading process. If it falls far behind, the watch lapses, and its reader starts another.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec
import structlog

from jitney_core import limits
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.bus.lane_queues import LaneQueues
from jitney_core.crew.watching import LAPSE_SECONDS, LAPSED, RENEW_SECONDS, Batch, Piece, Watch, batches_record
from jitney_core.process import clock
from jitney_core.process.background import Background, wait_for_event
from jitney_core.wire import Address, ServiceRequest
from jitney_workers.transcript import Transcript, joined, size_of

T = TypeVar("T")

KEPT_SECONDS = 900.0
KEPT_BYTES = 32 * 1024 * 1024
"""The transcripts of attempts that have ended are kept for this long, or until together they hold this much."""

_GATHER_SECONDS = 0.015
_BACKLOG_BYTES = 4 * 1024 * 1024
_FRAMING_BYTES = 128

_Task = tuple[str, str]
"""A tenant and a task's id. Once a task has expired, its id may go to another tenant."""


@dataclass(slots=True, eq=False)
class _Watcher:
    id: str
    task: _Task
    reader: Address
    unsent: list[Piece]
    serial: int = 0
    lapses_at: float = 0.0
    backlog_bytes: int = 0
    batches: int = 0
    lapsed: bool = False


class Streams:
    def __init__(self, bus: Bus, background: Background) -> None:
        self._transcripts: dict[_Task, dict[str, Transcript]] = {}
        """For each step, that of its latest attempt here."""
        self._ended: deque[tuple[float, _Task, str, Transcript]] = deque()
        self._ended_bytes = 0
        self._watchers: dict[_Task, dict[str, _Watcher]] = {}
        self._due: dict[_Watcher, None] = {}
        self._wanted = asyncio.Event()
        self._lanes = LaneQueues(bus, background, on_idle=self._wanted.set)

    def open(self, tenant: str, task_id: str, step: str, attempt: int) -> Transcript:
        transcript = Transcript(step, attempt, partial(self._pass_on, (tenant, task_id)))
        self._transcripts.setdefault((tenant, task_id), {})[step] = transcript
        return transcript

    def retire(self, tenant: str, task_id: str, step: str, transcript: Transcript) -> None:
        """The transcript has been closed, so it may be forgotten in its turn."""
        self._ended.append((clock.monotonic() + KEPT_SECONDS, (tenant, task_id), step, transcript))
        self._ended_bytes += transcript.size
        self._forget_transcripts()

    def hear(self, request: ServiceRequest) -> None:
        try:
            watch = msgspec.json.decode(request.body, type=Watch)
        except msgspec.DecodeError:
            structlog.get_logger().warning("skipped a request that is not a watch", operation=request.operation)
            return
        task = watch.tenant, watch.task_id
        if not (watcher := self._watchers.get(task, {}).get(watch.id)):
            watcher = _Watcher(watch.id, task, request.reply_to, [], lapsed=watch.serial > 1)
            if not watcher.lapsed:
                watcher.unsent = [piece for it in self._transcripts.get(task, {}).values() for piece in it.pieces()]
                self._watchers.setdefault(task, {})[watch.id] = watcher
        if watch.stop:
            self._drop(watcher)
        else:
            watcher.serial, watcher.lapses_at = max(watcher.serial, watch.serial), clock.monotonic() + LAPSE_SECONDS
            self._send_soon(watcher)

    async def keep_sending(self) -> None:
        sweep_at = 0.0
        while True:
            await wait_for_event(self._wanted, RENEW_SECONDS)
            self._wanted.clear()
            if (now := clock.monotonic()) > sweep_at:
                sweep_at = now + RENEW_SECONDS
                self._forget_transcripts()
                for watcher in [it for all in self._watchers.values() for it in all.values() if it.lapses_at < now]:
                    self._drop(watcher)
            if due := [it for it in self._due if not self._lanes.is_busy(Lane(Topic.CHUNKS, it.reader.partition))]:
                # A first piece goes out at once, and those that follow closely share a record.
                only_answers = not any(watcher.unsent for watcher in due)
                self._lanes.send(self._take_records(due))
                if not only_answers:
                    await asyncio.sleep(max(now + _GATHER_SECONDS - clock.monotonic(), 0))

    def _pass_on(self, task: _Task, piece: Piece) -> None:
        for watcher in list(self._watchers.get(task, {}).values()):
            watcher.unsent.append(piece)
            watcher.backlog_bytes += size_of(piece)
            if watcher.backlog_bytes > _BACKLOG_BYTES:
                self._drop(watcher)
            self._send_soon(watcher)

    def _send_soon(self, watcher: _Watcher) -> None:
        self._due[watcher] = None
        self._wanted.set()

    def _drop(self, watcher: _Watcher) -> None:
        watcher.lapsed, watcher.unsent = True, []
        watchers = self._watchers.get(watcher.task, {})
        if watchers.pop(watcher.id, None) and not watchers:
            del self._watchers[watcher.task]

    def _take_records(self, due: list[_Watcher]) -> list[Outgoing]:
        by_reader: dict[tuple[str, int], list[tuple[Batch, int]]] = defaultdict(list)
        for watcher in due:
            del self._due[watcher]
            batches = by_reader[watcher.reader.id, watcher.reader.partition]
            batches += ((batch, len(batch.pieces) + _FRAMING_BYTES) for batch in _take_batches(watcher))
        return [
            batches_record(Address(id=id, partition=partition), group)
            for (id, partition), batches in by_reader.items()
            for group in _in_records(batches)
        ]

    def _forget_transcripts(self) -> None:
        now = clock.monotonic()
        while self._ended and (self._ended[0][0] < now or self._ended_bytes > KEPT_BYTES):
            _, task, step, transcript = self._ended.popleft()
            self._ended_bytes -= transcript.size
            if (steps := self._transcripts.get(task, {})).get(step) is transcript:
                del steps[step]
                if not steps:
                    del self._transcripts[task]


def _take_batches(watcher: _Watcher) -> Iterator[Batch]:
    if watcher.lapsed:
        yield Batch(watcher.id, LAPSED, 0, msgspec.Raw(b"[]"))
        return
    groups = _in_records((piece, len(piece)) for piece in map(msgspec.json.encode, joined(watcher.unsent)))
    watcher.unsent, watcher.backlog_bytes = [], 0
    for group in groups:
        serial = watcher.serial if group is groups[-1] else 0
        yield Batch(watcher.id, watcher.batches, serial, msgspec.Raw(b"[%b]" % b",".join(group)))
        watcher.batches += 1


def _in_records(sized: Iterable[tuple[T, int]]) -> list[list[T]]:
    """At least one group, and each small enough for a record."""
    groups: list[list[T]] = [[]]
    total = 0
    for thing, size in sized:
        if groups[-1] and total + size > limits.RECORD_BYTES:
            groups.append([])
            total = 0
        groups[-1].append(thing)
        total += size
    return groups

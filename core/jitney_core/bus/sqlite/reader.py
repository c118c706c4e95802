"""Reading, and noticing that there is something to read.

Writers in this process say when they have written. Those in other processes cannot, so the file is polled: often while
tasks are moving, seldom while there are only heartbeats. What one role sends to another in the same process never
reaches the file.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jitney_core.bus.contract import Lane, Outgoing, Record
from jitney_core.bus.fair_reader import FairReader
from jitney_core.bus.layout import HEARTBEATS, check_lanes, report_gap
from jitney_core.bus.sqlite.log import Log
from jitney_core.process import clock

_BUSY_POLL_SECONDS = 0.005
_IDLE_POLL_SECONDS = 0.05
_BUSY_FOR_SECONDS = 2.0

_open_tails: set["Tail"] = set()
"""The tails of every thread in this process, so that a write can wake them all."""


class Tail:
    """Knows where each lane ends, and wakes the readers of the lanes that grow."""

    def __init__(self, log: Log, path: Path) -> None:
        self.log = log
        self.stops = log.grown()
        self.readers: set[SqliteReader] = set()
        self.claims: dict[tuple[Lane, bytes | None], SqliteReader] = {}
        self._path = path.resolve()
        self._loop = asyncio.get_running_loop()
        self._busy_until = 0.0
        self._timer = self._loop.call_later(_IDLE_POLL_SECONDS, self._poll)
        _open_tails.add(self)

    def hand_over(self, records: Sequence[Outgoing]) -> list[Outgoing]:
        """Give claimed records to their readers, and return the rest. An empty one is a test of the file."""
        rest = []
        for record in records:
            if record.value and (reader := self.claims.get((record.lane, record.key))):
                reader.accept(record)
            else:
                rest.append(record)
        return rest

    def written(self) -> None:
        """Pass on a write of this bus to every bus of this process that has the same file open."""
        self.refresh()
        for tail in _open_tails.copy():
            if tail is not self and tail.readers and tail._path == self._path:
                with suppress(RuntimeError):  # Its loop has ended.
                    tail._loop.call_soon_threadsafe(tail.refresh)

    def refresh(self) -> None:
        if not self.readers:
            return
        try:
            grown = self.log.grown()
        except sqlite3.OperationalError:
            return  # An outage looks like silence.
        if not grown:
            return
        self.stops.update(grown)
        for reader in self.readers:
            reader.notice(grown)
        if any(lane.topic not in HEARTBEATS for lane in grown):
            now = self._loop.time()
            was_idle, self._busy_until = self._busy_until < now, now + _BUSY_FOR_SECONDS
            if was_idle:
                self._schedule()

    def close(self) -> None:
        _open_tails.discard(self)
        self._timer.cancel()
        for reader in self.readers:
            reader.follow({})
        self.readers.clear()
        self.claims.clear()

    def _poll(self) -> None:
        self._schedule()
        self.refresh()

    def _schedule(self) -> None:
        self._timer.cancel()
        busy = self._loop.time() < self._busy_until
        self._timer = self._loop.call_later(_BUSY_POLL_SECONDS if busy else _IDLE_POLL_SECONDS, self._poll)


class SqliteReader(FairReader):
    def __init__(self, tail: Tail) -> None:
        super().__init__()
        self._tail = tail
        self._positions: dict[Lane, int] = {}
        self._handed: deque[Record] = deque()
        tail.readers.add(self)

    def claim(self, lane: Lane, key: bytes) -> None:
        self._tail.claims[lane, key] = self

    def accept(self, record: Outgoing) -> None:
        self._handed.append(Record(record.lane, -1, clock.now(), record.key, record.value, record.headers))
        self._wake()

    async def read(self, limit: int, timeout_seconds: float) -> list[Record]:
        if self._handed:
            await asyncio.sleep(0)  # Two roles that keep answering each other must not starve the loop.
        return await super().read(limit, timeout_seconds)

    def follow(self, positions: Mapping[Lane, int]) -> None:
        check_lanes(positions, self._tail.log.partitions)
        self._positions = dict(positions)
        self._unread = dict.fromkeys(positions)

    def position(self, lane: Lane) -> int:
        return self._positions[lane]

    def notice(self, grown: Mapping[Lane, int]) -> None:
        for lane in grown:
            if lane in self._positions:
                self._notice(lane)

    async def close(self) -> None:
        self._tail.readers.discard(self)
        self._tail.claims = {claim: reader for claim, reader in self._tail.claims.items() if reader is not self}
        self.follow({})

    def _take(self, limit: int) -> list[Record]:
        handed = [self._handed.popleft() for _ in range(min(len(self._handed), (limit + 1) // 2))]
        return handed + super()._take(limit - len(handed))

    def _take_from(self, lane: Lane, limit: int) -> tuple[list[Record], bool]:
        position, stop = self._positions[lane], self._tail.stops[lane]
        records = self._tail.log.read(lane, position, limit)
        start = records[0].offset if records else max(position, stop)  # With none left, all before `stop` has expired.
        if start > position:
            report_gap(lane, lane.topic.value, position, start)
        self._positions[lane] = start + len(records)
        return records, len(records) == limit

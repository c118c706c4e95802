"""A reader that runs ahead of the loop by one batch, which is bounded in records and in bytes."""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from functools import partial

import structlog
from google.protobuf.message import DecodeError

from jitney_core import limits
from jitney_core.bus import Bus, Lane, Reader, Record, Topic
from jitney_core.process import clock
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import size_of
from jitney_core.wire import AgentMessage

_BATCH_BYTES = limits.VALUE_BYTES
"""A batch ends with the record that takes it past this."""
_RECORDS_AT_ONCE = 500
_STUCK_SECONDS = 5.0
"""A producer's open transaction hides all that follows it, and must not stop the crew."""

_log = structlog.get_logger()


class Prefetcher:
    def __init__(self, reader: Reader, batch: int, arrived: asyncio.Event, background: Background) -> None:
        self.records: list[Record] = []
        self._sizes: list[int] = []
        self._held_bytes = 0
        self._reader = reader
        self._batch = batch
        self._arrived = arrived
        self._background = background
        self._room = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None

    @property
    def is_full(self) -> bool:
        return len(self.records) >= self._batch or self._held_bytes >= _BATCH_BYTES

    async def follow(self, positions: Mapping[Lane, int]) -> None:
        """What had been read and not taken is dropped."""
        await self._stop()
        while self.records:
            self.take()
        self._reader.follow(positions)
        self._pump = self._background.spawn(self._read()) if positions else None

    def take(self, limit: int | None = None) -> list[Record]:
        return self._take(range(len(self.records))[:limit])

    def take_from_few_lanes(self, limit: int) -> list[Record]:
        """Lane by lane, from that of the record that has waited longest. Each partition adds to a commit's cost."""
        places: dict[Lane, list[int]] = {}
        for place, record in enumerate(self.records):
            places.setdefault(record.lane, []).append(place)
        return self._take([place for lane in places.values() for place in lane][:limit])

    def position(self, lane: Lane) -> int:
        """Every record before this offset has been taken."""
        waiting = next((record.offset for record in self.records if record.lane == lane), None)
        return self._reader.position(lane) if waiting is None else waiting

    async def close(self) -> None:
        await self._stop()
        await self._reader.close()

    def _take(self, places: Iterable[int]) -> list[Record]:
        taken: dict[int, Record] = {}
        size = 0
        for place in places:
            if size >= _BATCH_BYTES:
                break
            taken[place], size = self.records[place], size + self._sizes[place]
        for place in sorted(taken, reverse=True):
            del self.records[place], self._sizes[place]
        self._held_bytes -= size
        self._room.set()
        return list(taken.values())

    async def _stop(self) -> None:
        if self._pump:
            await stop_tasks(self._pump)

    async def _read(self) -> None:
        while True:
            while self.is_full:
                self._room.clear()
                await self._room.wait()
            if records := await self._reader.read(min(self._batch - len(self.records), _RECORDS_AT_ONCE), 30):
                sizes = [_size_when_opened(record) for record in records]
                self.records += records
                self._sizes += sizes
                self._held_bytes += sum(sizes)
                self._arrived.set()


def _size_when_opened(record: Record) -> int:
    value = record.value or b""
    try:
        blob = AgentMessage.FromString(value).parcel.blob
    except DecodeError:
        return len(value)
    return len(value) + (size_of(blob) if blob else 0)


class Backlog:
    """After a takeover or an outage, nothing starts or times out until what was waiting on the bus has been read.

    Otherwise a step could start ahead of its cancel, or be timed out although its result had been published.
    """

    def __init__(self, bus: Bus, feed: Prefetcher) -> None:
        self._bus = bus
        self._feed = feed
        self._rounds: list[list[Lane]] = []
        self._ends: dict[Lane, int] = {}
        self._moved_at = 0.0

    def expect(self, lanes: Collection[Lane]) -> None:
        """Signals are read twice over: the first round may forward some, which are then waiting again."""
        self._rounds = [list(lanes), [lane for lane in lanes if lane.topic is Topic.CONTROL]]
        self._ends = {}

    async def is_read(self) -> bool:
        """Asked between batches, so all that the feed has given out has been committed."""
        while True:
            self._ends = {lane: end for lane, end in self._ends.items() if self._feed.position(lane) < end}
            if self._ends and not self._is_stuck():
                return False
            if not self._rounds:
                return True
            lanes = self._rounds.pop(0)
            extents = await retry_until_reachable(partial(self._bus.extents, lanes)) if lanes else {}
            self._ends, self._moved_at = {lane: kept.stop for lane, kept in extents.items() if kept}, clock.monotonic()

    def _is_stuck(self) -> bool:
        if any(record.lane in self._ends for record in self._feed.records):
            self._moved_at = clock.monotonic()
        if clock.monotonic() - self._moved_at < _STUCK_SECONDS:
            return False
        lanes = [f"{lane.topic}-{lane.partition}" for lane in self._ends]
        _log.warning("going on without reading these partitions to their end", partitions=lanes)
        self._rounds, self._ends = [], {}
        return True

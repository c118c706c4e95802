"""A reader that runs ahead of the loop by one batch, which is bounded in records and in bytes."""

import asyncio
from collections import deque
from collections.abc import Mapping

from google.protobuf.message import DecodeError

from jitney_core import limits
from jitney_core.bus import Lane, Reader, Record
from jitney_core.process.background import Background, stop_tasks
from jitney_core.services.blobs import size_of
from jitney_core.wire import AgentMessage

_BATCH_BYTES = limits.VALUE_BYTES
"""A batch ends with the record that takes it past this."""
_RECORDS_AT_ONCE = 500


class Feed:
    def __init__(self, reader: Reader, batch: int, arrived: asyncio.Event, background: Background) -> None:
        self.records: deque[Record] = deque()
        self._sizes: deque[int] = deque()
        self._held_bytes = 0
        self._reader = reader
        self._batch = batch
        self._arrived = arrived
        self._background = background
        self._room = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None

    async def follow(self, positions: Mapping[Lane, int]) -> None:
        """What had been read and not taken is dropped."""
        await self._stop()
        while self.records:
            self.take()
        self._reader.follow(positions)
        self._pump = self._background.spawn(self._read()) if positions else None

    def take(self, limit: int | None = None) -> list[Record]:
        count = len(self.records) if limit is None else min(limit, len(self.records))
        records: list[Record] = []
        size = 0
        while len(records) < count and size < _BATCH_BYTES:
            records.append(self.records.popleft())
            size += self._sizes.popleft()
        self._held_bytes -= size
        self._room.set()
        return records

    def has_passed(self, lane: Lane, offset: int) -> bool:
        """Whether every record before this offset has been taken."""
        waiting = next((record.offset for record in self.records if record.lane == lane), None)
        return (self._reader.position(lane) if waiting is None else waiting) >= offset

    async def close(self) -> None:
        await self._stop()
        await self._reader.close()

    async def _stop(self) -> None:
        if self._pump:
            await stop_tasks(self._pump)

    async def _read(self) -> None:
        while True:
            while len(self.records) >= self._batch or self._held_bytes >= _BATCH_BYTES:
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

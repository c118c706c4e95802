"""A reader that runs ahead of the loop by one batch."""

import asyncio
from collections.abc import Mapping

from jitney_core.background import Background, stop_tasks
from jitney_core.bus import Lane, Reader, Record


class Feed:
    def __init__(self, reader: Reader, batch: int, arrived: asyncio.Event, background: Background) -> None:
        self.records: list[Record] = []
        self._reader = reader
        self._batch = batch
        self._arrived = arrived
        self._background = background
        self._room = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None

    async def follow(self, positions: Mapping[Lane, int]) -> None:
        """What had been read and not taken is dropped."""
        await self._stop()
        self.take()
        self._reader.follow(positions)
        self._pump = self._background.spawn(self._read()) if positions else None

    def take(self, limit: int | None = None) -> list[Record]:
        records = self.records[:limit]
        del self.records[:limit]
        self._room.set()
        return records

    async def close(self) -> None:
        await self._stop()
        await self._reader.close()

    async def _stop(self) -> None:
        if self._pump:
            await stop_tasks(self._pump)

    async def _read(self) -> None:
        while True:
            while len(self.records) >= self._batch:
                self._room.clear()
                await self._room.wait()
            if records := await self._reader.read(self._batch - len(self.records), 30):
                self.records += records
                self._arrived.set()

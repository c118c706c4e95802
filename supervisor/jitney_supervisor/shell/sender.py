"""Publishes committed messages, so that a lane whose broker cannot be reached holds up only itself.

A publish that takes too long is given up, and its records join a backlog that is sent lane by lane, in order. Some may
then be published twice, which readers must bear anyway. Until a record is confirmed, it is stored again in its
partition's outbox with every commit, so a crash does not lose it.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.process.background import Background, stop_tasks

_BACKLOG_BYTES = 4 * 2**20
"""Past this the supervisor waits, since each commit stores the backlog again."""


class Sender:
    def __init__(self, bus: Bus, background: Background, wait_seconds: float) -> None:
        self._bus = bus
        self._background = background
        self._wait_seconds = wait_seconds
        self._backlog: dict[Lane, list[tuple[int, Outgoing]]] = {}
        """Each record with the partition whose commit it belongs to."""
        self._flushes: dict[Lane, asyncio.Task[None]] = {}

    def unconfirmed(self, partition: int) -> list[Outgoing]:
        return [record for waiting in self._backlog.values() for owner, record in waiting if owner == partition]

    async def send(self, outboxes: Mapping[int, list[Outgoing]]) -> None:
        direct: list[tuple[int, Outgoing]] = []
        for partition, outbox in outboxes.items():
            for record in outbox:
                self._backlog.get(record.lane, direct).append((partition, record))
        direct.sort(key=lambda it: it[1].lane.topic is not Topic.INBOX)  # Workers are waiting.
        if direct and not await self._publish_in_time([record for _, record in direct]):
            for partition, record in direct:
                self._backlog.setdefault(record.lane, []).append((partition, record))
                if record.lane not in self._flushes:
                    self._flushes[record.lane] = self._background.spawn(self._flush(record.lane))
        while sum(len(it.value or b"") for waiting in self._backlog.values() for _, it in waiting) > _BACKLOG_BYTES:
            done, _ = await asyncio.wait(self._flushes.values(), return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)

    async def close(self) -> None:
        await stop_tasks(*self._flushes.values())

    async def _publish_in_time(self, records: list[Outgoing]) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._wait_seconds):
                await self._bus.publish(records)
                return True
        return False

    async def _flush(self, lane: Lane) -> None:
        waiting = self._backlog[lane]
        while records := [record for _, record in waiting]:
            await self._bus.publish(records)
            del waiting[: len(records)]
        del self._backlog[lane], self._flushes[lane]

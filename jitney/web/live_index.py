"""Keeps the index of tasks up to date by following the bus, which costs the supervisors nothing.

The bus only says which tasks to look at again, and the store says what they are now. The bus's ends are noted before
the store is first read, so no change falls between the two.
"""

import asyncio
from functools import partial

from jitney.web.sqlite_index import SqliteIndex, Tallies
from jitney_core.bus import Bus, Lane, Reader, Topic
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository import TaskFilter, TaskRepository
from jitney_core.tasks.repository.reading import Arrival

_AT_ONCE = 1_000
_REFRESH_SECONDS = 0.25
_SWEEP_SECONDS = 60.0
_LOAD_TIMEOUT_SECONDS = 10.0


class LiveIndex:
    def __init__(self, bus: Bus, tasks: TaskRepository, index: SqliteIndex, retention_seconds: float) -> None:
        self._bus = bus
        self._tasks = tasks
        self._index = index
        self._retention_seconds = retention_seconds
        self._changed: set[str] = set()
        self._served: set[str] = set()
        self._refreshing = asyncio.Lock()  # Without it, an older summary could overwrite a newer one.
        self._loaded = asyncio.Event()

    def refresh_before_next_page(self, task_id: str) -> None:
        """A caller has seen or changed this task, and the next page must not show it in an earlier state."""
        self._served.add(task_id)

    def mark_stale(self, task_id: str) -> None:
        self._changed.add(task_id)

    async def candidates(self, wanted: TaskFilter, limit: int, before: Arrival | None) -> list[Arrival]:
        await self._catch_up()
        return await self._index.matches(wanted, limit, before)

    async def tallies(self, tenant: str | None, start: float, interval_seconds: float) -> Tallies:
        await self._catch_up()
        return await self._index.tallies(tenant, start, interval_seconds)

    async def run(self) -> None:
        lanes = [Lane(Topic.EVENTS, partition) for partition in range(self._bus.partitions)]
        extents = await retry_until_reachable(partial(self._bus.extents, lanes))
        reader = await retry_until_reachable(self._bus.reader)
        try:
            reader.follow({lane: offsets.stop for lane, offsets in extents.items()})
            for partition in range(self._bus.partitions):
                await retry_until_reachable(partial(self._load, partition))
            self._loaded.set()
            await self._follow(reader)
        finally:
            await reader.close()

    async def _catch_up(self) -> None:
        try:
            async with asyncio.timeout(_LOAD_TIMEOUT_SECONDS):
                await self._loaded.wait()
        except TimeoutError:
            raise Unreachable("The server is still reading the stored tasks. Ask again in a moment.") from None
        await self._refresh(self._served)

    async def _load(self, partition: int) -> None:
        async for ids in self._tasks.listed_ids(partition, _AT_ONCE):
            await self._index.update([it for it in await self._tasks.summaries(ids) if it and it.state])

    async def _follow(self, reader: Reader) -> None:
        swept_at = clock.monotonic()
        while True:
            records = await reader.read(10 * _AT_ONCE, 5.0)
            self._changed.update(record.key.decode(errors="replace") for record in records if record.key)
            if clock.monotonic() - swept_at > _SWEEP_SECONDS:  # No event announces an expiry.
                swept_at = clock.monotonic()
                self._changed.update(await self._index.ended_before(swept_at - self._retention_seconds))
            await retry_until_reachable(partial(self._refresh, self._changed))
            await retry_until_reachable(partial(self._refresh, self._served))
            if len(records) < _AT_ONCE // 10:
                await asyncio.sleep(_REFRESH_SECONDS)  # So that a task's many events cost one reading.

    async def _refresh(self, waiting: set[str]) -> None:
        while True:
            async with self._refreshing:
                ids = [waiting.pop() for _ in range(min(len(waiting), _AT_ONCE))]
                if not ids:
                    return
                try:
                    listed = await self._tasks.listed(ids)
                    await self._index.update(listed, gone=list(set(ids) - {summary.id for summary in listed}))
                except BaseException:
                    waiting.update(ids)
                    raise
            if len(ids) < _AT_ONCE:
                return

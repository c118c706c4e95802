"""Pages of tasks, from an index that follows the bus. It costs the supervisors nothing.

The bus only says which tasks to look at again, and the store says what they are now. The bus's ends are noted before
the store is first read, so no change falls between the two.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from jitney.web.index import Index, Query, Tallies
from jitney_core.bus import Bus, Lane, Reader, Topic
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Store
from jitney_core.tasks.repository.reading import read_summaries
from jitney_core.tasks.repository.tables import partition_tables, split_time_key, task_tables, time_key
from jitney_core.tasks.status import Summary, TaskState

_AT_ONCE = 1_000
_REFRESH_SECONDS = 0.25
_SWEEP_SECONDS = 60.0
_PATIENCE_SECONDS = 10.0


class Listing:
    def __init__(self, bus: Bus, store: Store, index: Index, retention_seconds: float) -> None:
        self._bus = bus
        self._store = store
        self._index = index
        self._retention_seconds = retention_seconds
        self._changed: set[str] = set()
        self._served: set[str] = set()
        self._refreshing = asyncio.Lock()  # Or an older reading of a task could overwrite a newer.
        self._loaded = asyncio.Event()

    def touch(self, task_id: str) -> None:
        """A caller has seen or changed this task, and their next page must not be behind that."""
        self._served.add(task_id)

    async def page(self, query: Query, limit: int, after: Summary | None) -> list[Summary]:
        await self._catch_up()
        found: list[Summary] = []
        cursor = (after.admitted_at or 0.0, after.id) if after else None
        states = set(query.states or TaskState)
        while wanted := limit - len(found):
            keys = await self._index.page(query, wanted, cursor)
            summaries = await read_summaries(self._store, self._bus.partitions, [id for _, id in keys]) if keys else []
            for (admitted_at, id), summary in zip(keys, summaries, strict=True):
                # The id of a task that has expired may since have been taken, by any tenant.
                if summary and summary.admitted_at == admitted_at and summary.state in states:
                    found.append(summary)
                else:
                    self._changed.add(id)
            if len(keys) < wanted:
                break
            cursor = keys[-1]
        return found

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
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._loaded.wait()
        except TimeoutError:
            raise Unreachable("The server is still reading the stored tasks. Ask again in a moment.") from None
        await self._refresh(self._served)

    async def _load(self, partition: int) -> None:
        cursor = None
        while rows := await self._store.scan(partition_tables(partition).arrivals, after=cursor, limit=_AT_ONCE):
            ids = [split_time_key(key)[1] for key, _ in rows]
            summaries = await read_summaries(self._store, self._bus.partitions, ids)
            await self._index.update([summary for summary in summaries if summary and summary.state])
            cursor = rows[-1][0]

    async def _follow(self, reader: Reader) -> None:
        swept_at = clock.now()
        while True:
            records = await reader.read(10 * _AT_ONCE, 5.0)
            self._changed.update(record.key.decode(errors="replace") for record in records if record.key)
            if clock.now() - swept_at > _SWEEP_SECONDS:  # No event announces an expiry.
                swept_at = clock.now()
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
                    listed = await self._listed(ids)
                    await self._index.update(listed, gone=list(set(ids) - {summary.id for summary in listed}))
                except BaseException:
                    waiting.update(ids)
                    raise
            if len(ids) < _AT_ONCE:
                return

    async def _listed(self, ids: Sequence[str]) -> list[Summary]:
        """A shadow run or a reflection has a summary too, but no place among the arrivals."""
        partitions = self._bus.partitions
        admitted = [it for it in await read_summaries(self._store, partitions, ids) if it and it.state]
        keys = [(task_tables(it.id, partitions).arrivals, time_key(it.admitted_at or 0.0, it.id)) for it in admitted]
        arrivals = await self._store.get(keys) if keys else []
        return [summary for summary, arrival in zip(admitted, arrivals, strict=True) if arrival is not None]

"""The listed tasks that are open. They are not indexed, so a filter or a count reads the summary of each."""

import asyncio

from jitney_core.process import clock
from jitney_core.tasks.repository.index.segments import key_of
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables, task_tables
from jitney_core.tasks.status import Summary

_AT_ONCE = 1_000
_ALWAYS_READ = 2_000
_KEPT_FOR_READINGS = 10


class OpenTasks:
    """A few are read for every question. A reading of many is kept for ten times as long as it took."""

    def __init__(self, tasks: TaskReader) -> None:
        self._tasks = tasks
        self._reading = asyncio.Lock()
        self._kept: list[Summary] = []
        self._kept_until = 0.0
        self._listed: set[str] = set()
        """The keys of those that the last reading found to be listed, which need not be asked again."""

    async def read(self) -> list[Summary]:
        """Some may have ended since."""
        async with self._reading:
            if (started := clock.monotonic()) < self._kept_until:
                return self._kept
            self._kept, found = [], []
            tables = await self._tasks.store.rows([partition_tables(it).open for it in range(self._tasks.partitions)])
            ids = [id for table in tables for id in table]
            for start in range(0, len(ids), _AT_ONCE):
                found += await self._listed_among(ids[start : start + _AT_ONCE])
            self._listed = set(map(key_of, found))
            if len(found) > _ALWAYS_READ:
                self._kept, self._kept_until = found, started + _KEPT_FOR_READINGS * (clock.monotonic() - started)
            return found

    async def _listed_among(self, ids: list[str]) -> list[Summary]:
        """A shadow run or a reflection is open too, but is not among the arrivals."""
        tasks = {key_of(it): it for it in await self._tasks.summaries(ids) if it and it.state and it.ended_at is None}
        new = [key for key in tasks if key not in self._listed]
        places = [(task_tables(tasks[key].id, self._tasks.partitions).arrivals, key) for key in new]
        for key, arrival in zip(new, await self._tasks.store.get(places), strict=True):
            if arrival is None:
                del tasks[key]
        return list(tasks.values())

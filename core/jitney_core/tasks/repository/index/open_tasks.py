"""The listed tasks that are open. They are not indexed, so a filter or a count reads the summary of each."""

import asyncio

from jitney_core.process import clock
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables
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

    async def read(self) -> list[Summary]:
        """Some may have ended since."""
        async with self._reading:
            if (started := clock.monotonic()) < self._kept_until:
                return self._kept
            self._kept, found = [], []
            tables = await self._tasks.store.rows([partition_tables(it).open for it in range(self._tasks.partitions)])
            ids = [id for table in tables for id in table]
            for start in range(0, len(ids), _AT_ONCE):
                found += [it for it in await self._tasks.listed(ids[start : start + _AT_ONCE]) if it.ended_at is None]
            if len(found) > _ALWAYS_READ:
                self._kept, self._kept_until = found, started + _KEPT_FOR_READINGS * (clock.monotonic() - started)
            return found

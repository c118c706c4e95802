"""Keeps the index of finished tasks up to date for the partitions that this supervisor owns, beside the loop."""

from jitney_core.process import clock
from jitney_core.process.upkeep import repeat
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.index import IndexBuilder
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_supervisor.decisions.interface import Decision

_INDEX_SECONDS = 1.0
_SWEEP_SECONDS = 30.0


class Indexing:
    def __init__(self, tasks: TaskRepository, retention_seconds: float) -> None:
        self._builders = [IndexBuilder(tasks, partition) for partition in range(tasks.partitions)]
        self._owned = tasks.writer.owned
        self._retention_seconds = retention_seconds
        self._idle: set[int] = set()
        """The partitions that had nothing to index, and have not changed since."""

    def observe(self, change: PartitionChange, _: Decision) -> None:
        if change.tasks:
            self._idle.discard(change.partition)

    async def keep_indexing(self) -> None:
        await repeat(_INDEX_SECONDS, self._index, after_seconds=_INDEX_SECONDS)

    async def keep_sweeping(self) -> None:
        seconds = min(_SWEEP_SECONDS, self._retention_seconds / 4)
        await repeat(seconds, self._sweep, after_seconds=seconds)

    async def _index(self) -> bool:
        more = False
        for partition in sorted(self._owned.keys() - self._idle):
            if await self._builders[partition].advance():
                more = True
            else:
                self._idle.add(partition)
        return more

    async def _sweep(self) -> None:
        self._idle.clear()
        for partition in sorted(self._owned):
            await self._builders[partition].forget_expired(clock.now() - self._retention_seconds)

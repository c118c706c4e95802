"""What a supervisor's membership does alike on every back end."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from jitney_core.bus.contract import Lane


def range_assignment(index: int, members: int, partitions: int) -> range:
    """As Kafka's range assignor does it: the first members take what does not divide evenly."""
    size, spare = divmod(partitions, members)
    start = index * size + min(index, spare)
    return range(start, start + size + (index < spare))


class GroupMember(ABC):
    """Marks are gathered and written a few times a second, so that marking after every commit costs nothing."""

    def __init__(self) -> None:
        self._assigned: frozenset[int] | Exception = frozenset()
        self._changed = asyncio.Event()
        self._unwritten: dict[Lane, int] = {}

    async def changed(self) -> frozenset[int]:
        """A caller that misses several rebalances gets only the latest assignment."""
        await self._changed.wait()
        if isinstance(self._assigned, Exception):
            raise self._assigned
        self._changed.clear()
        return self._assigned

    async def mark(self, positions: Mapping[Lane, int]) -> None:
        self._unwritten.update(positions)

    async def marks(self, lanes: Collection[Lane]) -> dict[Lane, int]:
        unwritten = self._unwritten.copy()  # First, as they may be written while the others are read.
        marks = await self._read_marks() | unwritten
        return {lane: marks[lane] for lane in lanes if lane in marks}

    def _announce(self, assigned: frozenset[int] | Exception) -> None:
        self._assigned = assigned
        self._changed.set()

    async def _flush_marks(self) -> None:
        if marks := self._unwritten.copy():
            await self._write_marks(marks)
            self._unwritten = dict(self._unwritten.items() - marks.items())

    @abstractmethod
    async def _read_marks(self) -> dict[Lane, int]: ...

    @abstractmethod
    async def _write_marks(self, marks: Mapping[Lane, int]) -> None: ...

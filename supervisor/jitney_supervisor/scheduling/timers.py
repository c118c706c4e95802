"""When to look at a task or a step again. Each has at most one time, and setting another replaces it."""

import heapq
import itertools
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Timers(Generic[T]):
    def __init__(self) -> None:
        self._entries: dict[T, tuple[float, int]] = {}
        self._owners: dict[int, T] = {}
        self._heap: list[tuple[float, int]] = []
        """It may hold times that were since cleared. They name no owner, or a finished task would stay in memory."""
        self._serials = itertools.count()

    def set(self, owner: T, at: float | None) -> None:
        if entry := self._entries.get(owner):
            if entry[0] == at:
                return
            del self._entries[owner], self._owners[entry[1]]
        if at is not None:
            entry = self._entries[owner] = (at, next(self._serials))
            self._owners[entry[1]] = owner
            heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self._entries) + 1_000:
            self._heap = sorted(self._entries.values())

    @property
    def next_at(self) -> float | None:
        while self._heap and self._heap[0][1] not in self._owners:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def time_of(self, owner: T) -> float | None:
        return entry[0] if (entry := self._entries.get(owner)) else None

    def pop_due(self, now: float) -> list[T]:
        due: list[T] = []
        while (at := self.next_at) is not None and at <= now:
            due.append(self._owners[self._heap[0][1]])
            self.set(due[-1], None)
        return due

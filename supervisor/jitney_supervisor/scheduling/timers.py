"""When to look at a task or a step again. Each has at most one time, and setting another replaces it."""

import heapq
import itertools
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Timers(Generic[T]):
    def __init__(self) -> None:
        self._times: dict[T, float] = {}
        self._heap: list[tuple[float, int, T]] = []
        self._serials = itertools.count()

    def set(self, owner: T, at: float | None) -> None:
        if at is None:
            self._times.pop(owner, None)
        elif self._times.get(owner) != at:
            self._times[owner] = at
            heapq.heappush(self._heap, (at, next(self._serials), owner))
        if len(self._heap) > 2 * len(self._times) + 1_000:  # Or a finished task would be kept until its deadline.
            self._heap = sorted((at, next(self._serials), owner) for owner, at in self._times.items())

    @property
    def next_at(self) -> float | None:
        while self._heap and self._times.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop_due(self, now: float) -> list[T]:
        due = []
        while (at := self.next_at) is not None and at <= now:
            owner = heapq.heappop(self._heap)[2]
            del self._times[owner]
            due.append(owner)
        return due

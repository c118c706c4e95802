"""The open tasks that are out of memory, and when each must be loaded again.

There may be millions. So each is held encoded, and its time is in a bare heap, which is smaller than `Timers`.
"""

import heapq
import itertools
from collections import defaultdict

from jitney_core.tasks.dormant import Dormancy, decode_dormancy
from jitney_core.wire import ControlSignal, Selector
from jitney_supervisor.scheduling.unloaded_tasks import UnloadedTasks

LEAD_SECONDS = 5.0
"""A task is loaded this long before it is due, so that reading its journal does not make its timer late."""

_HASTENING = (ControlSignal.PRIORITY_CHANGE, ControlSignal.RESUME)


class DormantTasks:
    def __init__(self) -> None:
        self.by_partition: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
        self.unsaved: defaultdict[int, dict[str, Dormancy | None]] = defaultdict(dict)
        """What has changed since the last drain. None is for a task that a new owner would need at once."""
        self.unloaded = UnloadedTasks()
        """Those among them that are out of memory only because their partition has just been taken over."""
        self._heap: list[tuple[float, str, int, bytes]] = []
        """An entry counts only while its task still has that very row."""
        self._due: dict[str, None] = {}
        """They stay here until they are removed, in case their loading is never finished."""

    def __len__(self) -> int:
        return sum(map(len, self.by_partition.values()))

    @property
    def next_at(self) -> float | None:
        if self._due:
            return 0.0
        while self._heap and not self._counts(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def add(self, partition: int, id: str, row: bytes) -> Dormancy:
        self.by_partition[partition][id], dormancy = row, decode_dormancy(row)
        self.unloaded.add(id, dormancy)
        if dormancy.due_at is not None:
            heapq.heappush(self._heap, (dormancy.due_at - LEAD_SECONDS, id, partition, row))
        if len(self._heap) % 1_000 == 0 and len(self._heap) > 2 * len(self):
            self._heap = sorted(filter(self._counts, self._heap))
        return dormancy

    def remove(self, partition: int, id: str) -> Dormancy | None:
        if (row := self.by_partition[partition].pop(id, None)) is None:
            return None
        self._due.pop(id, None)
        self.unloaded.remove(id, dormancy := decode_dormancy(row))
        return dormancy

    def rouse(self, partition: int, selector: Selector, signal_type: int) -> int:
        """Have those that match loaded as soon as there is room, and count them."""
        count = 0
        for id, row in self.by_partition[partition].items():
            if (dormancy := decode_dormancy(row)).traits.match(selector):
                self._due[id], count = None, count + 1
                if signal_type in _HASTENING:
                    self.unloaded.remove(id, dormancy)
                    self.unloaded.add(id, dormancy, urgent=True)
        return count

    def is_behind(self, now: float) -> bool:
        return (at := self.next_at) is not None and at <= now

    def due(self, now: float, limit: int) -> list[str]:
        while self._heap and self._heap[0][0] <= now and len(self._due) < limit:
            if self._counts(entry := heapq.heappop(self._heap)):
                self._due[entry[1]] = None
        return list(itertools.islice(self._due, max(limit, 0)))

    def _counts(self, entry: tuple[float, str, int, bytes]) -> bool:
        _, id, partition, row = entry
        return self.by_partition[partition].get(id) is row

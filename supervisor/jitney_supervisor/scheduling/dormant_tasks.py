"""The open tasks that are out of memory, and when each must be loaded again."""

from collections import defaultdict
from collections.abc import Iterable

from jitney_core.tasks.dormant import Dormancy
from jitney_core.wire import Selector
from jitney_supervisor.scheduling.timers import Timers

LEAD_SECONDS = 5.0
"""A task is loaded this long before it is due, so that reading its journal does not make its timer late."""


class DormantTasks:
    def __init__(self) -> None:
        self.by_partition: defaultdict[int, dict[str, Dormancy]] = defaultdict(dict)
        self.unsaved: defaultdict[int, dict[str, Dormancy | None]] = defaultdict(dict)
        """What has changed since the last drain. None is for a task that is back in memory."""
        self._timers: Timers[str] = Timers()

    def __len__(self) -> int:
        return sum(map(len, self.by_partition.values()))

    @property
    def next_at(self) -> float | None:
        return self._timers.next_at

    def add(self, partition: int, id: str, dormancy: Dormancy) -> None:
        self.by_partition[partition][id] = dormancy
        self._timers.set(id, None if dormancy.due_at is None else dormancy.due_at - LEAD_SECONDS)

    def remove(self, partition: int, id: str) -> Dormancy | None:
        self._timers.set(id, None)
        return self.by_partition[partition].pop(id, None)

    def rouse(self, ids: Iterable[str]) -> None:
        """Have these loaded as soon as there is room."""
        for id in ids:
            self._timers.set(id, 0.0)

    def matching(self, partition: int, selector: Selector) -> list[str]:
        return [id for id, dormancy in self.by_partition[partition].items() if dormancy.traits.match(selector)]

    def is_behind(self, now: float) -> bool:
        return (at := self.next_at) is not None and at <= now

    def due(self, now: float, limit: int) -> list[str]:
        """They stay due until they are removed, in case their loading is never finished."""
        self.rouse(ids := self._timers.pop_due(now, limit))
        return ids

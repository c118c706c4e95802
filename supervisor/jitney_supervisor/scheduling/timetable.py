"""The schedules of the partitions that one supervisor owns, and when each is next due."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from jitney_core.plans.manifest import Catalogue
from jitney_core.tasks.schedules import StoredSchedule, schedule_home
from jitney_supervisor.scheduling.timers import Timers


class Timetable:
    def __init__(self, partitions: int) -> None:
        self.by_name: dict[str, StoredSchedule] = {}
        self.timers: Timers[str] = Timers()
        self.followed: Catalogue | None = None
        """The catalogue that the schedules were last compared with."""
        self.changed: defaultdict[int, dict[str, StoredSchedule]] = defaultdict(dict)
        """By partition, those that have yet to be committed."""
        self._partitions = partitions

    def home(self, name: str) -> int:
        return schedule_home(name, self._partitions)

    def take(self, schedules: Iterable[StoredSchedule]) -> None:
        self.by_name.update((stored.status.name, stored) for stored in schedules)
        self.followed = None

    def drop(self, partitions: Collection[int]) -> None:
        for name in [name for name in self.by_name if self.home(name) in partitions]:
            del self.by_name[name]
            self.timers.set(name, None)

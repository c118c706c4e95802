"""The tasks with work to do that a new owner has yet to load, in the order in which the queue would serve them.

That order decides which are loaded next. It also says which steps in memory must wait for them.
"""

import itertools
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from jitney_core.tasks.dormant import Dormancy
from jitney_core.tasks.state import Step, Task
from jitney_supervisor.scheduling.fleet import Fleet, LiveAgent, Need, need_of

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[Need]).decode


def pack_needs(steps: Iterable[Step]) -> bytes:
    return _pack(list(dict.fromkeys(map(need_of, steps))))


@dataclass(slots=True, eq=False)
class Cohort:
    """The tasks that have the same needs and priority."""

    needs: list[Need]
    priority: float
    tenants: OrderedDict[str, OrderedDict[str, tuple[float, int]]] = field(default_factory=OrderedDict)
    """Each tenant's tasks by id, with the time of their admission and their offset."""
    unsorted: set[str] = field(default_factory=set)

    def goes_before(self, task: Task, rank: int) -> bool:
        """Tenants of one priority take turns, so only a task's own tenant can be ahead of it by age."""
        if self.priority != rank or task.request.tenant not in self.tenants:
            return self.priority > rank
        admitted_at, _ = next(iter(self._oldest_first(task.request.tenant).values()))
        return admitted_at < (task.admitted_at or 0.0)

    def first(self, count: int) -> Iterator[str]:
        tenants = list(itertools.islice(self.tenants, count))
        for tenant in tenants:
            self.tenants.move_to_end(tenant)
            yield from itertools.islice(self._oldest_first(tenant), count // len(tenants))

    def _oldest_first(self, tenant: str) -> OrderedDict[str, tuple[float, int]]:
        if tenant in self.unsorted:
            self.unsorted.remove(tenant)
            tasks = self.tenants[tenant]
            for id in sorted(tasks, key=tasks.__getitem__):
                tasks.move_to_end(id)
        return self.tenants[tenant]


class UnloadedTasks:
    def __init__(self) -> None:
        self._cohorts: dict[tuple[bytes, float], Cohort] = {}
        self._cohort_keys: dict[str, tuple[bytes, float]] = {}

    def __len__(self) -> int:
        return len(self._cohort_keys)

    def add(self, id: str, dormancy: Dormancy, *, urgent: bool = False) -> None:
        """An `urgent` task goes before every step that could take its slot, since its priority is not known."""
        if (rank := dormancy.rank) is None:
            return
        key = rank.needs, math.inf if urgent else -math.inf if rank.priority is None else rank.priority
        if (cohort := self._cohorts.get(key)) is None:
            cohort = self._cohorts[key] = Cohort(_unpack(rank.needs), key[1])
        if (tenant := dormancy.traits.tenant) not in cohort.tenants:
            cohort.tenants[tenant] = OrderedDict()
        cohort.tenants[tenant][id] = rank.admitted_at, dormancy.traits.offset
        cohort.unsorted.add(tenant)
        self._cohort_keys[id] = key

    def remove(self, id: str, dormancy: Dormancy) -> None:
        if (key := self._cohort_keys.pop(id, None)) is None:
            return
        tenants, tenant = self._cohorts[key].tenants, dormancy.traits.tenant
        del tenants[tenant][id]
        if not tenants[tenant]:
            del tenants[tenant]
        if not tenants:
            del self._cohorts[key]

    def by_free_agent(self, fleet: Fleet) -> dict[LiveAgent, list[Cohort]]:
        """For each agent with a free slot, the cohorts that could use it."""
        cohorts = defaultdict(list)
        for cohort in self._cohorts.values():
            for agent in {candidate.agent for need in cohort.needs for candidate in fleet.free(need)}:
                cohorts[agent].append(cohort)
        return cohorts

    def most_urgent(self, fleet: Fleet, limit: int) -> list[str]:
        """First come those that a free slot is kept for, and then the others by priority."""
        cohorts = sorted(self._cohorts.values(), key=lambda cohort: -cohort.priority)
        awaited = {max(rivals, key=lambda it: it.priority) for rivals in self.by_free_agent(fleet).values()}
        ids: dict[str, None] = {}
        for cohort in [it for it in cohorts if it in awaited][:limit]:
            ids.update(dict.fromkeys(cohort.first(max(1, limit // len(awaited)))))
        for cohort in cohorts:
            if len(ids) >= limit:
                break
            ids.update(dict.fromkeys(cohort.first(limit - len(ids))))
        return list(ids)

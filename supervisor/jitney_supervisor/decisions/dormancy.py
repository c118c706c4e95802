"""A task that only waits, and is not due soon, leaves memory. It comes back when it is due or a record speaks of it.

Invariants:

- An open task of an owned partition is either in memory or dormant. It counts for its tenant in both cases.
- A dormant task's journal does not change. Its row among the open tasks changes in the same commit as its journal, so a
  new owner can trust the row and leave the journal unread.
- What its partition learned meanwhile, a bulk signal or a loss of data, is recorded before any other decision on it.
"""

from collections.abc import Iterable, Mapping

from jitney_core.tasks.dormant import Dormancy, Traits, only_waits
from jitney_core.tasks.events import HistoryLost
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.waits import ForKey
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions import handover, signals
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.dormant_tasks import LEAD_SECONDS

SOON_SECONDS = 10.0
"""A task that is due within this time stays in memory."""
_LOADED_AT_ONCE = 200


class Dormancies:
    def __init__(self, state: State) -> None:
        self._state = state
        self._candidates: dict[Task, None] = {}

    @property
    def next_at(self) -> float | None:
        return self._state.dormant.next_at if self._room > 0 else None

    def due(self) -> list[str]:
        return self._state.dormant.due(self._state.now, min(self._room, _LOADED_AT_ONCE))

    def take_over(self, partition: int, found: Mapping[str, Dormancy]) -> None:
        state = self._state
        for id, dormancy in found.items():
            state.dormant.add(partition, id, dormancy)
        state.tasks.open_by_tenant.update(dormancy.traits.tenant for dormancy in found.values())
        for standing in state.partitions.owned[partition].standing:  # The last owner may not have got to them all.
            selector = AgentMessage.FromString(standing.message).control.selector
            state.dormant.rouse(partition, selector)

    def drop(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            for id in list(self._state.dormant.by_partition[partition]):
                self._forget(partition, id)

    def wake(self, asked: Iterable[str], found: list[Task]) -> list[Task]:
        """Bring back the dormant ones among tasks that were loaded, and return the others."""
        state, others = self._state, {task.id: task for task in found}
        for id in asked if state.dormant else ():
            partition = partition_of(id, state.partitions.count)
            if (dormancy := self._forget(partition, id)) is None:
                continue
            state.partitions.dirty.add(partition)  # If the task has ended or gone, this commit will be refused.
            if (task := others.get(id)) and task.open:
                task.partition = partition
                self._resume(others.pop(id), dormancy)
        return list(others.values())

    def consider(self, tasks: Iterable[Task]) -> None:
        self._candidates.update((task, None) for task in tasks if task.waiting or task.wait)

    def put_away(self) -> None:
        """For a drain, once the tasks' events are sealed and no record is left to decide on."""
        state, candidates, self._candidates = self._state, self._candidates, {}
        for task in candidates:
            if state.tasks.by_id.get(task.id) is not task:
                continue
            if task in state.tasks.unsettled:
                self._candidates[task] = None
            elif only_waits(task):
                timers: list[Task | Step] = [task, *task.steps.values()]
                due_at = min((at for it in timers if (at := state.timers.time_of(it)) is not None), default=None)
                # Tasks in line with short deadlines could otherwise fill the room that their key's holder needs.
                soon_seconds = LEAD_SECONDS if isinstance(task.wait, ForKey) else SOON_SECONDS
                if due_at is None or due_at > state.now + soon_seconds:
                    self._put_away(task, due_at)

    def take_unsaved(self, partition: int) -> dict[str, Dormancy | None]:
        """A task that has ended since it came back has no row any more."""
        by_id, rows = self._state.tasks.by_id, self._state.dormant.unsaved.pop(partition, {})
        return {id: row for id, row in rows.items() if row or (id in by_id and by_id[id].open)}

    @property
    def _room(self) -> int:
        """Due tasks may pass `max_open_tasks`, so that a supervisor that is full of new ones still keeps time."""
        return 2 * self._state.settings.max_open_tasks - len(self._state.tasks.by_id)

    def _put_away(self, task: Task, due_at: float | None) -> None:
        state = self._state
        handover.release(state, task)
        traits = Traits.of(task, state.registry.catalogue.playbook_names)
        dormancy = Dormancy(due_at, traits, state.partitions.owned[task.partition].lost_at)
        state.dormant.add(task.partition, task.id, dormancy)
        state.dormant.unsaved[task.partition][task.id] = dormancy
        state.tasks.open_by_tenant[dormancy.traits.tenant] += 1
        state.partitions.dirty.add(task.partition)

    def _resume(self, task: Task, dormancy: Dormancy) -> None:
        state = self._state
        handover.adopt(state, task)
        state.dormant.unsaved[task.partition][task.id] = self._candidates[task] = None
        if (lost_at := state.partitions.owned[task.partition].lost_at) != dormancy.lost_at:
            state.tasks.record(task, HistoryLost(lost_at))
        signals.apply_standing(state, task)

    def _forget(self, partition: int, id: str) -> Dormancy | None:
        if dormancy := self._state.dormant.remove(partition, id):
            self._state.tasks.uncount(dormancy.traits.tenant)
        return dormancy

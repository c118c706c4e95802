"""A task that only waits, and is not due soon, leaves memory. It comes back when it is due or a record speaks of it.

A takeover uses the same means. A task that is in memory with no step running has a row too, with its `Rank`. A new
owner starts with that task dormant, and loads it a batch at a time, between decisions.

Invariants:

- An open task of an owned partition is either in memory or dormant. It counts for its tenant in both cases.
- A dormant task's journal does not change. Its row among the open tasks changes in the same commit as its journal, so a
  new owner can trust the row and leave the journal unread.
- What its partition learned meanwhile, a bulk signal or a loss of data, is recorded before any other decision on it.
- No step is given a slot that a task with a `Rank`, and out of memory, would have got first. `dispatch` sees to that.
"""

from collections.abc import Iterable, Mapping

import msgspec

from jitney_core.tasks.dormant import Dormancy, Rank, Traits, only_waits
from jitney_core.tasks.events import HistoryLost
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.waits import ForKey, ForOneOf
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions import admission, handover, signals
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.dormant_tasks import LEAD_SECONDS
from jitney_supervisor.scheduling.unloaded_tasks import pack_needs

SOON_SECONDS = 10.0
"""A task that is due within this time stays in memory."""
_LOADED_AT_ONCE = 200
_TAKEN_AT_ONCE = 100
"""Of a takeover's tasks. Every message waits for a batch of them."""
_MOST_STEPS_RANKED = 500
"""A rank takes a look at every step, which for a larger plan would cost more than the decision itself."""

_encode = msgspec.json.Encoder().encode


class Dormancies:
    def __init__(self, state: State) -> None:
        self._state = state
        self._candidates: dict[Task, None] = {}
        self._ranked: set[str] = set()
        """The tasks in memory whose stored row has a `Rank`."""

    @property
    def next_at(self) -> float | None:
        if self._state.dormant.unloaded:
            return 0.0
        return self._state.dormant.next_at if self._room > 0 else None

    def due(self) -> list[str]:
        """A takeover's tasks are loaded even if there is no room, since those in memory may be waiting for them."""
        state = self._state
        due = state.dormant.due(state.now, min(self._room, _LOADED_AT_ONCE))
        return due + state.dormant.unloaded.most_urgent(state.fleet, _TAKEN_AT_ONCE) if state.dormant.unloaded else due

    def take_over(self, partition: int, rows: Mapping[str, bytes]) -> None:
        state = self._state
        state.tasks.open_by_tenant.update(state.dormant.add(partition, id, it).traits.tenant for id, it in rows.items())
        for standing in state.partitions.owned[partition].standing:  # The last owner may not have got to them all.
            signals.rouse(state, partition, AgentMessage.FromString(standing.message))

    def drop(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            for id in list(self._state.dormant.by_partition[partition]):
                self._forget(partition, id)
        self._ranked.intersection_update(self._state.tasks.by_id)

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
        """For each drain, with the tasks whose journals have grown."""
        for task in tasks:
            if task.waiting or task.wait:
                self._candidates[task] = None
            if self._can_be_loaded_late(task):
                self._ranked.add(task.id)
                self._state.dormant.unsaved[task.partition][task.id] = self._dormancy_of(task, _rank_of(task))
            elif task.id in self._ranked:
                self._ranked.remove(task.id)
                self._state.dormant.unsaved[task.partition][task.id] = None

    def put_away(self) -> None:
        """For a drain, once the tasks' events are sealed and no record is left to decide on."""
        state, candidates, self._candidates = self._state, self._candidates, {}
        for task in candidates:
            if state.tasks.by_id.get(task.id) is not task:
                continue
            if task in state.tasks.unsettled:
                self._candidates[task] = None
            elif only_waits(task):
                dormancy = self._dormancy_of(task)
                # Tasks in line with short deadlines could otherwise fill the room that their key's holder needs.
                soon_seconds = LEAD_SECONDS if isinstance(task.wait, ForKey) else SOON_SECONDS
                if dormancy.due_at is None or dormancy.due_at > state.now + soon_seconds:
                    self._put_away(task, dormancy)

    def take_unsaved(self, partition: int) -> dict[str, Dormancy | None]:
        """A task that has ended since it came back has no row any more."""
        by_id, rows = self._state.tasks.by_id, self._state.dormant.unsaved.pop(partition, {})
        return {id: row for id, row in rows.items() if row or (id in by_id and by_id[id].open)}

    @property
    def _room(self) -> int:
        """Due tasks may pass `max_open_tasks`, so that a supervisor that is full of new ones still keeps time."""
        return 2 * self._state.settings.max_open_tasks - len(self._state.tasks.by_id)

    def _can_be_loaded_late(self, task: Task) -> bool:
        """It holds no slot and no place at the planner, and nothing of it counts but its tenant and its rank."""
        state = self._state
        if task.running or not task.open or task.request.beside or task.agenda or task.consultations:
            return False
        if task in state.tasks.unsettled or len(task.steps) > _MOST_STEPS_RANKED:
            return False
        is_being_routed = task in state.planning.unplanned and not (task.wait or state.planning.unplanned[task])
        return task.root is not None or is_being_routed

    def _dormancy_of(self, task: Task, rank: Rank | None = None) -> Dormancy:
        state = self._state
        timers: list[Task | Step] = [task, *task.steps.values()]
        due_at = min((at for it in timers if (at := state.timers.time_of(it)) is not None), default=None)
        traits = Traits.of(task, state.registry.catalogue.playbook_names)
        return Dormancy(due_at, traits, state.partitions.owned[task.partition].lost_at, rank)

    def _put_away(self, task: Task, dormancy: Dormancy) -> None:
        state = self._state
        handover.release(state, task)
        self._ranked.discard(task.id)
        state.dormant.add(task.partition, task.id, _encode(dormancy))
        state.dormant.unsaved[task.partition][task.id] = dormancy
        state.tasks.open_by_tenant[dormancy.traits.tenant] += 1
        state.partitions.dirty.add(task.partition)

    def _resume(self, task: Task, dormancy: Dormancy) -> None:
        state = self._state
        handover.adopt(state, task)
        self._candidates[task] = None
        if dormancy.rank:  # Its row still holds, until its journal grows.
            self._ranked.add(task.id)
        else:
            state.dormant.unsaved[task.partition][task.id] = None
        if (lost_at := state.partitions.owned[task.partition].lost_at) != dormancy.lost_at:
            state.tasks.record(task, HistoryLost(lost_at))
        signals.apply_standing(state, task)
        if task.id in state.set_aside:
            state.set_aside.remove(task.id)
            admission.set_aside(state, task.id)

    def _forget(self, partition: int, id: str) -> Dormancy | None:
        if dormancy := self._state.dormant.remove(partition, id):
            self._state.tasks.uncount(dormancy.traits.tenant)
        return dormancy


def _rank_of(task: Task) -> Rank:
    unblocked = (step for step in task.steps.values() if step.phase is Phase.PENDING and not step.blockers)
    needs = pack_needs(step for step in unblocked if not isinstance(step.wait, ForOneOf))
    return Rank(task.priority if task.paused_until is None else None, task.admitted_at or 0.0, needs)

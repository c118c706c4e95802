"""The only door to the core: `step` takes inputs and the time, and `drain` gives back what was decided.

Invariants:

- Nothing here does I/O or reads a clock, so the same inputs give the same events. Only their salts are random, and the
  caller supplies those.
- Records are decided on in the order given, at a `Tick`, and only once every task that they speak of is in memory.
  Other inputs take effect at once.
- A record counts as read in the same `PartitionChange` as the events and messages that follow from it.
- Memory runs ahead of the store by at most one decision. The caller commits it before the next `step`, and answers a
  change that is refused with `PartitionsDropped`.
- Between decisions, only open tasks are in memory, and of those not the dormant ones. After a takeover, some
  others are missing for a while, and `dormancy` keeps their places.
"""

from collections.abc import Callable, Iterable

from jitney_core.bus import Topic
from jitney_core.crew.degradation import SHARE_UNDER_LOAD, Level
from jitney_core.settings import Settings
from jitney_core.tasks.repository.writing import PartitionChange, TaskChange
from jitney_core.tasks.state import Phase, Task
from jitney_core.tasks.waits import ForModel
from jitney_core.wire import Address, Presence
from jitney_supervisor.decisions import (
    admission,
    dispatch,
    handover,
    progress,
    schedules,
    signals,
)
from jitney_supervisor.decisions.announcing import announce
from jitney_supervisor.decisions.census import take_census
from jitney_supervisor.decisions.dormancy import Dormancies
from jitney_supervisor.decisions.interface import (
    AnswerFound,
    AppsRetired,
    BadRecord,
    CensusWanted,
    ClockStepped,
    CommitWanted,
    Decision,
    Delivery,
    Input,
    LevelsChanged,
    ManifestsFound,
    PartitionsDropped,
    PartitionTaken,
    SetAside,
    TasksLoaded,
    TextRouted,
    Tick,
    WorkersDied,
)
from jitney_supervisor.decisions.keys import lines
from jitney_supervisor.decisions.leases import Leases
from jitney_supervisor.decisions.records import Hearer
from jitney_supervisor.decisions.sealing import Sealer
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.routes import Routes


class Decider:
    def __init__(
        self,
        settings: Settings,
        partitions: int,
        supervisor_id: str,
        now: float,
        *,
        new_salt: Callable[[], bytes],
        verify: bool = False,
    ) -> None:
        """With `verify`, each drain asserts that the queue and the slots agree with the tasks. That is slow."""
        self._state = State(settings, partitions, supervisor_id, now)
        self._leases = Leases(self._state)
        self._sealer = Sealer(self._state, new_salt)
        self._dormancies = Dormancies(self._state)
        self._hearer = Hearer(self._state)
        self._verify = verify
        self._records: list[Delivery | BadRecord] = []
        self._heartbeats: list[Presence] = []
        self._looked_up: set[str] = set()
        self._to_load: list[str] = []
        self._strangers: dict[str, Address] = {}
        self._census_wanted = False

    def step(self, inputs: Iterable[Input], now: float, monotonic: float | None = None) -> None:
        """`now` is the time of day, which is stored. Leases are measured by `monotonic`, if that is another clock."""
        state = self._state
        if now < state.now:  # The clock has been set back. What had come due must not wait for it to catch up.
            for due in state.timers.pop_due(state.now):
                state.timers.set(due, now)
        state.tasks.now, state.fleet.monotonic = now, now if monotonic is None else monotonic
        for input in inputs:
            match input:
                case Delivery() | BadRecord():
                    self._records.append(input)
                case Presence():
                    self._heartbeats.append(input)
                case Tick():
                    self._to_load = self._missing_tasks(due_too=input.caught_up and not self._looked_up)
                    if not self._to_load:
                        self._tick(input)
                case TasksLoaded(asked, found):
                    self._looked_up.update(asked)
                    self._hearer.borrow(self._dormancies.wake(asked, found))
                case PartitionTaken():
                    if input.partition in state.partitions.owned:  # After a loss, every partition is taken afresh.
                        self._drop({input.partition})
                    handover.take(state, input)
                    self._dormancies.take_over(input.partition, input.dormant)
                case PartitionsDropped(partitions):
                    self._drop(set(partitions))
                case CommitWanted(partitions, passed):
                    for lane, offset in passed.items():
                        state.partitions.owned[lane.partition].offsets[lane.topic.value] = offset
                    state.partitions.dirty.update(partitions)
                case TextRouted(task_id, route):
                    if (task := state.tasks.by_id.get(task_id)) and task in state.planning.unplanned:
                        state.planning.unplanned[task], state.tasks.unsettled[task] = route, None
                case AnswerFound(task_id):
                    if task := state.tasks.by_id.get(task_id):
                        state.planning.stored_answers[task_id], state.tasks.unsettled[task] = input, None
                case ManifestsFound(manifests, stored):
                    state.registry.restore(manifests, save=not stored)
                case AppsRetired(kept):
                    state.registry.retire(kept)
                case Routes():
                    state.fleet.follow(input)
                    state.registry.changed = True  # Tasks that wait for a version may have one now.
                case LevelsChanged(levels):
                    self._degrade(levels)
                case ClockStepped(seconds):
                    progress.follow_clock(state, seconds)
                case SetAside(task_id):
                    admission.set_aside(state, task_id)
                case WorkersDied(ids):
                    self._leases.hear_deaths(ids)
                case CensusWanted():
                    self._census_wanted = True

    def drain(self) -> Decision:
        state, outbox = self._state, self._state.outbox
        changes = self._drain_changes()
        decision = Decision(
            at=state.now,
            manifests=state.registry.unsaved,
            changes=changes,
            messages=dict(outbox.messages),
            strangers=list(self._strangers.values()),
            to_load=self._to_load,
            records_left=bool(self._records or self._to_load),
            to_route=state.planning.to_route,
            playbooks=state.registry.playbooks,
            catalogue=state.registry.catalogue,
            tasks_held=len(state.tasks.by_id) + len(state.dormant.unloaded),
            loading=bool(state.dormant.unloaded),
            reflecting=bool(state.reflecting),
            wake_at=state.now if state.turn.left_work else self._next_due(),
            census=take_census(state) if self._census_wanted else None,
        )
        outbox.messages.clear()
        state.registry.unsaved, state.planning.to_route = {}, {}
        self._strangers, self._to_load, self._census_wanted = {}, [], False
        return decision

    def _next_due(self) -> float | None:
        state = self._state
        timers = (state.timers, state.partitions.key_timers, state.timetable.timers, self._dormancies)
        return min((at for it in timers if (at := it.next_at) is not None), default=None)

    def _missing_tasks(self, *, due_too: bool) -> list[str]:
        spoken_of = set(self._dormancies.due() if due_too else ())
        for record in self._records:
            if isinstance(record, Delivery):
                spoken_of.add(record.message.task_id)
                if record.record.lane.topic is Topic.TASKS:
                    spoken_of.add(record.retry_of)
        by_id, owned = self._state.tasks.by_id, self._state.partitions.owned
        if all(not id or id in by_id for id in spoken_of - self._looked_up):
            return []
        # The drain forgets all but our own open tasks. Asking only for what is missing now could go on for ever.
        kept = {id for id in spoken_of if (task := by_id.get(id)) and task.open and task.partition in owned}
        return sorted(spoken_of - kept - {""})

    def _tick(self, tick: Tick) -> None:
        state = self._state
        state.caught_up = tick.caught_up
        state.turn.begin()
        progress.settle(state)
        for heard, record in enumerate(self._records):
            if heard and state.turn.is_over:
                self._records = self._records[heard:]
                return
            self._hearer.hear(record)
            progress.settle(state)  # So that the next record, a gate request say, finds a cancel already in force.
        for presence in self._heartbeats:  # After the reports, or a worker could be judged silent with one unread.
            self._hear_presence(presence)
        self._records, self._heartbeats, self._looked_up = [], [], set()
        if tick.caught_up:
            self._leases.expire_the_dead()
            progress.wake(state)
            lines.free_overdue(state)
            schedules.start_due(state)
        progress.settle(state)
        if tick.caught_up and not tick.stopping:
            progress.resume(state)
            dispatch.dispatch(state)
            progress.settle(state)

    def _hear_presence(self, presence: Presence) -> None:
        state = self._state
        if presence.address.id == state.supervisor_id:
            self._leases.hear_echo(presence)
            signals.retire_standing(state)
            state.subscribers.sweep(state.now)
        elif presence.role == "worker":
            self._leases.hear_worker(presence)
        state.fleet.hear_waits(presence)
        if state.registry.hear(presence, state.fleet.monotonic):
            self._strangers.pop(presence.address.id, None)
        else:
            self._strangers[presence.address.id] = presence.address

    def _drop(self, partitions: set[int]) -> None:
        handover.drop(self._state, partitions)
        self._dormancies.drop(partitions)
        self._hearer.drop(partitions)
        self._records = [it for it in self._records if it.record.lane.partition not in partitions]

    def _degrade(self, levels: frozenset[int]) -> None:
        state = self._state
        if Level.NO_MODEL in state.degraded - levels:
            for task in state.tasks.by_id.values():
                for step in task.steps.values():
                    if step.wait == ForModel():
                        state.timers.set(step, state.now)
        share = SHARE_UNDER_LOAD if Level.LOAD in levels else 1
        state.degraded, state.planning.capacity.limit = levels, max(int(state.settings.planner.max_tasks * share), 1)

    def _drain_changes(self) -> list[PartitionChange]:
        state, tasks, outbox = self._state, self._state.tasks, self._state.outbox
        changed: dict[int, list[TaskChange]] = {}
        for task in tasks.changed:
            change = TaskChange.take_from(task, self._sealer.seal(task))
            changed.setdefault(task.partition, []).append(change)
            announced = list(announce(change))
            outbox.messages[task.partition] += announced + state.subscribers.copies(task, announced)
            if self._verify:
                self._check_places(task)
        self._dormancies.consider(tasks.changed)
        if state.caught_up and not (self._records or self._to_load):  # Or a task that a record awaits could leave.
            self._dormancies.put_away()
        changes = []
        for partition in sorted(state.partitions.dirty.union(outbox.messages)):
            self._sealer.stamp(outbox.messages[partition])
            ownership = state.partitions.owned[partition]
            ownership.serial += 1
            dead_letters = outbox.dead_letters.pop(partition, [])
            key_lines = state.partitions.key_lines[partition].take_changes()
            timetable = list(state.timetable.changed.pop(partition, {}).values())
            changes.append(
                PartitionChange(partition, ownership, changed.get(partition, []), dead_letters, key_lines, timetable)
            )
            changes[-1].dormant = self._dormancies.take_unsaved(partition)
        for task in [*tasks.changed, *self._hearer.end_decision()]:
            if not (task.open and task.partition in state.partitions.owned) and tasks.by_id.get(task.id) is task:
                del tasks.by_id[task.id]
        tasks.changed, self._looked_up, state.partitions.dirty = {}, set(), set()
        return changes

    def _check_places(self, task: Task) -> None:
        for step in task.steps.values():
            has_slot, is_queued = step in self._state.fleet.slots, step in self._state.queue
            assert has_slot == (step.phase is Phase.RUNNING), f"{task.id}: {step.id} is {step.phase}, unlike its slot"
            assert not is_queued or step.phase is Phase.PENDING, f"{task.id}: {step.id} is {step.phase}, and queued"

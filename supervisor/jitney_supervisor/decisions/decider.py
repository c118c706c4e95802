"""The core's face. The loop gives it letters and the time, and commits what it finds in the world's shares."""

from collections.abc import Iterable
from functools import partial

import msgspec

from jitney_core import limits
from jitney_core.bus import Lane, Topic
from jitney_core.tasks.events import HistoryLost
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.state import Phase, Task
from jitney_core.tasks.view import status_of
from jitney_core.wire import ControlSignal, Presence, SignalAnswer
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions import admission, dispatch, feedback, progress, reflection, reports, reviews, signals
from jitney_supervisor.decisions.leases import Leases
from jitney_supervisor.decisions.world import Letter, Share, World
from jitney_supervisor.routing.route import Route


class Decider:
    def __init__(self, world: World) -> None:
        self.world = world
        self._leases = Leases(world)
        self._visitors: dict[Task, None] = {}
        self._put_back: dict[str, bool] = {}
        """Retries that wait for a commit, and whether there has been one."""

    def take(self, partition: int, ownership: Ownership, tasks: list[Task]) -> None:
        world = self.world
        world.shares[partition] = Share(partition, ownership)
        for task in sorted(tasks, key=lambda task: (task.admitted_at or 0, task.origin[1])):
            task.partition = partition
            self._adopt(task)
            if ownership.loss_pending:
                world.record(task, HistoryLost(ownership.lost_at))
        ownership.loss_pending = False  # It is committed with those events, so a crash cannot leave a task untold.

    def drop(self, partition: int) -> None:
        world = self.world
        del world.shares[partition]
        self._put_back = {
            id: it for id, it in self._put_back.items() if partition_of(id, world.partitions) != partition
        }
        for task in [task for task in world.tasks.values() if task.partition == partition]:
            if task.open:
                world.count(task, -1)
            del world.tasks[task.id]
            world.unplanned.pop(task, None)
            world.planner.release(task)
            world.unsettled.pop(task, None)
            world.timers.set(task, None)
            for step in task.steps.values():
                world.queue.discard(step)
                world.fleet.release(step)
                world.timers.set(step, None)

    def lend(self, tasks: Iterable[Task]) -> None:
        """Stored tasks that are not open here, and that this batch speaks of."""
        for task in tasks:
            task.partition = partition_of(task.id, self.world.partitions)
            self.world.tasks[task.id] = task
            self._visitors[task] = None
            if task.open and (share := self.world.shares.get(task.partition)):
                share.dirty = True  # Another supervisor admitted it, so this commit will fail and drop the partition.
                self._adopt(task)

    def hear_presence(self, presence: Presence) -> bool:
        """Whether the process's manifest is known."""
        world = self.world
        if presence.address.id == world.supervisor_id:
            self._leases.hear_echo(presence)
            for share in world.shares.values():
                signals.retire_standing(world, share)
        elif presence.role == "worker":
            self._leases.hear_worker(presence)
        return world.registry.hear(presence, world.now)

    def hear_route(self, task: Task, route: Route) -> None:
        if task in self.world.unplanned:
            self.world.unplanned[task], self.world.unsettled[task] = route, None

    def wake(self) -> None:
        """Look again at whatever has come due, and at whatever a new manifest may help."""
        world = self.world
        for due in world.timers.pop_due(world.now):
            task = due if isinstance(due, Task) else due.task
            world.unsettled[task] = None
            if not isinstance(due, Task):
                task.touched.append(due)
        if world.registry.changed:
            world.registry.changed = False
            world.unsettled.update(dict.fromkeys(task for task in world.unplanned if task.wait))

    def hear(self, letter: Letter) -> None:
        world, message, lane = self.world, letter.message, letter.record.lane
        if lane.topic is Topic.CONTROL and message.control.HasField("selector"):
            signals.hear_bulk(world, letter)
        elif (home := partition_of(message.task_id, world.partitions)) != lane.partition or self._must_wait(letter):
            message.forwarded_from.CopyFrom(letter.origin)
            message.sender_id = message.sender_id or "unknown"
            world.send(lane.partition, Lane(lane.topic, home), message.task_id, message)
        else:
            if (task := world.tasks.get(message.task_id)) is None:
                self.lend([task := Task(message.task_id)])
            world.guard(task, self._deliver, task, letter)
        progress.settle(world)  # So that the next letter, a gate request say, finds a cancel already in force.

    def settle(self) -> None:
        progress.settle(self.world)

    def assign(self) -> None:
        progress.settle(self.world)
        dispatch.dispatch(self.world)

    def committed(self, tasks: Iterable[Task]) -> None:
        """Forget the tasks that are not open. The store has them."""
        for task in [*tasks, *self._visitors]:
            foreign = task.partition not in self.world.shares
            if (foreign or not task.open) and self.world.tasks.get(task.id) is task:
                del self.world.tasks[task.id]
        self._visitors.clear()
        self._put_back = dict.fromkeys(self._put_back, True)

    def _adopt(self, task: Task) -> None:
        world = self.world
        task.serial = next(world.serials)
        task.touched = [step for step in task.steps.values() if not (step.finished or step.blockers)]
        world.tasks[task.id], world.unsettled[task] = task, None
        world.count(task, +1)
        for step in task.touched:
            if step.phase is Phase.RUNNING:  # Now, since its first look may end it, and its worker must then be told.
                world.fleet.hold(step, world.now)

    def _must_wait(self, letter: Letter) -> bool:
        """A retry of a task that is held here goes round once more.

        That task's partition may have had a new owner for a while, with writes that this supervisor has not seen. A
        commit there will tell, and the task is then read from the store.
        """
        world, id, request = self.world, letter.message.task_id, letter.message.task_request
        if letter.record.lane.topic is not Topic.TASKS or (self._put_back.get(id) and self._put_back.pop(id)):
            return False
        earlier = world.tasks.get(request.retry_of or request.parameters.get("jitney.retry_of", ""))
        if earlier is None or earlier in self._visitors or earlier.partition not in world.shares:
            return False
        world.shares[earlier.partition].dirty, self._put_back[id] = True, False
        return True

    def _deliver(self, task: Task, letter: Letter) -> None:
        match letter.record.lane.topic:
            case Topic.REPORTS if letter.message.report.reflection:
                reflection.hear(self.world, task, letter.message.report.reflection)
            case Topic.REPORTS:
                reports.hear(self.world, task, letter.message)
            case Topic.TASKS:
                admission.admit(self.world, task, letter)
            case Topic.REVIEWS:
                reviews.hear(self.world, task, letter)
            case Topic.CONTROL if letter.message.control.type == ControlSignal.STATUS_QUERY:
                self.world.answer(letter, self._status(task))
            case Topic.CONTROL if letter.message.control.type == ControlSignal.FEEDBACK:
                feedback.hear(self.world, task, letter)
            case Topic.CONTROL:
                signals.hear(self.world, task, letter)

    def _status(self, task: Task) -> SignalAnswer:
        if task.admitted_at is None:
            return SignalAnswer(outcome="unknown_so_far")
        status = status_of(task, partial(dispatch.wait_in_queue, self.world.fleet, self.world.queue))
        if len(encoded := msgspec.json.encode(status)) > limits.RECORD_BYTES - 4_096:
            encoded = msgspec.json.encode(msgspec.structs.replace(status, steps=[]))
        return SignalAnswer(outcome="already_finished" if task.ended else "applied", status=encoded)

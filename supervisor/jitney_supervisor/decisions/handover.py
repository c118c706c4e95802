"""A partition's open tasks enter memory when it is taken over, and leave it when it is given up."""

from jitney_core.bus import Lane, Record, Topic
from jitney_core.tasks.events import HistoryLost
from jitney_core.tasks.state import Phase, Task
from jitney_supervisor.decisions.interface import PartitionTaken
from jitney_supervisor.decisions.keys import lines
from jitney_supervisor.decisions.state import State


def take(state: State, taken: PartitionTaken) -> None:
    ownership = taken.ownership
    state.partitions.owned[taken.partition] = ownership
    state.partitions.dirty.add(taken.partition)  # The commit renews the bus's copy of the offsets.
    if ownership.epoch > 1:
        state.outbox.messages[taken.partition] += state.subscribers.take_over(taken.partition)
    lines.take(state, taken.partition, taken.key_places or {})
    state.timetable.take(taken.schedules)
    for task in sorted(taken.open_tasks, key=lambda task: (task.admitted_at or 0, task.origin[1])):
        task.partition = taken.partition
        adopt(state, task)
        if ownership.loss_pending:
            state.tasks.record(task, HistoryLost(ownership.lost_at))
    ownership.loss_pending = False  # It is committed with those events, so a crash cannot leave a task untold.
    for topic, (start, stop) in ownership.expired.items():
        first = Record(Lane(Topic(topic), taken.partition), start, state.now, None, None)
        reason = f"The records at offsets {start} to {stop - 1} left the bus before any supervisor had read them."
        state.outbox.refuse(first, "expired_unread", reason, state.now)
    ownership.expired = {}


def adopt(state: State, task: Task) -> None:
    task.touched = [step for step in task.steps.values() if not (step.finished or step.blockers)]
    state.tasks.by_id[task.id], state.tasks.unsettled[task] = task, None
    state.tasks.count_open(task)
    for step in task.touched:
        # The slot is registered before the task is first examined. That may end the step, and the stop message
        # goes only to a worker that holds a slot.
        if step.phase is Phase.RUNNING:
            state.fleet.hold(step, state.now)


def drop(state: State, partitions: set[int]) -> None:
    for partition in partitions:
        del state.partitions.owned[partition]
        lines.drop(state, partition)
    state.timetable.drop(partitions)
    for task in [task for task in state.tasks.by_id.values() if task.partition in partitions]:
        release(state, task)


def release(state: State, task: Task) -> None:
    state.tasks.count_closed(task)
    del state.tasks.by_id[task.id]
    state.tasks.unsettled.pop(task, None)
    state.planning.forget(task)
    state.turn.forget(task)
    state.large_inputs.forget(task)
    state.timers.set(task, None)
    for step in task.steps.values():
        state.queue.discard(step)
        state.fleet.release(step)
        state.timers.set(step, None)

"""Cancel, priority, pause, resume and status. Every signal gets an answer, whatever state its task is in."""

from jitney_core.bus import Lane, Topic
from jitney_core.errors import shorten
from jitney_core.plans.names import AmbiguousName
from jitney_core.settings import Settings
from jitney_core.tasks import events
from jitney_core.tasks.dormant import Traits
from jitney_core.tasks.repository.ownership import StandingSignal
from jitney_core.tasks.requests import clamp_priority
from jitney_core.tasks.state import Task
from jitney_core.wire import AgentMessage, ControlSignal, Selector, SignalAnswer
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import State, Tasks

_FOR_SCHEDULES = (ControlSignal.PAUSE, ControlSignal.RESUME)
_STANDING_SECONDS = 600.0
"""How long a bulk signal outlasts its backlog, for tasks that are still being forwarded or routed."""
_STEERING = (ControlSignal.CANCEL, ControlSignal.PAUSE, ControlSignal.RESUME)
"""These come too late for a task that is undoing."""


def fault_of(message: AgentMessage) -> str | None:
    signal = message.control
    if signal.type not in ControlSignal.SignalType.values():
        return f"The signal's type is {signal.type}, which this version does not know. Nothing was cancelled."
    if signal.type == ControlSignal.CANCEL and signal.HasField("new_priority"):
        return "The signal has new_priority and no type, which would mean CANCEL. Set the type to PRIORITY_CHANGE."
    if signal.type == ControlSignal.CANCEL and signal.HasField("score"):
        return "The signal has a score and no type, which would mean CANCEL. Set the type to FEEDBACK."
    if signal.type == ControlSignal.CANCEL and (signal.name or signal.value):
        return "The signal has a name or a value and no type, which would mean CANCEL. Set the type to SEND."
    if signal.type == ControlSignal.SEND and signal.HasField("selector"):
        return "A named signal goes to one task. Give a task_id, and no selector."
    if signal.type == ControlSignal.ERASE and signal.HasField("selector"):
        return "An ERASE goes to one task. Give a task_id, and no selector."
    if signal.schedule and (message.task_id or signal.HasField("selector") or signal.type not in _FOR_SCHEDULES):
        return "A signal for a schedule must be PAUSE or RESUME, and can have no task_id or selector."
    if signal.HasField("selector"):
        selector = signal.selector
        if message.task_id or signal.type in (ControlSignal.STATUS_QUERY, ControlSignal.FEEDBACK):
            return "A signal with a selector can have no task_id, and cannot be a STATUS_QUERY or FEEDBACK."
        if not (selector.HasField("tenant") or selector.playbook or selector.labels):
            return "The selector is empty, and would match every task. Give a tenant, a playbook or labels."
    return None


def hear(state: State, task: Task, delivery: Delivery) -> None:
    """A signal for a task that has not arrived goes into the journal that the task will have."""
    if task.ended or (task.undoing and delivery.message.control.type in _STEERING):
        outcome = "applied" if delivery.id in task.signals else "already_finished"
    else:
        _apply(state.tasks, state.settings, task, delivery.id, delivery.message)
        outcome = "applied" if task.open else "unknown_so_far"
    state.outbox.answer(delivery, SignalAnswer(outcome=outcome))


def hear_bulk(state: State, delivery: Delivery) -> None:
    """A bulk signal is passed to every partition, saying which tasks it covers. Each partition then answers it."""
    message, partition = delivery.message, delivery.record.lane.partition
    try:
        state.registry.catalogue.playbook_names.resolve(message.control.selector.playbook)
    except AmbiguousName as error:
        state.outbox.refuse(delivery.record, "bad_signal", str(error), state.now)
        state.outbox.answer(delivery, SignalAnswer(outcome="refused", reason=str(error)))
        return
    message.message_id = delivery.id
    if not delivery.task_ends:
        standing = _stand(state, partition, message)
        state.outbox.answer(delivery, SignalAnswer(outcome="applied", matched=standing.matched))
        return
    message.control.selector.before.update(delivery.task_ends)
    for owned in state.partitions.owned:  # At once, since this very batch may hold some of those tasks.
        _stand(state, owned, message)
    _broadcast(state, partition, message)


def apply_standing(state: State, task: Task) -> None:
    named_at = task.first_at if task.reprioritised and task.first_at != task.admitted_at else None
    for standing in state.partitions.owned[task.partition].standing:
        message = AgentMessage.FromString(standing.message)
        overruled = named_at is not None and named_at >= standing.received_at
        if overruled and message.control.type == ControlSignal.PRIORITY_CHANGE:
            continue  # While the task was unread, a later signal gave it a priority of its own.
        if _matches(state, task, _selector_of(state, task.partition, message)):
            _apply(state.tasks, state.settings, task, message.message_id, message)


def rouse(state: State, partition: int, message: AgentMessage) -> int:
    """Have the dormant tasks that a bulk signal selects loaded, and count them. Each gets it as it is loaded."""
    return state.dormant.rouse(partition, _selector_of(state, partition, message), message.control.type)


def retire_standing(state: State) -> None:
    """Forget old bulk signals. A task that is unread here may belong to any partition, so until then remind all."""
    is_full = len(state.tasks.by_id) + len(state.dormant.unloaded) >= state.settings.max_open_tasks
    for partition, ownership in state.partitions.owned.items():
        for standing in list(ownership.standing):
            if (idle_seconds := state.now - max(standing.received_at, standing.needed_at)) < _STANDING_SECONDS / 2:
                continue
            message = AgentMessage.FromString(standing.message)
            unread = ownership.offsets.get(Topic.TASKS, 0) < message.control.selector.before.get(partition, 0)
            if unread or (is_full and state.now < standing.received_at + state.settings.retention_seconds):
                standing.needed_at = state.now
                _broadcast(state, partition, message)
            elif idle_seconds > _STANDING_SECONDS and not state.dormant.is_behind(state.now):
                ownership.standing.remove(standing)


def _broadcast(state: State, source: int, message: AgentMessage) -> None:
    for partition in range(state.partitions.count):
        state.outbox.send(source, Lane(Topic.CONTROL, partition), "", message)


def _stand(state: State, partition: int, message: AgentMessage) -> StandingSignal:
    """Apply a bulk signal to a partition's open tasks, once, and keep it for those still to be read."""
    state.partitions.dirty.add(partition)
    ownership = state.partitions.owned[partition]
    for standing in ownership.standing:
        if AgentMessage.FromString(standing.message).message_id == message.message_id:
            standing.needed_at = state.now
            return standing
    selector = _selector_of(state, partition, message)
    tasks = [it for it in state.tasks.by_id.values() if it.partition == partition and _matches(state, it, selector)]
    for task in tasks:
        _apply(state.tasks, state.settings, task, message.message_id, message)
    dormant = rouse(state, partition, message)
    ownership.standing.append(StandingSignal(message.SerializeToString(), state.now, matched=len(tasks) + dormant))
    return ownership.standing[-1]


def _selector_of(state: State, partition: int, message: AgentMessage) -> Selector:
    """With its offsets as journals have them, so that it also selects the tasks that came on an earlier bus."""
    selector, ownership = Selector(), state.partitions.owned[partition]
    selector.CopyFrom(message.control.selector)
    selector.before.update({number: ownership.task_offset(number, end) for number, end in selector.before.items()})
    return selector


def _matches(state: State, task: Task, selector: Selector) -> bool:
    return task.open and Traits.of(task, state.registry.catalogue.playbook_names).match(selector)


def _apply(tasks: Tasks, settings: Settings, task: Task, id: str, message: AgentMessage) -> None:
    if id in task.signals or task.cancel or (task.undoing and message.control.type in _STEERING):
        return
    signal = message.control
    by, reason = shorten(message.sender_id, 200), shorten(signal.reason)
    match signal.type:
        case ControlSignal.CANCEL:
            tasks.record(task, events.CancelRequested(id, by, reason, signal.undo or not signal.HasField("undo")))
        case ControlSignal.PRIORITY_CHANGE:
            tasks.record(task, events.PriorityChanged(id, clamp_priority(signal.new_priority), by, reason))
        case ControlSignal.PAUSE:
            tasks.record(task, events.Paused(id, tasks.now + settings.pause_seconds, by, reason))
        case ControlSignal.RESUME:
            tasks.record(task, events.Resumed(id, by, reason))

"""Cancel, priority, pause, resume and status. Every signal gets an answer, whatever state its task is in."""

from jitney_core.bus import Lane, Topic
from jitney_core.errors import shorten
from jitney_core.plans.names import AmbiguousName
from jitney_core.tasks import events
from jitney_core.tasks.repository.ownership import StandingSignal
from jitney_core.tasks.requests import clamp_priority
from jitney_core.tasks.state import Task
from jitney_core.wire import AgentMessage, ControlSignal, Selector, SignalAnswer
from jitney_supervisor.decisions.world import Letter, Share, World

_STANDING_SECONDS = 600.0
"""How long a bulk signal outlasts its backlog, for tasks that are still being forwarded or routed."""


def fault_of(message: AgentMessage) -> str | None:
    signal = message.control
    if signal.type not in ControlSignal.SignalType.values():
        return f"The signal's type is {signal.type}, which this version does not know. Nothing was cancelled."
    if signal.type == ControlSignal.CANCEL and signal.HasField("new_priority"):
        return "The signal has new_priority and no type, which would mean CANCEL. Set the type to PRIORITY_CHANGE."
    if signal.type == ControlSignal.CANCEL and signal.HasField("score"):
        return "The signal has a score and no type, which would mean CANCEL. Set the type to FEEDBACK."
    if signal.HasField("selector"):
        selector = signal.selector
        if message.task_id or signal.type in (ControlSignal.STATUS_QUERY, ControlSignal.FEEDBACK):
            return "A signal with a selector can have no task_id, and cannot be a STATUS_QUERY or FEEDBACK."
        if not (selector.HasField("tenant") or selector.playbook or selector.labels):
            return "The selector is empty, and would match every task. Give a tenant, a playbook or labels."
    return None


def hear(world: World, task: Task, letter: Letter) -> None:
    """A signal for a task that has not arrived goes into the journal that the task will have."""
    if task.ended:
        outcome = "applied" if letter.id in task.signals else "already_finished"
    else:
        _apply(world, task, letter.id, letter.message)
        outcome = "applied" if task.open else "unknown_so_far"
    world.answer(letter, SignalAnswer(outcome=outcome))


def _spread(world: World, letter: Letter, ends: dict[int, int]) -> None:
    """Pass a bulk signal to every partition, to cover the tasks that had been published by now."""
    message = AgentMessage()
    message.CopyFrom(letter.message)
    message.message_id = letter.id
    message.control.selector.before.update(ends)
    for share in world.shares.values():  # At once, since this very batch may hold some of those tasks.
        _stand(world, share, message)
    _broadcast(world, letter.record.lane.partition, message)


def hear_bulk(world: World, letter: Letter) -> None:
    try:
        world.registry.catalogue.playbook_names.resolve(letter.message.control.selector.playbook)
    except AmbiguousName as error:
        world.refuse(letter.record, "bad_signal", str(error))
        world.answer(letter, SignalAnswer(outcome="refused", reason=str(error)))
        return
    if letter.task_ends:
        _spread(world, letter, letter.task_ends)
    else:
        letter.message.message_id = letter.id
        standing = _stand(world, world.shares[letter.record.lane.partition], letter.message)
        world.answer(letter, SignalAnswer(outcome="applied", matched=standing.matched))


def apply_standing(world: World, task: Task) -> None:
    named_at = task.first_at if task.reprioritised and task.first_at != task.admitted_at else None
    for standing in world.shares[task.partition].ownership.standing:
        message = AgentMessage.FromString(standing.message)
        overruled = named_at is not None and named_at >= standing.received_at
        if overruled and message.control.type == ControlSignal.PRIORITY_CHANGE:
            continue  # While the task was unread, a later signal gave it a priority of its own.
        if _matches(task, message.control.selector):
            _apply(world, task, message.message_id, message)


def retire_standing(world: World, share: Share) -> None:
    """A task that is unread here may belong to any partition, so all are reminded while there may be one."""
    ownership, is_full = share.ownership, len(world.tasks) >= world.settings.max_open_tasks
    for standing in list(ownership.standing):
        if (idle_seconds := world.now - max(standing.received_at, standing.needed_at)) < _STANDING_SECONDS / 2:
            continue
        message = AgentMessage.FromString(standing.message)
        unread = ownership.offsets.get(Topic.TASKS, 0) < message.control.selector.before.get(share.number, 0)
        if unread or (is_full and world.now < standing.received_at + world.settings.retention_seconds):
            standing.needed_at = world.now
            _broadcast(world, share.number, message)
        elif idle_seconds > _STANDING_SECONDS:
            ownership.standing.remove(standing)


def _broadcast(world: World, source: int, message: AgentMessage) -> None:
    for partition in range(world.partitions):
        world.send(source, Lane(Topic.CONTROL, partition), "", message)


def _stand(world: World, share: Share, message: AgentMessage) -> StandingSignal:
    """Apply a bulk signal to a partition's open tasks, once, and keep it for those still to be read."""
    share.dirty = True
    for standing in share.ownership.standing:
        if AgentMessage.FromString(standing.message).message_id == message.message_id:
            standing.needed_at = world.now
            return standing
    selector = message.control.selector
    tasks = [task for task in world.tasks.values() if task.partition == share.number and _matches(task, selector)]
    for task in tasks:
        _apply(world, task, message.message_id, message)
    share.ownership.standing.append(StandingSignal(message.SerializeToString(), world.now, matched=len(tasks)))
    return share.ownership.standing[-1]


def _matches(task: Task, selector: Selector) -> bool:
    partition, offset = task.origin
    return (
        task.open
        and offset < selector.before.get(partition, 0)
        and (not selector.HasField("tenant") or selector.tenant == task.request.tenant)
        and (not selector.playbook or _runs(task, selector.playbook))
        and all(task.request.labels.get(key) == value for key, value in selector.labels.items())
    )


def _runs(task: Task, playbook: str) -> bool:
    """The task has its playbook's full name only if another app had the bare one when it was planned."""
    app = task.planned.plan.app if task.planned else ""
    if app:
        return playbook in (task.playbook, f"{app}.{task.playbook}")
    return playbook == task.playbook or bool(task.planned and task.playbook and playbook.endswith(f".{task.playbook}"))


def _apply(world: World, task: Task, id: str, message: AgentMessage) -> None:
    if id in task.signals or task.cancel:
        return
    signal = message.control
    by, reason = shorten(message.sender_id, 200), shorten(signal.reason)
    match signal.type:
        case ControlSignal.CANCEL:
            world.record(task, events.CancelRequested(id, by, reason))
        case ControlSignal.PRIORITY_CHANGE:
            world.record(task, events.PriorityChanged(id, clamp_priority(signal.new_priority), by, reason))
        case ControlSignal.PAUSE:
            world.record(task, events.Paused(id, world.now + world.settings.pause_seconds, by, reason))
        case ControlSignal.RESUME:
            world.record(task, events.Resumed(id, by, reason))

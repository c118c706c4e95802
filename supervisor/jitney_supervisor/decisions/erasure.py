"""Erasing a task that has ended. `Erased` is its last event, so whatever comes for it later is turned away."""

from jitney_core.bus import Topic
from jitney_core.tasks.events import Erased
from jitney_core.tasks.state import Task
from jitney_core.wire import ControlSignal, SignalAnswer
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import State


def hear(state: State, task: Task, delivery: Delivery) -> None:
    message = delivery.message
    if task.open and task.undoing and message.control.HasField("undo") and not message.control.undo:
        state.tasks.close(task, task.undoing.outcome)
        state.outbox.answer(delivery, SignalAnswer(outcome="applied"))
    elif task.ended is None:
        why = "has not ended. Cancel it first" if task.open else "is unknown. It may have expired"
        state.outbox.answer(delivery, SignalAnswer(outcome="refused", reason=f"Task {task.id!r} {why}."))
    elif task.fresh:  # Its result is made from its state at the commit, so the signal comes again after that.
        message.message_id = delivery.id
        state.outbox.send(task.partition, delivery.record.lane, task.id, message)
    else:
        tenant, retry_of = task.request.tenant, task.request.retry_of
        state.tasks.record(task, Erased(task.ended.state, tenant, retry_of, task.admitted_at, task.ended_at))
        state.outbox.answer(delivery, SignalAnswer(outcome="applied"))


def turns_away(state: State, task: Task, delivery: Delivery) -> bool:
    """Whether the task is erased, and the record could add to its journal. It then leaves no dead letter either."""
    if not task.erased:
        return False
    message, topic = delivery.message, delivery.record.lane.topic
    signal = message.control.type if topic is Topic.CONTROL else None
    if topic is Topic.TASKS or signal == ControlSignal.STATUS_QUERY or message.report.key_message:
        return False
    if signal == ControlSignal.ERASE:
        state.outbox.answer(delivery, SignalAnswer(outcome="applied"))
    elif signal == ControlSignal.FEEDBACK or topic is Topic.REVIEWS:
        state.outbox.answer(delivery, SignalAnswer(outcome="refused", reason=f"Task {task.id!r} has been erased."))
    elif topic is Topic.CONTROL:
        state.outbox.answer(delivery, SignalAnswer(outcome="already_finished"))
    return True

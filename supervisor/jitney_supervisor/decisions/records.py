"""Each record is marked as read, and goes to the rule for its kind or on to the partition that it belongs in."""

from jitney_core.bus import Lane, Topic
from jitney_core.tasks.state import Task
from jitney_core.wire import ControlSignal, SignalAnswer
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions import (
    admission,
    dispatch,
    erasure,
    feedback,
    handover,
    mail,
    reflection,
    reports,
    reviews,
    schedules,
    signals,
)
from jitney_supervisor.decisions.interface import (
    BadRecord,
    Delivery,
)
from jitney_supervisor.decisions.keys import claims, lines
from jitney_supervisor.decisions.state import State


class Hearer:
    def __init__(self, state: State) -> None:
        self._state = state
        self._borrowed: dict[Task, None] = {}
        """Tasks that are in memory only because a record speaks of them."""
        self._deferred_retries: dict[str, bool] = {}
        """Retries that wait for a commit, and whether there has been one."""

    def hear(self, input: Delivery | BadRecord) -> None:
        state, record, lane = self._state, input.record, input.record.lane
        ownership = state.partitions.owned[lane.partition]
        ownership.offsets[lane.topic.value], ownership.published_at[lane.topic.value] = record.offset + 1, record.at
        state.partitions.dirty.add(lane.partition)
        if isinstance(input, BadRecord):
            state.outbox.refuse(record, input.code, input.reason, state.now)
            if input.signal is not None:
                refusal = SignalAnswer(outcome="refused", reason=input.reason)
                state.outbox.answer(Delivery(record, input.signal), refusal)
            return
        message = input.message
        is_named = message.message_id or message.HasField("forwarded_from")
        if ownership.earlier_tasks and lane.topic is Topic.CONTROL and not is_named:
            # Its offset alone could be that of another signal on an earlier bus, and it would pass for a repeat.
            message.message_id = f"{input.id}-{record.at:.3f}"
        if message.HasField("subscription"):
            state.outbox.messages[lane.partition] += state.subscribers.hear(message, state.now)
        elif lane.topic is Topic.CONTROL and message.control.HasField("selector"):
            signals.hear_bulk(state, input)
        elif lane.topic is Topic.CONTROL and message.control.schedule:
            schedules.hear(state, input)
        elif message.report.key_message and not message.task_id:
            lines.hear(state, input)
        elif (home := lines.route(state, input)) != lane.partition or self._defer(input):
            message.forwarded_from.CopyFrom(input.origin)
            message.sender_id = message.sender_id or "unknown"
            state.outbox.send(lane.partition, Lane(lane.topic, home), message.task_id, message)
        else:
            if (task := state.tasks.by_id.get(message.task_id)) is None:
                self.borrow([task := Task(message.task_id)])
            if lane.topic is Topic.TASKS and message.reply_to.id:
                state.outbox.messages[home] += state.subscribers.hear_request(task, message, state.now)
            state.turn.charge_for_plan(len(message.task_request.plan) + len(message.report.expanded))
            state.tasks.guard(task, self._deliver, task, input)

    def borrow(self, tasks: list[Task]) -> None:
        state = self._state
        for task in tasks:
            task.partition = partition_of(task.id, state.partitions.count)
            state.tasks.by_id[task.id], self._borrowed[task] = task, None
            if task.open and task.partition in state.partitions.owned:
                # Another supervisor admitted it, so this commit will be refused and the partition dropped.
                state.partitions.dirty.add(task.partition)
                handover.adopt(state, task)

    def end_decision(self) -> list[Task]:
        """Note that a commit follows, and give up the tasks that were borrowed for it."""
        borrowed, self._borrowed = list(self._borrowed), {}
        self._deferred_retries = dict.fromkeys(self._deferred_retries, True)
        return borrowed

    def drop(self, partitions: set[int]) -> None:
        count = self._state.partitions.count
        self._deferred_retries = {
            id: it for id, it in self._deferred_retries.items() if partition_of(id, count) not in partitions
        }

    def _deliver(self, task: Task, delivery: Delivery) -> None:
        state, message = self._state, delivery.message
        if erasure.turns_away(state, task, delivery):
            return
        match delivery.record.lane.topic:
            case Topic.REPORTS if message.report.reflection:
                reflection.hear(state, task, message.report.reflection)
            case Topic.REPORTS if message.report.key_message:
                claims.hear(state, task, message.report.key_message)
            case Topic.REPORTS:
                reports.hear(state, task, message)
            case Topic.TASKS:
                admission.admit(state, task, delivery)
                if message.key_place:
                    claims.answer_reservation(state, task, message)
            case Topic.REVIEWS:
                reviews.hear(state.tasks, state.outbox, task, delivery)
            case Topic.CONTROL if message.control.type == ControlSignal.STATUS_QUERY:
                state.outbox.answer(delivery, dispatch.status_answer(state.fleet, state.queue, task))
            case Topic.CONTROL if message.control.type == ControlSignal.FEEDBACK:
                feedback.hear(state, task, delivery)
            case Topic.CONTROL if message.control.type == ControlSignal.SEND:
                mail.hear(state, task, delivery)
            case Topic.CONTROL if message.control.type == ControlSignal.ERASE:
                erasure.hear(state, task, delivery)
            case Topic.CONTROL:
                signals.hear(state, task, delivery)

    def _defer(self, delivery: Delivery) -> bool:
        """Whether this is a retry of a task that is held here, which must go through the bus once more.

        That task's partition may have had a new owner for a while, with writes that this supervisor has not seen. A
        commit there will tell, and the task is then read from the store.
        """
        state, id, deferred = self._state, delivery.message.task_id, self._deferred_retries
        if delivery.record.lane.topic is not Topic.TASKS or (deferred.get(id) and deferred.pop(id)):
            return False
        earlier = state.tasks.by_id.get(delivery.retry_of)
        if earlier is None or earlier in self._borrowed or earlier.partition not in state.partitions.owned:
            return False
        state.partitions.dirty.add(earlier.partition)
        deferred[id] = False
        return True

"""The readers that wait for this supervisor's tasks, and the copies that they are sent."""

from collections.abc import Iterable

from jitney_core.bus import Lane, Topic
from jitney_core.crew.subscriptions import COPIED, LAPSE_SECONDS, RENEW_SECONDS, subscribed_by
from jitney_core.tasks.state import Task
from jitney_core.wire import Address, AgentMessage, Subscription, TaskResult
from jitney_supervisor.decisions.interface import Outbound

_Reader = tuple[str, int]
"""The id and the partition of an address. An `Address` would keep the whole message that it came in alive."""


def to_reader(reader: Address, message: AgentMessage) -> Outbound:
    return Outbound(Lane(Topic.CHUNKS, reader.partition), reader.id, message)


def _for_reader(message: AgentMessage) -> AgentMessage:
    """A reader takes only a success's value from a result. For anything else it goes to the store."""
    if not message.HasField("task_result"):
        return message
    whole = message.task_result
    result = TaskResult(success=whole.success, result_data=whole.result_data, fingerprint=whole.fingerprint)
    return AgentMessage(task_id=message.task_id, task_result=result)


class Subscribers:
    """Each method returns messages, which are to be sent with the commit of the partition concerned."""

    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self._readers: dict[str, dict[str, dict[_Reader, float]]] = {topic: {} for topic in COPIED}
        """By topic and task id: when each reader last asked."""
        self._swept_at = 0.0

    def hear(self, message: AgentMessage, now: float) -> list[Outbound]:
        wanted = message.subscription
        for task_id in wanted.task_ids:
            self._add(wanted.topic, task_id, message.reply_to, now)
        return [to_reader(message.reply_to, AgentMessage(subscription=wanted))]

    def hear_request(self, task: Task, message: AgentMessage, now: float) -> list[Outbound]:
        """Before it is admitted. If it is a repeat, its sender may have missed some of the task, and is told so."""
        echoes = []
        for topic in subscribed_by(message.task_request):
            self._add(topic, task.id, message.reply_to, now)
            if task.length:
                echoes.append(AgentMessage(subscription=Subscription(topic=topic, task_ids=[task.id])))
        return [to_reader(message.reply_to, echo) for echo in echoes]

    def copies(self, task: Task, announced: Iterable[Outbound]) -> list[Outbound]:
        copies = [
            Outbound(Lane(Topic.CHUNKS, partition), id, _for_reader(it.message))
            for it in announced
            for id, partition in self._readers[it.lane.topic].get(task.id, ())
        ]
        if task.ended:
            for by_task in self._readers.values():
                by_task.pop(task.id, None)
        return copies

    def take_over(self, partition: int) -> list[Outbound]:
        """Nobody knows who had subscribed with the last owner, so every reader is told to do so again."""
        notice = AgentMessage(subscriptions_lost=partition)
        return [Outbound(Lane(Topic.CHUNKS, number), "", notice) for number in range(self._partitions)]

    def sweep(self, now: float) -> None:
        if abs(now - self._swept_at) < RENEW_SECONDS:
            return
        self._swept_at = now
        for by_task in self._readers.values():
            for task_id, readers in list(by_task.items()):
                for reader in [it for it, asked_at in readers.items() if now - asked_at > LAPSE_SECONDS]:
                    del readers[reader]
                if not readers:
                    del by_task[task_id]

    def _add(self, topic: str, task_id: str, reader: Address, now: float) -> None:
        self._readers[topic].setdefault(task_id, {})[reader.id, reader.partition] = now

"""All that a supervisor knows, and what it has decided since its last commit."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVarTuple

import msgspec
import structlog

from jitney_core.bus import Lane, Record, Topic
from jitney_core.errors import shorten
from jitney_core.settings import Settings
from jitney_core.tasks.events import AnswerReused, Ended, TaskEvent
from jitney_core.tasks.fold import fold
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.wire import Address, AgentMessage, DeadLetter, Origin, SignalAnswer
from jitney_supervisor.routing.route import Route
from jitney_supervisor.scheduling.fleet import Fleet
from jitney_supervisor.scheduling.planner_capacity import Capacity
from jitney_supervisor.scheduling.queue import ReadyQueue
from jitney_supervisor.scheduling.registry import Registry
from jitney_supervisor.scheduling.routes import Routes
from jitney_supervisor.scheduling.timers import Timers

_log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode

Arguments = TypeVarTuple("Arguments")

BESIDE = "\0beside"
"""Shadow runs and reflections are counted under this, which no tenant can be called."""


class Letter(NamedTuple):
    """A record, and the message in it."""

    record: Record
    message: AgentMessage
    task_ends: dict[int, int] | None = None
    """For a bulk signal that does not say itself: where each partition of `tasks` ended when it was published."""

    @property
    def origin(self) -> Origin:
        """Where its sender published it."""
        if self.message.HasField("forwarded_from"):
            return self.message.forwarded_from
        lane = self.record.lane
        return Origin(topic=lane.topic, partition=lane.partition, offset=self.record.offset)

    @property
    def id(self) -> str:
        return self.message.message_id or f"{self.origin.topic}-{self.origin.partition}-{self.origin.offset}"


class Sending(NamedTuple):
    lane: Lane
    key: str
    message: AgentMessage


@dataclass(slots=True, eq=False)
class Share:
    """One partition, and what its next commit will hold."""

    number: int
    ownership: Ownership
    dirty: bool = False
    changed: dict[Task, None] = field(default_factory=dict)
    sendings: list[Sending] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


class World:
    def __init__(self, settings: Settings, partitions: int, supervisor_id: str, now: float) -> None:
        self.settings = settings
        self.partitions = partitions
        self.supervisor_id = supervisor_id
        self.now = now
        self.informed = False
        """It has read what came while nobody was listening. Until then, what looks overdue may have been on time."""
        self.degraded: frozenset[int] = frozenset()
        """The levels of degradation that hold."""
        self.shares: dict[int, Share] = {}
        self.tasks: dict[str, Task] = {}
        """The open ones, and until the next commit any other that this batch speaks of."""
        self.open_tasks: Counter[str] = Counter()
        """By tenant."""
        self.unsettled: dict[Task, None] = {}
        self.unplanned: dict[Task, Route | None] = {}
        self.to_route: list[Task] = []
        self.stored_answers: dict[str, tuple[AnswerReused, Ended]] = {}
        self.newly_queued: list[Step] = []
        self.registry = Registry()
        self.fleet = Fleet(partitions, settings.lease_seconds)
        self.queue = ReadyQueue(settings.ageing_seconds)
        self.timers: Timers[Task | Step] = Timers()
        self.serials = itertools.count()
        self.planner = Capacity(settings)
        self.reflecting: set[str] = set()
        """The reflections that it has started in its own partitions, until they end."""

    @property
    def routes(self) -> Routes:
        return self.fleet.routes

    def record(self, task: Task, event: TaskEvent) -> None:
        payload = _encode(event)
        fold(task, event, self.now)
        task.fresh.append((event, payload))
        share = self.shares[task.partition]
        share.changed[task] = self.unsettled[task] = None
        share.dirty = True

    def end(self, task: Task, ended: Ended) -> None:
        ended.message = shorten(ended.message, 4_000)
        self.record(task, ended)
        self.count(task, -1)
        self.unplanned.pop(task, None)

    def count(self, task: Task, change: int) -> None:
        tenant = BESIDE if task.request.beside else task.request.tenant
        self.open_tasks[tenant] += change
        if not self.open_tasks[tenant]:
            del self.open_tasks[tenant]

    def guard(self, task: Task, decide: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """An exception while deciding fails that task, and no other."""
        try:
            decide(*arguments)
        except Exception as error:
            _log.exception("a decision crashed", task=task.id)
            if task.open:
                message = f"The supervisor could not go on with this task: {error!r}"
                self.end(task, Ended(TaskState.FAILED, code="internal_error", message=message))

    def send(self, partition: int, lane: Lane, key: str, message: AgentMessage) -> None:
        """It is published once that partition's next commit has succeeded."""
        message.sender_id = message.sender_id or self.supervisor_id
        share = self.shares[partition]
        share.sendings.append(Sending(lane, key, message))
        share.dirty = True

    def tell(self, worker: Address, task: Task, message: AgentMessage) -> None:
        message.task_id, message.priority = task.id, task.priority
        self.send(task.partition, Lane(Topic.INBOX, worker.partition), worker.id, message)

    def answer(self, letter: Letter, answer: SignalAnswer) -> None:
        lane, task_id = letter.record.lane, letter.message.task_id
        answer.signal_id, answer.partition = letter.id, lane.partition
        message_id = f"answer:{lane.topic}-{lane.partition}-{letter.record.offset}"
        message = AgentMessage(task_id=task_id, message_id=message_id, signal_answer=answer)
        self.send(lane.partition, Lane(Topic.EVENTS, lane.partition), task_id, message)

    def refuse(self, record: Record, code: str, reason: str) -> None:
        """Make a dead letter of a record."""
        lane, kept = record.lane, 200_000
        letter = DeadLetter(
            origin=Origin(topic=lane.topic, partition=lane.partition, offset=record.offset),
            code=code,
            reason=shorten(reason),
            key=None if record.key is None else record.key[:1_000],
            value=None if record.value is None else record.value[:kept],
            cut=len(record.value or b"") > kept,
            at=self.now,
        )
        id = f"{lane.topic}-{lane.partition}-{record.offset}"
        message = AgentMessage(message_id=f"dead:{id}", dead_letter=letter)
        self.send(lane.partition, Lane(Topic.DEAD_LETTERS, 0), id, message)
        self.shares[lane.partition].dead_letters.append(letter)

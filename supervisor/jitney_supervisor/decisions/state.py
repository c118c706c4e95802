"""All that a supervisor knows, in parts. A rule takes the part that it needs, or the whole if it needs most."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TypeVarTuple

import msgspec
import structlog

from jitney_core import limits
from jitney_core.bus import Lane, Record, Topic
from jitney_core.errors import shorten
from jitney_core.settings import Settings
from jitney_core.tasks import undo
from jitney_core.tasks.events import Ended, TaskEvent, Undoing
from jitney_core.tasks.fold import fold
from jitney_core.tasks.keys import Key
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.wire import Address, AgentMessage, DeadLetter, Origin, SignalAnswer
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.interface import AnswerFound, Delivery, Outbound
from jitney_supervisor.decisions.subscribers import Subscribers, to_reader
from jitney_supervisor.routing.route import Route
from jitney_supervisor.scheduling.clock_steps import ClockSteps
from jitney_supervisor.scheduling.dormant_tasks import DormantTasks
from jitney_supervisor.scheduling.fleet import Fleet
from jitney_supervisor.scheduling.key_lines import KeyLines
from jitney_supervisor.scheduling.large_inputs import LargeInputs
from jitney_supervisor.scheduling.planner_capacity import PlannerCapacity
from jitney_supervisor.scheduling.queue import ReadyQueue
from jitney_supervisor.scheduling.registry import Registry
from jitney_supervisor.scheduling.timers import Timers
from jitney_supervisor.scheduling.timetable import Timetable
from jitney_supervisor.scheduling.turn import Turn

_log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode

Arguments = TypeVarTuple("Arguments")

BESIDE = "\0beside"
"""Shadow runs and reflections are counted under this, which no tenant can be called."""
_DEAD_LETTER_BYTES = 200_000


class Tasks:
    """The tasks in memory. `record` is the only way to change one."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.by_id: dict[str, Task] = {}
        """The open ones that are not dormant, and until the next drain any other that a record speaks of."""
        self.open_by_tenant: Counter[str] = Counter()
        self.with_reviews: set[Task] = set()
        self.changed: dict[Task, None] = {}
        """Those with events that have not been drained."""
        self.unsettled: dict[Task, None] = {}
        """Those that `progress.settle` has yet to look at."""
        self._serials = itertools.count()

    def record(self, task: Task, event: TaskEvent) -> None:
        payload = _encode(event)
        fold(task, event, self.now)
        task.fresh.append((event, payload))
        self.changed[task] = self.unsettled[task] = None
        if task.reviews and task.open:
            self.with_reviews.add(task)

    def end(self, task: Task, ended: Ended) -> None:
        """End the task, or first have it undo its writes. While it does that, its outcome is already fixed."""
        if task.undoing:
            return
        is_wanted = ended.state is TaskState.FAILED or (ended.state is TaskState.CANCELLED and _may_undo(task))
        if task.undoable and is_wanted and (calls := undo.newest_first(task)):
            ended.message = shorten(ended.message, 3_000)  # What was undone is added to it.
            self.record(task, Undoing(ended, calls))
        else:
            self.close(task, ended)

    def close(self, task: Task, ended: Ended) -> None:
        ended.message = shorten(ended.message, 4_000)
        self.record(task, ended)
        self.count_closed(task)

    def count_open(self, task: Task) -> None:
        """For a task that has been admitted or taken over. Its serial is its age in the queue."""
        task.serial = next(self._serials)
        self.open_by_tenant[_tenant_of(task)] += 1
        if task.reviews:
            self.with_reviews.add(task)

    def count_closed(self, task: Task) -> None:
        self.with_reviews.discard(task)
        self.uncount(_tenant_of(task))

    def uncount(self, tenant: str) -> None:
        self.open_by_tenant[tenant] -= 1
        if not self.open_by_tenant[tenant]:
            del self.open_by_tenant[tenant]

    def guard(self, task: Task, decide: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        """An exception while deciding fails that task, and no other."""
        try:
            decide(*arguments)
        except Exception as error:
            _log.exception("a decision crashed", task=task.id)
            if task.open:
                message = f"The supervisor could not go on with this task: {error!r}"
                end = self.close if task.undoing else self.end
                end(task, Ended(TaskState.FAILED, code="internal_error", message=message))


def _may_undo(task: Task) -> bool:
    return task.cancel is None or task.cancel.undo


def _tenant_of(task: Task) -> str:
    return BESIDE if task.request.beside else task.request.tenant


class Outbox:
    """What is to be sent. Each message belongs to a partition, and is published once that has been committed."""

    def __init__(self, sender_id: str, partitions: int) -> None:
        self.messages: defaultdict[int, list[Outbound]] = defaultdict(list)
        self.dead_letters: defaultdict[int, list[DeadLetter]] = defaultdict(list)
        self._sender_id = sender_id
        self._partitions = partitions

    def send(self, partition: int, lane: Lane, key: str, message: AgentMessage) -> None:
        message.sender_id = message.sender_id or self._sender_id
        self.messages[partition].append(Outbound(lane, key, message))

    def send_to_task(self, sender: Task, topic: Topic, message: AgentMessage) -> None:
        """To whichever supervisor has the task that the message names."""
        lane = Lane(topic, partition_of(message.task_id, self._partitions))
        self.send(sender.partition, lane, message.task_id, message)

    def submit_beside(self, task: Task, request: Request, suffix: str) -> str:
        """Submit a shadow run or a reflection through `tasks`, at the lowest priority, and return its id."""
        id = f"{task.id}~{suffix}"
        if len(id) > limits.NAME_CHARACTERS:
            id = f"{task.id[:120]}~{hashlib.blake2b(id.encode(), digest_size=12).hexdigest()}"
        message = AgentMessage(task_id=id, priority=-limits.PRIORITY, task_request=request.to_wire())
        self.send_to_task(task, Topic.TASKS, message)
        return id

    def tell(self, worker: Address, task: Task, message: AgentMessage) -> None:
        message.task_id, message.priority = task.id, task.priority
        self.send(task.partition, Lane(Topic.INBOX, worker.partition), worker.id, message)

    def answer(self, delivery: Delivery, answer: SignalAnswer) -> None:
        lane, task_id = delivery.record.lane, delivery.message.task_id
        answer.signal_id, answer.partition = delivery.id, lane.partition
        message_id = f"answer:{lane.topic}-{lane.partition}-{delivery.record.offset}"
        message = AgentMessage(task_id=task_id, message_id=message_id, signal_answer=answer)
        self.send(lane.partition, Lane(Topic.EVENTS, lane.partition), task_id, message)
        if delivery.message.reply_to.id:
            self.messages[lane.partition].append(to_reader(delivery.message.reply_to, message))

    def refuse(self, record: Record, code: str, reason: str, now: float) -> None:
        """Make a dead letter of a record."""
        lane = record.lane
        letter = DeadLetter(
            origin=Origin(topic=lane.topic, partition=lane.partition, offset=record.offset),
            code=code,
            reason=shorten(reason),
            key=None if record.key is None else record.key[:1_000],
            value=None if record.value is None else record.value[:_DEAD_LETTER_BYTES],
            cut=len(record.value or b"") > _DEAD_LETTER_BYTES,
            at=now,
        )
        id = f"{lane.topic}-{lane.partition}-{record.offset}"
        message = AgentMessage(message_id=f"dead:{id}", dead_letter=letter)
        self.send(lane.partition, Lane(Topic.DEAD_LETTERS, 0), id, message)
        self.dead_letters[lane.partition].append(letter)


class Partitions:
    def __init__(self, count: int) -> None:
        self.count = count
        self.owned: dict[int, Ownership] = {}
        self.dirty: set[int] = set()
        """Those that need a commit even if they have no event and no message."""
        self.key_lines: dict[int, KeyLines] = {}
        self.key_timers: Timers[tuple[Key, str]] = Timers()
        """When each holder that ended during a write loses its key."""


class Planning:
    """What is under way for tasks that have no plan yet, or whose plan a model writes."""

    def __init__(self, settings: Settings) -> None:
        self.unplanned: dict[Task, Route | None] = {}
        """With the router's answer, once there is one."""
        self.to_route: dict[str, Request] = {}
        self.stored_answers: dict[str, AnswerFound] = {}
        self.capacity = PlannerCapacity(settings)

    def forget(self, task: Task) -> None:
        self.unplanned.pop(task, None)
        self.capacity.release(task)


class State:
    def __init__(self, settings: Settings, partitions: int, supervisor_id: str, now: float) -> None:
        self.settings = settings
        self.supervisor_id = supervisor_id
        self.caught_up = False
        """As the latest `Tick` said. While it is false, nothing starts and nothing times out."""
        self.degraded: frozenset[int] = frozenset()
        """The levels of degradation that hold."""
        self.partitions = Partitions(partitions)
        self.tasks = Tasks(now)
        self.outbox = Outbox(supervisor_id, partitions)
        self.subscribers = Subscribers(partitions)
        self.planning = Planning(settings)
        self.registry = Registry()
        self.fleet = Fleet(partitions, settings.lease_seconds)
        self.large_inputs = LargeInputs(self.fleet.slots)
        self.queue = ReadyQueue(settings.ageing_seconds)
        self.set_aside: set[str] = set()
        """The ids of tasks that are to be refused when their requests are read."""
        self.turn = Turn()
        self.newly_queued: list[Step] = []
        self.timers: Timers[Task | Step] = Timers()
        self.clock_steps = ClockSteps()
        self.timetable = Timetable(partitions)
        self.dormant = DormantTasks()
        self.reflecting: set[str] = set()
        """The reflections that it has started in its own partitions, until they end."""

    @property
    def now(self) -> float:
        return self.tasks.now

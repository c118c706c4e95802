"""All that enters or leaves the core: the inputs that `Decider.step` takes, and the decision that `drain` gives."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from jitney_core.bus import Lane, Record
from jitney_core.crew.erasures import Subject
from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.model import Playbook
from jitney_core.tasks.events import AnswerReused, Ended
from jitney_core.tasks.repository.key_lines import Places
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.requests import Request
from jitney_core.tasks.schedules import StoredSchedule
from jitney_core.tasks.state import Task
from jitney_core.wire import Address, AgentMessage, Origin, Presence
from jitney_supervisor.routing.route import Route
from jitney_supervisor.scheduling.routes import Routes


class Delivery(NamedTuple):
    """A record from `tasks`, `control`, `reviews` or `reports`, and the message in it."""

    record: Record
    message: AgentMessage
    task_ends: dict[int, int] | None = None
    """For a bulk signal that does not say itself: where each partition of `tasks` ended when it was published."""
    being_erased: tuple[Subject, ...] = ()
    """For a request: whose tasks are to be refused."""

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

    def sent_at(self, now: float) -> float:
        """A record's time comes from its sender's clock, which must not make it seem later than it was read."""
        return min(self.message.sent_at or self.record.at, now)

    @property
    def retry_of(self) -> str:
        request = self.message.task_request
        return request.retry_of or request.parameters.get("jitney.retry_of", "")


class BadRecord(NamedTuple):
    """A record from one of those topics that can only become a dead letter."""

    record: Record
    code: str
    reason: str
    signal: AgentMessage | None = None
    """Set if it is a signal whose sender is owed an answer."""


class Tick(NamedTuple):
    """Decide on the records given so far, and on whatever has come due."""

    caught_up: bool
    """All that came while nobody was listening has been read. Until then, what looks overdue may have been on time."""
    stopping: bool = False


class PartitionTaken(NamedTuple):
    partition: int
    ownership: Ownership
    open_tasks: list[Task]
    dormant: Mapping[str, bytes] = MappingProxyType({})
    """The encoded `Dormancy` of each open task that has not been loaded."""
    key_places: Places | None = None
    schedules: Sequence[StoredSchedule] = ()


class PartitionsDropped(NamedTuple):
    partitions: Collection[int]


class CommitWanted(NamedTuple):
    """These partitions are to be committed even if nothing has changed in them."""

    partitions: Collection[int]
    passed: Mapping[Lane, int] = MappingProxyType({})
    """Offsets to move on to. No record lies before them that has not been decided on."""


class TasksLoaded(NamedTuple):
    """The answer to `Decision.to_load`."""

    asked: Sequence[str]
    found: list[Task]


class TextRouted(NamedTuple):
    """An answer to `Decision.to_route`."""

    task_id: str
    route: Route


class ManifestsFound(NamedTuple):
    """They replace whatever was known of their apps."""

    manifests: list[Manifest]
    stored: bool


class AppsRetired(NamedTuple):
    kept: set[str]
    """The keys of the manifests that are still stored."""


class LevelsChanged(NamedTuple):
    """The levels of degradation that now hold."""

    levels: frozenset[int]


class ClockStepped(NamedTuple):
    """The time of day has been set forward by so much, or back if it is negative."""

    seconds: float


class AnswerFound(NamedTuple):
    """An earlier task's answer, for one that waits for a model."""

    task_id: str
    reused: AnswerReused
    ended: Ended


class SetAside(NamedTuple):
    """Deciding on this task has killed supervisors. It is ended without being looked at again."""

    task_id: str


class WorkersDied(NamedTuple):
    """Their processes are known to have ended, and their last reports have been decided on."""

    ids: Sequence[str]


class CensusWanted(NamedTuple):
    pass


Input = (
    Delivery
    | BadRecord
    | Presence
    | Tick
    | PartitionTaken
    | PartitionsDropped
    | CommitWanted
    | ClockStepped
    | TasksLoaded
    | TextRouted
    | ManifestsFound
    | AppsRetired
    | Routes
    | LevelsChanged
    | AnswerFound
    | SetAside
    | WorkersDied
    | CensusWanted
)


class Outbound(NamedTuple):
    lane: Lane
    key: str
    message: AgentMessage


@dataclass(slots=True)
class Census:
    """How much the core holds, for gauges and for judging load."""

    open_tasks: int = 0
    dormant_tasks: int = 0
    """Those of the open tasks that only wait, out of memory."""
    unplanned_tasks: int = 0
    unrouted_tasks: int = 0
    """Those of the unplanned tasks whose text the router is working on."""
    open_reviews: int = 0
    queued: Counter[str] = field(default_factory=Counter)
    """Steps that are ready and have no worker yet, by skill."""
    servable: int = 0
    """How many queued steps some live worker could take. The others are no load on anything."""
    running: Counter[str] = field(default_factory=Counter)
    taken_slots: int = 0
    levels: frozenset[int] = frozenset()
    partitions: int = 0
    skipped_runs: dict[str, int] = field(default_factory=dict)
    """By schedule, since it was first declared."""


@dataclass(slots=True, kw_only=True)
class Decision:
    """It must be carried out, in the order of these fields, before the next `step`. Its tasks are only to be read."""

    at: float
    """The time of all its events."""
    manifests: dict[str, Manifest]
    """To be stored before the changes, whose plans may rest on them."""
    changes: list[PartitionChange]
    """To be committed, each with its partition's messages."""
    messages: dict[int, list[Outbound]]
    """By partition. They may be published only once that partition's change is committed."""
    strangers: list[Address]
    """Processes that are to be asked for their manifests."""
    to_load: list[str]
    """Tasks that the records speak of, and dormant ones that are due. Nothing is decided before `TasksLoaded`."""
    records_left: bool
    """Some records are still undecided: they wait for `to_load`, or those before them took a whole decision's work."""
    to_route: dict[str, Request]
    """By task id. Their texts are to be matched against `playbooks`."""
    playbooks: list[Playbook]
    catalogue: Catalogue
    tasks_held: int
    """Those in memory, and those that a takeover has yet to load."""
    loading: bool
    """A takeover has yet to load some."""
    reflecting: bool
    """A reflection that this supervisor started is still open."""
    wake_at: float | None
    """When the next `Tick` is due, if no input comes first."""
    census: Census | None

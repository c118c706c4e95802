"""The bus: durable, partitioned logs. One suite of tests holds every back end to this contract."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from jitney_core.errors import JitneyError, shorten


class Topic(StrEnum):
    TASKS = "tasks"
    CONTROL = "control"
    RESULTS = "results"
    EVENTS = "events"
    DEAD_LETTERS = "dead-letters"
    REVIEWS = "reviews"
    REPORTS = "reports"
    INBOX = "inbox"
    PRESENCE = "presence"
    SERVICES = "services"
    WRITES = "writes"
    CHUNKS = "chunks"


SUPERVISED = (Topic.CONTROL, Topic.REVIEWS, Topic.REPORTS, Topic.TASKS)
"""The topics whose partitions are shared out among supervisors, the most urgent first."""

INTERNAL = (Topic.REPORTS, Topic.INBOX, Topic.PRESENCE, Topic.SERVICES, Topic.WRITES, Topic.CHUNKS)
"""The topics that only Jitney's processes read."""

SINGLE = (Topic.PRESENCE, Topic.SERVICES, Topic.DEAD_LETTERS, Topic.WRITES)
"""The topics that are written and read on partition 0 alone. Every other has `Bus.partitions`."""


class Lane(NamedTuple):
    """One partition of one topic: the unit of order."""

    topic: Topic
    partition: int


@dataclass(slots=True)
class Outgoing:
    lane: Lane
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


@dataclass(slots=True)
class Record:
    lane: Lane
    offset: int
    """Rises within a lane, perhaps with gaps. It is used twice only if the lane is cut short or made again."""
    at: float
    """When it was published, in seconds since 1970."""
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class LaneRewritten(JitneyError):
    """A lane no longer holds the records that were read from it."""

    def __init__(self, lane: Lane, evidence: str) -> None:
        super().__init__(f"Partition {lane.partition} of '{lane.topic}' {evidence}.")
        self.lane = lane
        self.evidence = evidence


class Reader(Protocol):
    """Reads chosen lanes from chosen offsets. It buffers a bounded amount, so not reading is how to pause.

    If a lane is cut short or made again, reading goes on with the first record that was written since. A supervised
    lane falls silent instead, as stored state rests on its offsets, and `Bus.check_layout` reports it.
    """

    def follow(self, positions: Mapping[Lane, int]) -> None:
        """Read exactly these lanes from these offsets, from the next `read` on. Not called during a `read`.

        An offset that retention has removed is logged as an error, and reading goes on from the oldest record.
        """

    def claim(self, lane: Lane, key: bytes) -> None:
        """Say that the lane's records with this key are for this reader alone, and worthless once it is closed.

        A back end may then hand over those that this process publishes, without storing them. They have no offset.
        """

    async def read(self, limit: int, timeout_seconds: float) -> list[Record]:
        """The next records, as soon as there are any, or none at the timeout. An outage looks like silence."""

    def position(self, lane: Lane) -> int:
        """Every record before this offset has been read. It also passes the gaps that transactions leave."""

    async def close(self) -> None: ...


class Membership(Protocol):
    """A supervisor's place in the group that shares out partitions. Only the store's epochs prove ownership."""

    async def changed(self) -> frozenset[int]:
        """Wait for the next rebalance, the first included, and return this member's partitions."""

    async def mark(self, positions: Mapping[Lane, int]) -> None:
        """Copy the next offsets to read to the bus, where lag tools see them. A failure is ignored."""

    async def marks(self, lanes: Collection[Lane]) -> dict[Lane, int]:
        """The latest marks that any member made on these lanes. Lanes without one are left out."""

    async def leave(self) -> None: ...


class Bus(Protocol):
    """Any coroutine here but `publish` raises `Unreachable`, within 10 s, if the bus is down."""

    partitions: int

    async def publish(self, records: Sequence[Outgoing]) -> None:
        """Return once the records are durable, waiting out any outage. A record may be written more than once.

        Within a lane, records keep the order of the calls. Concurrent calls share their writes.
        """

    async def extents(self, lanes: Collection[Lane]) -> dict[Lane, range]:
        """For each lane, from the oldest offset kept to the next that will be written."""

    async def check_layout(self) -> None:
        """Raise SettingsError if a topic's number of partitions has changed since the bus was opened.

        Raise `LaneRewritten` if a reader has stopped at a supervised lane that was cut short or made again.
        """

    async def reader(self) -> Reader: ...

    async def join(self, member_id: str) -> Membership: ...

    async def close(self) -> None: ...


_HEADER = "jitney.refusal"


def refusal_header(code: str, reason: str) -> tuple[str, bytes]:
    return _HEADER, f"{code} {shorten(reason)}".encode()


def refusal_of(record: Record) -> tuple[str, str] | None:
    """Its code and its reason."""
    for name, value in record.headers:
        if name == _HEADER:
            code, _, reason = value.decode(errors="replace").partition(" ")
            return code[:40], reason
    return None

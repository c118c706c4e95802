"""What every back end agrees on: the lanes of a namespace, how long they keep records, and what fits in one."""

from collections.abc import Iterable, Sequence

import structlog

from jitney_core.bus.contract import SINGLE, Lane, Outgoing, Topic
from jitney_core.errors import InputError, SettingsError
from jitney_core.settings import Settings

HEARTBEATS = (Topic.PRESENCE, Topic.SERVICES)
SHORT_LIVED = (*HEARTBEATS, Topic.CHUNKS)
"""The topics whose records are of use only at once."""
SHORT_RETENTION_SECONDS = 60.0
INBOX_RETENTION_SECONDS = 3_600.0
"""Only a running process reads its inbox. Files cross it, and each crossing would otherwise be a lasting copy."""

LARGEST_RECORD_BYTES = 1_000_000
"""Just under what a Kafka broker accepts by default. SQLite refuses the same, so that nothing works only there."""

CLOSED = "The bus was closed before it confirmed these records."

_FRAMING_BYTES = 32


def width(topic: Topic, partitions: int) -> int:
    return 1 if topic in SINGLE else partitions


def lanes_of(partitions: int, topics: Iterable[Topic] = Topic) -> list[Lane]:
    return [Lane(topic, partition) for topic in topics for partition in range(width(topic, partitions))]


def retention_of(topic: Topic, retention_seconds: float) -> float:
    if topic is Topic.INBOX:
        return min(retention_seconds, INBOX_RETENTION_SECONDS)
    return SHORT_RETENTION_SECONDS if topic in SHORT_LIVED else retention_seconds


def size_of(record: Outgoing) -> int:
    """An upper bound on the bytes that a record takes in a batch."""
    size = _FRAMING_BYTES + len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += _FRAMING_BYTES + len(name.encode()) + len(value)
    return size


def check_lanes(lanes: Iterable[Lane], partitions: int) -> None:
    for topic, partition in lanes:
        if not 0 <= partition < width(topic, partitions):
            raise InputError(f"Topic '{topic}' has no partition {partition}: it has {width(topic, partitions)}.")


def check_records(records: Sequence[Outgoing], partitions: int) -> None:
    """Refuse a call before it joins a shared write, where it would hold up every other."""
    check_lanes({record.lane for record in records}, partitions)
    for record in records:
        if (size := size_of(record)) > LARGEST_RECORD_BYTES:
            raise InputError(
                f"A record of {size:,} bytes is too large for topic '{record.lane.topic}': the limit is "
                f"{LARGEST_RECORD_BYTES:,}. Send a reference to the data instead."
            )


def check_partitions(settings: Settings, found: int) -> None:
    if settings.partitions not in (None, found):
        raise SettingsError(
            f"Namespace '{settings.namespace}' was made with {found} partitions, but the setting 'partitions' is "
            f"{settings.partitions}. The count cannot change, as it decides where each task lives: remove the "
            "setting, or use a new namespace."
        )


def report_gap(lane: Lane, topic: str, wanted: int, resumed: int) -> None:
    if lane.topic in SHORT_LIVED:
        return  # An expired heartbeat is no loss, and a reader that misses chunks asks for them again.
    structlog.get_logger().error(
        "The bus no longer holds the records that were to be read next. If they expired, raise retention_seconds.",
        topic=topic,
        partition=lane.partition,
        wanted_offset=wanted,
        resumed_at_offset=resumed,
    )

"""The two requests for offsets, in versions that carry the leader's epoch. aiokafka has neither.

A broker refuses a request whose epoch is not its own, so a former leader cannot answer for the present one.
"""

from typing import Any

from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.offset import OffsetRequest, OffsetResponse_v5
from aiokafka.protocol.types import Array, Int8, Int16, Int32, Int64, Schema, String

from jitney_core.bus.kafka.channel import Versions, supports
from jitney_core.bus.kafka.request_errors import UnsupportedError

Entries = list[tuple[str, list[tuple[int, int, int]]]]
"""By topic: a partition, its leader's epoch, and what is asked about it."""

_CONSUMER = -1
_READ_UNCOMMITTED = 0


class ListOffsets:
    """The first offset at or after a time in milliseconds, or one of the two ends."""

    def __init__(self, topics: Entries) -> None:
        self._topics = topics

    def prepare(self, versions: Versions) -> Any:
        if supports(versions, _ListRequest):
            return _ListRequest(_CONSUMER, _READ_UNCOMMITTED, self._topics)
        topics = [(name, [(partition, at) for partition, _, at in entries]) for name, entries in self._topics]
        return OffsetRequest(_CONSUMER, _READ_UNCOMMITTED, topics).prepare(versions)


class EndOfEpoch:
    """Where the records of an earlier leader end in the present leader's log (KIP-320)."""

    def __init__(self, topics: Entries) -> None:
        self._topics = topics

    def prepare(self, versions: Versions) -> Any:
        if not supports(versions, _EpochRequest):
            raise UnsupportedError("it does not say where an epoch ends")
        return _EpochRequest(_CONSUMER, self._topics)


def _by_topic(*fields: tuple[str, Any]) -> tuple[str, Any]:
    return "topics", Array(("topic", String("utf-8")), ("partitions", Array(*fields)))


class _ListRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 2, 5, OffsetResponse_v5
    SCHEMA = Schema(
        ("replica_id", Int32),
        ("isolation_level", Int8),
        _by_topic(("partition", Int32), ("current_leader_epoch", Int32), ("timestamp", Int64)),
    )


class _EpochResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 3
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        _by_topic(("error_code", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end_offset", Int64)),
    )


class _EpochRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 3, _EpochResponse
    SCHEMA = Schema(
        ("replica_id", Int32),
        _by_topic(("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32)),
    )

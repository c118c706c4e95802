"""The fetch request, packed a partition at a time.

aiokafka packs field by field, and a reader sends every lane with each fetch, though few have news. That was a sixth of
a lightly loaded supervisor's time. A broker too old for this version of the request gets aiokafka's own.
"""

import re
import struct
from io import BytesIO
from typing import Any, Self

from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.fetch import FetchRequest, FetchRequest_v11, FetchResponse_v11
from aiokafka.protocol.types import Int32

from jitney_core.bus.kafka.channel import Versions, supports

_REQUEST = struct.Struct(">iiiibiii")
"""Replica, wait, least and most bytes, isolation, session and its epoch, and the number of topics."""
_WANTED = struct.Struct(">iiqqi")
"""Partition, leader's epoch, offset, a follower's oldest offset, and most bytes."""
_NO_FORGOTTEN_TOPICS_OR_RACK = bytes(6)
_RESPONSE = struct.Struct(">ihii")
"""Throttle time, error, session, and the number of topics."""
_FOUND = struct.Struct(">ihqqqi")
"""Partition, error, three offsets, and the number of aborted transactions."""
_ABORTED = struct.Struct(">qq")
_RECORDS = struct.Struct(">ii")
"""The preferred replica, and the size of the records."""
_QUIET = re.compile(rb"(?:.{4}\0\0.{24}(?:\0{4}|\xff{4}).{4}\0{4})*+", re.DOTALL)
"""Partitions, each `_FOUND` and `_RECORDS`, with no error, no aborted transactions and no records."""
_QUIET_BYTES = _FOUND.size + _RECORDS.size


class Fetch:
    """Each of `topics` lists what is wanted of its partitions, with the fields of `_WANTED`."""

    def __init__(self, wait_milliseconds: int, most_bytes: int, topics: list[tuple[str, list[Any]]]) -> None:
        self._limits = wait_milliseconds, 1, most_bytes, READ_COMMITTED
        self._topics = topics

    def prepare(self, versions: Versions) -> Any:
        if supports(versions, _Request):
            return _Request(-1, *self._limits, 0, -1, self._topics, [], "")  # As a consumer, with no fetch session.
        topics = [
            (name, [(partition, offset, most_bytes) for partition, _, offset, _, most_bytes in wanted])
            for name, wanted in self._topics
        ]
        return FetchRequest(*self._limits, topics).prepare(versions)


class _Response(FetchResponse_v11):  # type: ignore[misc]
    @classmethod
    def decode(cls, stream: BytesIO) -> Self:
        """Leave out the partitions that have neither records nor an error."""
        *head, topic_count = _RESPONSE.unpack(stream.read(_RESPONSE.size))
        topics = []
        for _ in range(topic_count):
            name, partitions = stream.read(int.from_bytes(stream.read(2))).decode(), []
            left = Int32.decode(stream)
            while (left := left - _skip_quiet(stream, left)) > 0:
                left -= 1
                *found, aborted_count = _FOUND.unpack(stream.read(_FOUND.size))
                aborted = list(_ABORTED.iter_unpack(stream.read(_ABORTED.size * max(0, aborted_count))))
                replica, size = _RECORDS.unpack(stream.read(_RECORDS.size))
                if size > 0 or found[1]:
                    partitions.append((*found, aborted, replica, stream.read(max(0, size))))
            topics.append((name, partitions))
        return cls(*head, topics)


def _skip_quiet(stream: BytesIO, most: int) -> int:
    """Move past the next partitions that have nothing to say, and count them."""
    start = stream.tell()
    quiet = _QUIET.match(stream.getvalue(), start, start + most * _QUIET_BYTES)
    assert quiet
    return (stream.seek(quiet.end()) - start) // _QUIET_BYTES


class _Request(FetchRequest_v11):  # type: ignore[misc]
    RESPONSE_TYPE = _Response

    def encode(self) -> bytes:
        *head, topics, _, _ = (getattr(self, name) for name in self.SCHEMA.names)
        parts = [_REQUEST.pack(*head, len(topics))]
        for name, partitions in topics:
            encoded = name.encode()
            parts += len(encoded).to_bytes(2), encoded, len(partitions).to_bytes(4)
            parts += [_WANTED.pack(*wanted) for wanted in partitions]
        return b"".join([*parts, _NO_FORGOTTEN_TOPICS_OR_RACK])

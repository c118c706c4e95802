"""The fetch request, packed a partition at a time.

aiokafka packs field by field, and a reader sends every lane with each fetch, though few have news. That was a sixth of
a lightly loaded supervisor's time. A broker too old for this version of the request gets aiokafka's own.
"""

import struct
from io import BytesIO
from typing import Any, Self

from aiokafka.protocol.fetch import FetchRequest, FetchRequest_v11, FetchResponse_v11
from aiokafka.protocol.types import Int32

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


class Fetch(FetchRequest):  # type: ignore[misc]
    def build(self, request_struct_class: type) -> Any:
        return super().build(_Request if request_struct_class is FetchRequest_v11 else request_struct_class)


class _Response(FetchResponse_v11):  # type: ignore[misc]
    @classmethod
    def decode(cls, stream: BytesIO) -> Self:
        """Leave out the partitions that have neither records nor an error."""
        *head, topic_count = _RESPONSE.unpack(stream.read(_RESPONSE.size))
        topics = []
        for _ in range(topic_count):
            name, partitions = stream.read(int.from_bytes(stream.read(2))).decode(), []
            for _ in range(Int32.decode(stream)):
                *found, aborted_count = _FOUND.unpack(stream.read(_FOUND.size))
                aborted = list(_ABORTED.iter_unpack(stream.read(_ABORTED.size * max(0, aborted_count))))
                replica, size = _RECORDS.unpack(stream.read(_RECORDS.size))
                if size > 0 or found[1]:
                    partitions.append((*found, aborted, replica, stream.read(max(0, size))))
            topics.append((name, partitions))
        return cls(*head, topics)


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

"""One atomic change to long-term memory. It alone knows which rows make up a memory, and keeps them in step."""

import msgspec

from jitney_core import clock, values
from jitney_core.journal.tables import time_key
from jitney_core.store import Change
from jitney_core.values import Json
from jitney_memory.records import (
    CURRENT,
    FEED,
    HEAD,
    MEMBERS,
    RECEIPT_TIMES,
    RECEIPTS,
    RECORDS,
    SHARD,
    Record,
    Vector,
    decode_head,
    feed_key,
    vector_table,
)


class Edit:
    """Read the head first, and then whatever the edit depends on: it commits only if nobody has written since."""

    def __init__(self, head: bytes | None) -> None:
        self._head = decode_head(head)
        self._change = Change(SHARD).expect(*HEAD, head)

    def put(self, record: Record) -> None:
        record.position = self._announce(record)
        self._change.put(RECORDS, record.id, msgspec.json.encode(record))
        self._change.put(MEMBERS, record.member_key, record.id.encode())
        if record.key is not None and record.superseded_by is None:
            self._change.put(CURRENT, record.current_key, record.id.encode())

    def erase(self, record: Record) -> None:
        self._announce(record)
        self._change.delete(RECORDS, record.id).delete(MEMBERS, record.member_key)
        if record.key is not None and record.superseded_by is None:
            self._change.delete(CURRENT, record.current_key)
        for embedder in self._head.embedders:
            self._change.delete(vector_table(embedder), record.id)

    def put_vector(self, id: str, vector: Vector) -> None:
        if vector.embedder not in self._head.embedders:
            self._head.embedders.append(vector.embedder)
        self._change.put(vector_table(vector.embedder), id, vector.data)

    def put_receipt(self, call: str | None, reply: Json) -> None:
        if call:
            self._change.put(RECEIPTS, call, values.encode(reply)).put(RECEIPT_TIMES, time_key(clock.now(), call), b"")

    def finish(self) -> Change:
        if self._head.position:  # So a head exists only where something has been remembered.
            self._change.put(*HEAD, msgspec.json.encode(self._head))
        return self._change

    def _announce(self, record: Record) -> int:
        if record.position:
            self._change.delete(FEED, feed_key(record.position))
        self._head.position += 1
        self._change.put(FEED, feed_key(self._head.position), record.id.encode())
        return self._head.position

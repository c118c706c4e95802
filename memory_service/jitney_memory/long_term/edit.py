"""One atomic change to long-term memory. Only `Edit` knows which rows make up a memory, and keeps them in step.

An edit reads its own writes. It commits only if the head, and each row that it replaced, are as it found them, so the
writes of all replicas fall into one order. Each change to a memory takes the next position in the feed.
"""

import secrets
from collections.abc import Mapping, Sequence

import msgspec

from jitney_core import values
from jitney_core.process import clock
from jitney_core.services.memory import WITNESSES, Remember
from jitney_core.store import Change, Store, Table, time_key
from jitney_core.values import Json
from jitney_memory.long_term.records import (
    CURRENT,
    EXPERIENCE,
    FEED,
    HEAD,
    MEMBERS,
    RECEIPT_TIMES,
    RECEIPTS,
    RECORDS,
    SHARD,
    Contribution,
    Record,
    Vector,
    decode_head,
    decode_record,
    digest,
    feed_key,
    vector_table,
)

_GAIN = 0.1
_LOSS = 0.15
_AUTHORS_KEPT = 100


class Edit:
    def __init__(self, store: Store, head: bytes | None) -> None:
        self._store = store
        self._head = decode_head(head)
        self._change = Change(SHARD).expect(*HEAD, head)
        self._rows: dict[tuple[Table, str], bytes | None] = {}

    async def get(self, keys: Sequence[tuple[Table, str]]) -> list[bytes | None]:
        if unread := [key for key in keys if key not in self._rows]:
            self._rows.update(zip(unread, await self._store.get(unread), strict=True))
        return [self._rows[key] for key in keys]

    async def records(self, ids: Sequence[str]) -> list[Record | None]:
        return [decode_record(row) if row else None for row in await self.get([(RECORDS, id) for id in ids])]

    async def replace(self, table: Table, key: str, value: bytes | None) -> None:
        """Write a row that is no part of a memory, and so does not move the head."""
        if not any(expected[:2] == (table, key) for expected in self._change.expected):
            self._change.expect(table, key, *await self.get([(table, key)]))
        self._write(table, key, value)

    async def fence(self) -> None:
        """Fail every edit that is under way elsewhere. It is planned again, and then sees what has been erased."""
        self._head.erasures += 1

    async def remember(
        self, memories: Sequence[tuple[str, Remember]], *, merge_metadata: bool = False, author: str = ""
    ) -> list[Record]:
        """With `merge_metadata`, a repeated text is the same memory even if its metadata differs."""
        records = [Record.new(tenant, request) for tenant, request in memories]
        lookups = [[(MEMBERS, record.member_key), (CURRENT, record.current_key)] for record in records]
        await self.get([key for pair in lookups for key in pair])  # One round trip for the whole batch.
        for record, (_, request), pair in zip(records, memories, lookups, strict=True):
            same, current = await self._named_by(pair)
            if same and record.key is None and not merge_metadata and _metadata_differs(record, same):
                # Merging them would hide the text from a filter on the earlier value. Under a key, it is an update.
                record.variant = digest(record.metadata)
                [same] = await self._named_by([(MEMBERS, record.member_key)])
            if same and request.superseded_by:
                record.id, record.row = same.id, same.row  # Imported history says nothing new.
                continue
            if not record.owner and (author or (same and same.authors)):
                _note_author(record, author, same)
            if same:
                _inherit(record, request, same)
            if current and current.id != record.id and not record.superseded_by:
                if request.at and record.at < current.at:
                    record.superseded_by = current.id  # Old news that came late.
                else:
                    current.superseded_by = record.id
                    self.put(current)
            self.put(record)
        return records

    async def learn_from_task(self, tenant: str, ranks: Mapping[str, int], succeeded: bool) -> None:
        """`ranks` holds the best place, from 1, at which the task recalled each memory. Lower hits mattered less.

        A failure counts only against advice, that is, plans and lessons. It does not show that a fact is untrue.
        """
        for record in await self.records(list(ranks)):
            if record and record.tenant == tenant and (succeeded or record.kind in EXPERIENCE):
                confidence = reinforced(record.confidence, succeeded, share=1 / ranks[record.id])
                if confidence != record.confidence:
                    record.confidence = confidence
                    self.put(record)

    def put(self, record: Record) -> None:
        record.position = self._next_position(record)
        record.row = record.row or record.position
        encoded = msgspec.json.encode(record)
        self._write(RECORDS, record.id, encoded)
        self._change.put(FEED, feed_key(record.position), encoded)
        self._write(MEMBERS, record.member_key, record.id.encode())
        if record.key is not None and record.superseded_by is None:
            self._write(CURRENT, record.current_key, record.id.encode())

    def erase(self, record: Record) -> None:
        self._change.put(FEED, feed_key(self._next_position(record)), record.id.encode())
        self._write(RECORDS, record.id, None)
        self._write(MEMBERS, record.member_key, None)
        if record.key is not None and record.superseded_by is None:
            self._write(CURRENT, record.current_key, None)
        for embedder in self._head.embedders:
            self._change.delete(vector_table(embedder), feed_key(record.row))

    def put_vector(self, record: Record, vector: Vector) -> None:
        if vector.embedder not in self._head.embedders:
            self._head.embedders.append(vector.embedder)
        self._change.put(vector_table(vector.embedder), feed_key(record.row), vector.data)

    def put_receipt(self, call: str | None, reply: Json) -> None:
        if call:
            self._change.expect(RECEIPTS, call, None)
            self._change.put(RECEIPTS, call, values.encode(reply)).put(RECEIPT_TIMES, time_key(clock.now(), call), b"")

    def finish(self) -> Change:
        if self._head.position or self._head.erasures:
            self._head.origin = self._head.origin or secrets.token_hex(8)
            self._change.put(*HEAD, msgspec.json.encode(self._head))
        return self._change

    async def _named_by(self, keys: Sequence[tuple[Table, str]]) -> list[Record | None]:
        return [(await self.records([id.decode()]))[0] if id else None for id in await self.get(keys)]

    def _write(self, table: Table, key: str, value: bytes | None) -> None:
        self._rows[table, key] = value
        self._change.rows.append((table, key, value))

    def _next_position(self, record: Record) -> int:
        if record.position:
            self._change.delete(FEED, feed_key(record.position))
        self._head.position += 1
        return self._head.position


def _metadata_differs(record: Record, earlier: Record) -> bool:
    return any(earlier.metadata.get(name, value) != value for name, value in record.metadata.items())


def _note_author(record: Record, author: str, earlier: Record | None) -> None:
    """Before `_inherit`, while the record has only what this write gave it."""
    authors = dict(earlier.authors or {"": Contribution(earlier.sources, earlier.metadata)}) if earlier else {}
    if author and author not in authors and len(authors) >= _AUTHORS_KEPT:
        # What cannot be traced to its user could not be erased with them, so it is not kept.
        author, record.source, record.other_sources, record.witnesses, record.metadata = "", "", [], [], {}
    before = authors.pop(author, Contribution())
    still_named = [source for source in before.sources if earlier and source in earlier.sources]
    sources = list(dict.fromkeys([*still_named, *record.sources]))
    record.authors = authors | {author: Contribution(sources, before.metadata | record.metadata)}


def _inherit(record: Record, request: Remember, earlier: Record) -> None:
    """Make a repeated text the same memory, keeping the details that the repeat leaves out."""
    record.id, record.position, record.row, record.text = earlier.id, earlier.position, earlier.row, earlier.text
    record.at = max(record.at, earlier.at)
    record.kind = request.kind or earlier.kind
    if earlier.witnesses is None and (earlier.other_sources or record.source in ("", earlier.source)):
        record.witnesses = None  # It has one name, or it was never kept which of its names only repeated it.
    else:
        record.witnesses = list(dict.fromkeys([*earlier.first_hand, *record.first_hand]))[:WITNESSES]
    record.source = record.source or earlier.source
    record.credit(earlier.source, *earlier.other_sources)
    record.metadata = earlier.metadata | record.metadata
    if request.confidence is None:  # Saying it again gives a doubted memory a fresh start.
        record.confidence = max(record.confidence, earlier.confidence)


def reinforced(confidence: float, helped: bool, share: float = 1) -> float:
    """The new confidence. It is rounded, so that a memory that always helps settles, and stops costing a write."""
    step = _GAIN * (1 - confidence) if helped else -_LOSS * confidence
    return round(confidence + share * step, 3)

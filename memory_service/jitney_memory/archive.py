"""Long-term memory in the store: the rules for writing it, and the feed that replicas follow."""

import asyncio
import random
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from jitney_core import clock, values
from jitney_core.errors import ServiceError
from jitney_core.journal.tables import split_time_key, time_key
from jitney_core.services.memory import Remember
from jitney_core.services.operations import UNAVAILABLE
from jitney_core.store import Change, Store
from jitney_memory.edit import Edit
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
    decode_record,
    feed_key,
    member_prefix,
    vector_table,
)

Outcome = TypeVar("Outcome")

PAGE = 1_000
RECEIPT_SECONDS = 3_600
_TRIES = 50
_BACKOFF_SECONDS = 0.002


class Changes(NamedTuple):
    records: dict[str, Record | None]
    """By id, as they are now. None has been forgotten."""
    position: int


class Archive:
    """A write's `call` names the request. A repeat gets the first reply, and so cannot undo a later write."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writing = asyncio.Lock()

    async def remember(self, tenant: str, request: Remember, vector: Vector | None, call: str | None) -> str:
        async def plan(edit: Edit) -> str:
            record = _new_record(tenant, request)
            receipt, *ids = await self._store.get(
                [(RECEIPTS, call or ""), (MEMBERS, record.member_key), (CURRENT, record.current_key)]
            )
            if receipt:
                return str(values.decode(receipt))
            known = await self._records([id.decode() for id in ids if id])
            same, current = (known[id.decode()] if id else None for id in ids)
            if same:
                _inherit(record, same)
            if current and current.id != record.id:
                if request.at and record.at < current.at:
                    record.superseded_by = current.id  # Old news that came late.
                else:
                    current.superseded_by = record.id
                    edit.put(current)
            edit.put(record)
            if vector:
                edit.put_vector(record.id, vector)
            edit.put_receipt(call, record.id)
            return record.id

        return await self._write(plan)

    async def forget_one(self, id: str, tenant: str | None, scope: str | None, call: str | None) -> int:
        """A tenant or a scope that is given must be the memory's own."""

        async def find() -> list[Record]:
            record = (await self._records([id]))[id]
            return [record] if record and tenant in (None, record.tenant) and scope in (None, record.scope) else []

        return await self._forget(find, call)

    async def forget_all(self, tenant: str, scope: str | None, call: str | None) -> int:
        prefix = member_prefix(tenant, scope)

        async def find() -> list[Record]:
            rows = await self._store.scan(MEMBERS, after=prefix, limit=PAGE)
            records = await self._records([id.decode() for key, id in rows if key.startswith(prefix)])
            return [record for record in records.values() if record]

        return await self._forget(find, call)

    async def position(self) -> int:
        [head] = await self._store.get([HEAD])
        return decode_head(head).position

    async def changes(self, after: int) -> Changes | None:
        """The next page of the feed. Reading from 0 gives every memory."""
        rows = await self._store.scan(FEED, after=feed_key(after), limit=PAGE)
        if not rows:
            return None
        return Changes(await self._records([id.decode() for _, id in rows]), int(rows[-1][0]))

    async def vectors(self, embedder: str, ids: Sequence[str]) -> dict[str, bytes]:
        table = vector_table(embedder)
        rows = await self._store.get([(table, id) for id in ids])
        return {id: row for id, row in zip(ids, rows, strict=True) if row}

    async def save_vectors(self, vectors: Mapping[str, Vector]) -> None:
        async def plan(edit: Edit) -> None:
            for id, record in (await self._records(list(vectors))).items():
                if record:  # Or it was forgotten while it was being embedded.
                    edit.put_vector(id, vectors[id])

        await self._write(plan)

    async def expire_receipts(self) -> None:
        cutoff = time_key(clock.now() - RECEIPT_SECONDS, "")
        while old := [key for key, _ in await self._store.scan(RECEIPT_TIMES, limit=PAGE) if key < cutoff]:
            change = Change(SHARD)
            for key in old:
                change.delete(RECEIPT_TIMES, key).delete(RECEIPTS, split_time_key(key)[1])
            await self._store.commit(change)

    async def _forget(self, find: Callable[[], Awaitable[list[Record]]], call: str | None) -> int:
        forgotten = 0

        async def plan(edit: Edit) -> tuple[int, bool]:
            [receipt] = await self._store.get([(RECEIPTS, call or "")])
            if receipt:
                return values.decode(receipt), True
            records = await find()
            for record in records:
                edit.erase(record)
            if last := len(records) < PAGE:
                edit.put_receipt(call, forgotten + len(records))
            return forgotten + len(records), last

        done = False
        while not done:
            forgotten, done = await self._write(plan)
        return forgotten

    async def _write(self, plan: Callable[[Edit], Awaitable[Outcome]]) -> Outcome:
        async with self._writing:  # Only other replicas are left to race with.
            for tries in range(1, _TRIES + 1):
                [head] = await self._store.get([HEAD])
                edit = Edit(head)
                outcome = await plan(edit)
                if all(await self._store.commit(edit.finish())):
                    return outcome
                await asyncio.sleep(random.uniform(0, tries * _BACKOFF_SECONDS))
        raise ServiceError("Other replicas keep writing to long-term memory first. Ask again.", code=UNAVAILABLE)

    async def _records(self, ids: Sequence[str]) -> dict[str, Record | None]:
        rows = await self._store.get([(RECORDS, id) for id in ids]) if ids else []
        return {id: decode_record(row) if row else None for id, row in zip(ids, rows, strict=True)}


def _new_record(tenant: str, request: Remember) -> Record:
    at = request.at or datetime.fromtimestamp(clock.now(), UTC)
    # The id outlives a forgotten memory in the feed, so it says nothing of the text.
    id = secrets.token_hex(12)
    return Record(id, request.text, at, tenant, request.scope, request.key, request.source, request.metadata)


def _inherit(record: Record, earlier: Record) -> None:
    """Make a repeated text the same memory, keeping the details that the repeat leaves out."""
    record.id, record.position, record.text = earlier.id, earlier.position, earlier.text
    record.at = max(record.at, earlier.at)
    record.source = record.source or earlier.source
    record.metadata = record.metadata or earlier.metadata

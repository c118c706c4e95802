"""Long-term memory in the store: the rules for writing it, and the feed that replicas follow."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from jitney_core import values
from jitney_core.errors import ServiceError
from jitney_core.process import clock
from jitney_core.services.memory import Page, Remember
from jitney_core.services.operations import UNAVAILABLE
from jitney_core.store import Row, Store, Table, expire_rows
from jitney_core.values import Json
from jitney_memory.long_term.edit import Edit, reinforced
from jitney_memory.long_term.records import (
    CONVERSATIONS,
    EXPERIENCE,
    FEED,
    HEAD,
    MEMBERS,
    RECEIPT_TIMES,
    RECEIPTS,
    RECORDS,
    Head,
    Owners,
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
_BROWSED_AT_ONCE = 100
_TRIES = 50
_BACKOFF_SECONDS = 0.002


class Changes(NamedTuple):
    records: dict[str, Record | None]
    """By id. None has been forgotten."""
    position: int


class Archive:
    """A write's `call` names the request. A repeat gets the first reply, and so cannot undo a later write."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writing = asyncio.Lock()

    async def remember(
        self,
        memories: Sequence[tuple[str, Remember]],
        vectors: Sequence[Vector],
        call: str | None,
        *,
        author: str = "",
        check: Callable[[], Awaitable[None]] | None = None,
    ) -> list[str]:
        """Each memory comes with its tenant. `vectors` is empty while the embedder is down.

        `check` raises to refuse the write. It is part of the edit, so no erasure can come between it and the commit.
        """

        async def plan(edit: Edit) -> list[str]:
            if check:
                await check()
            records = await edit.remember(memories, author=author)
            for record, vector in zip(records, vectors, strict=False):
                edit.put_vector(record, vector)
            return [record.id for record in records]

        return await self._write_once(plan, call)

    async def reinforce(
        self, id: str, tenant: str | None, owners: Owners, helped: bool, floor: float, call: str | None
    ) -> float | None:
        """Only a plan or a lesson can fall below `floor`."""

        async def plan(edit: Edit) -> float | None:
            [record] = await edit.records([id])
            if not record or not record.is_within(tenant, owners):
                return None
            lowest = 0 if record.kind in EXPERIENCE else min(floor, record.confidence)
            record.confidence = max(reinforced(record.confidence, helped), lowest)
            edit.put(record)
            return record.confidence

        return await self._write_once(plan, call)

    async def merge(self, pairs: Sequence[tuple[Record, Record]]) -> None:
        """Make the second lesson of each pair history of the first, unless either has changed since it was read."""

        async def plan(edit: Edit) -> None:
            for pair in pairs:
                kept, repeat = await edit.records([record.id for record in pair])
                if kept and repeat and (kept, repeat) == pair:
                    kept.credit(repeat.source, *repeat.other_sources)
                    kept.at = max(kept.at, repeat.at)
                    kept.confidence = reinforced(max(kept.confidence, repeat.confidence), helped=True)
                    repeat.superseded_by = kept.id
                    edit.put(kept)
                    edit.put(repeat)

        await self.write(plan)

    async def forget_one(self, id: str, tenant: str | None, scope: str | None, owners: Owners, call: str | None) -> int:
        """A tenant or a scope that is given must be the memory's own."""

        async def plan(edit: Edit) -> int:
            [record] = await edit.records([id])
            if not record or not record.is_within(tenant, owners) or scope not in (None, record.scope):
                return 0
            edit.erase(record)
            return 1

        return await self._write_once(plan, call)

    async def forget_all(
        self, tenant: str, scope: str | None, owners: Owners, conversations: Sequence[str] | None, call: str | None
    ) -> int:
        """Also forgets the `conversations` with these keys. None means all of those in the tenant or the scope."""
        prefix, forgotten, after = member_prefix(tenant, scope), 0, ""

        async def plan(edit: Edit) -> tuple[int, str | None]:
            """The count so far, and the key to go on after, or None at the end."""
            if (receipt := await _receipt(edit, call)) is not None:
                return values.decode(receipt), None
            members = await self._under(MEMBERS, prefix, PAGE, after)
            records = await edit.records([id.decode() for _, id in members])
            erased = [record for record in records if record and record.is_within(tenant, owners)]
            for record in erased:
                edit.erase(record)
            if len(members) == PAGE:
                return forgotten + len(erased), members[-1][0]
            keys = conversations
            if keys is None:
                keys = [key for key, _ in await self._under(CONVERSATIONS, prefix, PAGE)]
            for key in keys:
                await edit.replace(CONVERSATIONS, key, None)
            count = forgotten + len(erased) + len(keys)
            if len(keys) == PAGE:
                return count, after
            edit.put_receipt(call, count)
            return count, None

        while True:
            forgotten, reached = await self.write(plan)
            if reached is None:
                return forgotten
            after = reached

    async def browse(self, tenant: str | None, scope: str | None, after: str | None) -> Page:
        prefix = "" if tenant is None else member_prefix(tenant, scope)
        rows = await self._under(MEMBERS, prefix, _BROWSED_AT_ONCE, after)
        records = await self._records([id.decode() for _, id in rows])
        return Page(
            [record.stored() for record in records.values() if record],
            after=rows[-1][0] if len(rows) == _BROWSED_AT_ONCE else None,
        )

    async def head(self) -> Head:
        [row] = await self._store.get([HEAD])
        return decode_head(row)

    async def changes(self, after: int) -> Changes | None:
        """The next page of the feed. Reading from 0 gives every memory."""
        rows = await self._store.scan(FEED, after=feed_key(after), limit=PAGE)
        if not rows:
            return None
        records: dict[str, Record | None] = {}
        for _, row in rows:
            record = decode_record(row) if row.startswith(b"{") else None
            records[record.id if record else row.decode()] = record
        return Changes(records, int(rows[-1][0]))

    async def vectors(self, embedder: str, rows: Sequence[int]) -> dict[int, bytes]:
        table, first = vector_table(embedder), min(rows)
        if (span := max(rows) - first + 1) <= 2 * len(rows):  # As at a restart, when a scan is several times quicker.
            scanned = {int(key): it for key, it in await self._store.scan(table, after=feed_key(first - 1), limit=span)}
            return {row: scanned[row] for row in rows if row in scanned}
        found = await self._store.get([(table, feed_key(row)) for row in rows])
        return {row: vector for row, vector in zip(rows, found, strict=True) if vector}

    async def save_vectors(self, vectors: Mapping[str, Vector]) -> None:
        async def plan(edit: Edit) -> None:
            # A memory may have been forgotten while it was being embedded.
            for record in filter(None, await edit.records(list(vectors))):
                edit.put_vector(record, vectors[record.id])

        await self.write(plan)

    async def expire_receipts(self) -> bool:
        cutoff = clock.now() - RECEIPT_SECONDS
        return await expire_rows(self._store, RECEIPT_TIMES, cutoff, lambda change, call: change.delete(RECEIPTS, call))

    async def write(self, plan: Callable[[Edit], Awaitable[Outcome]]) -> Outcome:
        """Commit what `plan` does to an edit. It is run again if another replica writes first."""
        async with self._writing:
            for tries in range(1, _TRIES + 1):
                edit = Edit(self._store, *await self._store.get([HEAD]))
                outcome = await plan(edit)
                if all(await self._store.commit(edit.finish())):
                    return outcome
                await asyncio.sleep(random.uniform(0, tries * _BACKOFF_SECONDS))
        raise ServiceError("Other replicas keep writing to long-term memory first. Ask again.", code=UNAVAILABLE)

    async def _write_once(self, plan: Callable[[Edit], Awaitable[Outcome]], call: str | None) -> Outcome:
        async def unless_repeated(edit: Edit) -> Json:
            if (receipt := await _receipt(edit, call)) is not None:
                return values.decode(receipt)
            reply = await plan(edit)
            edit.put_receipt(call, reply)
            return reply

        outcome: Outcome = await self.write(unless_repeated)
        return outcome

    async def _under(self, table: Table, prefix: str, limit: int, after: str | None = None) -> list[Row]:
        rows = await self._store.scan(table, after=max(prefix, after or ""), limit=limit)
        return [row for row in rows if row[0].startswith(prefix)]

    async def _records(self, ids: Sequence[str]) -> dict[str, Record | None]:
        rows = await self._store.get([(RECORDS, id) for id in ids]) if ids else []
        return {id: decode_record(row) if row else None for id, row in zip(ids, rows, strict=True)}


async def _receipt(edit: Edit, call: str | None) -> bytes | None:
    return (await edit.get([(RECEIPTS, call)]))[0] if call else None

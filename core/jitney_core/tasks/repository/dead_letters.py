"""Records that a supervisor refused. Each partition keeps its own in order of time, with a note on those resent."""

import asyncio
import re
from collections.abc import Sequence

from jitney_core.store import Change, Store, split_time_key, time_key
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.wire import DeadLetter

_ID = re.compile(r"[a-z]+-([0-9]{1,4})-[0-9]+")
_ROWS_AT_ONCE = 100


def dead_letter_id(letter: DeadLetter) -> str:
    return f"{letter.origin.topic}-{letter.origin.partition}-{letter.origin.offset}"


def dead_letter_key(letter: DeadLetter) -> str:
    return time_key(letter.at, dead_letter_id(letter))


class DeadLetterStore:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._tables = [partition_tables(partition).dead_letters for partition in range(partitions)]

    async def page(self, limit: int, after: DeadLetter | None) -> list[DeadLetter]:
        """Of all partitions, newest first."""
        cursor = None if after is None else dead_letter_key(after)
        pages = await asyncio.gather(
            *(self._store.scan(table, after=cursor, limit=limit, reverse=True) for table in self._tables)
        )
        rows = sorted((row for page in pages for row in page), reverse=True)[:limit]
        return [DeadLetter.FromString(row) for _, row in rows]

    async def find(self, id: str) -> DeadLetter | None:
        if (parts := _ID.fullmatch(id)) and int(parts[1]) < len(self._tables):
            table, cursor = self._tables[int(parts[1])], None
            while rows := await self._store.scan(table, after=cursor, limit=_ROWS_AT_ONCE, reverse=True):
                for cursor, row in rows:
                    if split_time_key(cursor)[1] == id:
                        return DeadLetter.FromString(row)
        return None

    async def first_since(self, partition: int, at: float) -> list[DeadLetter]:
        rows = await self._store.scan(self._tables[partition], after=time_key(at, ""), limit=_ROWS_AT_ONCE)
        return [DeadLetter.FromString(row) for _, row in rows]

    async def remove(self, letters: Sequence[DeadLetter]) -> None:
        for letter in letters:
            tables, key = partition_tables(letter.origin.partition), dead_letter_key(letter)
            change = Change(tables.shard).delete(tables.dead_letters, key).delete(tables.resendings, key)
            await self._store.commit(change)

    async def notes(self, letters: Sequence[DeadLetter]) -> list[bytes | None]:
        keys = [(partition_tables(it.origin.partition).resendings, dead_letter_key(it)) for it in letters]
        return await self._store.get(keys) if keys else []

    async def save_note(self, letter: DeadLetter, note: bytes) -> None:
        tables, key = partition_tables(letter.origin.partition), dead_letter_key(letter)
        [row] = await self._store.get([(tables.dead_letters, key)])
        if row:  # A note that outlived its dead letter would never expire.
            change = Change(tables.shard).expect(tables.dead_letters, key, row)
            await self._store.commit(change.put(tables.resendings, key, note))

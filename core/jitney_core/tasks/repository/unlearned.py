"""The ended tasks that the memory service has yet to learn from. A note is the `time_key` of a task's end."""

import asyncio
from collections.abc import Sequence

from jitney_core.store import Change, Store, split_time_key
from jitney_core.tasks.repository.tables import partition_tables, task_tables


class Unlearned:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._partitions = partitions

    async def page(self, after: str | None, limit: int) -> list[str]:
        """The oldest notes of all partitions together, since a conversation's turns may be in any."""
        tables = [partition_tables(partition).unlearned for partition in range(self._partitions)]
        pages = await asyncio.gather(*(self._store.scan(table, after=after, limit=limit) for table in tables))
        return sorted(note for page in pages for note, _ in page)[:limit]

    async def add(self, notes: Sequence[str]) -> None:
        await self._set(notes, b"")

    async def remove(self, notes: Sequence[str]) -> None:
        await self._set(notes, None)

    async def _set(self, notes: Sequence[str], row: bytes | None) -> None:
        changes: dict[str, Change] = {}
        for note in notes:
            table = task_tables(split_time_key(note)[1], self._partitions).unlearned
            changes.setdefault(table.shard, Change(table.shard)).rows.append((table, note, row))
        if changes:
            await self._store.commit(*changes.values())

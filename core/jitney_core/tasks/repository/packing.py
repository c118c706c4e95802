"""Soon after a task has ended, the rows of its journal are replaced by one packed row.

This goes on beside the supervisor's commits, so no result waits for it. It follows the table of endings with a stored
cursor, and so also packs what a dead supervisor, or an earlier release, left. It needs no fence:

- It deletes only the rows that it has packed, so feedback that is journaled meanwhile stays as a row of its own.
- It expects one of those rows to be still there, so it cannot bring back a journal that has expired or been erased.
"""

import asyncio
from collections.abc import Collection
from itertools import takewhile

from google.protobuf.message import DecodeError

from jitney_core.errors import Unreachable
from jitney_core.store import Change, split_time_key, time_key
from jitney_core.tasks.repository.endings import PACKED_UP_TO, gather
from jitney_core.tasks.repository.packed import pack
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import TaskTables, partition_tables
from jitney_core.wire import Event, Events

PACKED_AFTER_SECONDS = 2.0
"""Those who wait for a task read its journal as it ends, which is cheaper before it is packed."""

_MOST_AT_ONCE = 100
_LOOK_BACK_SECONDS = 60.0
_LATEST_EXPIRY_SECONDS = 600.0
"""How much longer than its retention a task may stay, because its ending shares a row with later ones."""
_LARGEST_ON_THE_LOOP_BYTES = 256 * 1024
_LARGEST_BYTES = 8 * 1024 * 1024
"""A larger journal stays as it is, since a store can give out many small rows more gently than one huge one."""


class Packer:
    def __init__(self, tasks: TaskReader) -> None:
        self.wanted: set[int] = set()
        """The partitions that may have journals to pack. The others cost no reads."""
        self._tasks = tasks
        self._at_once = _MOST_AT_ONCE

    async def pack_some(self, owned: Collection[int], now: float, retention_seconds: float) -> bool:
        """Returns whether more are due."""
        self.wanted.intersection_update(owned)
        any_more, span_seconds = False, min(retention_seconds / 100, _LATEST_EXPIRY_SECONDS)
        for partition in sorted(self.wanted):
            self.wanted.remove(partition)  # First, since a task may end during the reads.
            try:
                any_more |= await self._pack_next(partition, now - PACKED_AFTER_SECONDS, span_seconds)
            except Unreachable:  # Journals too large to arrive in time look like an outage.
                self.wanted.add(partition)
                self._at_once = max(1, self._at_once // 4)
                raise
            self._at_once = min(self._at_once + 1, _MOST_AT_ONCE)
        return any_more

    async def _pack_next(self, partition: int, cutoff: float, span_seconds: float) -> bool:
        store, tables = self._tasks.store, partition_tables(partition)
        [cursor] = await store.get([(tables.ownership, PACKED_UP_TO)])
        after = cursor.decode() if cursor else None
        if after and split_time_key(after)[0] > cutoff:  # The clock has been set back, so new endings come before it.
            after = time_key(cutoff - _LOOK_BACK_SECONDS, "")
        endings = await store.scan(tables.endings, after=after, limit=self._at_once)
        due = list(takewhile(lambda row: split_time_key(row[0])[0] <= cutoff, endings))
        is_done = len(due) < self._at_once
        if due:
            ids = [split_time_key(key)[1] for key, arrival in due if arrival]  # The others have only had signals.
            change = Change(tables.shard).put(tables.ownership, PACKED_UP_TO, due[-1][0].encode())
            change.expect(tables.endings, *due[-1])  # The cursor must not name a task that has expired meanwhile.
            [last] = await store.get([(tables.endings, after or "")])
            gather([(after or "", last or b""), *due], span_seconds, tables.endings, change)
            for id, rows in zip(ids, await store.rows([tables.journal(id) for id in ids]), strict=True):
                await self._replace_rows(id, rows, tables, change)
            is_done &= await store.commit(change) == [True]
        if len(due) < len(endings) or not is_done:
            self.wanted.add(partition)
        return not is_done

    async def _replace_rows(self, task_id: str, rows: dict[str, bytes], tables: TaskTables, change: Change) -> None:
        if "1" not in rows or (size := sum(map(len, rows.values()))) > _LARGEST_BYTES:
            return
        if size > _LARGEST_ON_THE_LOOP_BYTES:
            packed = await asyncio.to_thread(self._packed, task_id, rows)
        else:
            await asyncio.sleep(0)  # The supervisor's loop never waits for more than one journal.
            packed = self._packed(task_id, rows)
        if packed:
            table, smallest = tables.journal(task_id), min(rows, key=lambda key: len(rows[key]))
            change.expect(table, smallest, rows[smallest]).put(tables.packed, task_id, packed)
            for key in rows:
                change.delete(table, key)

    def _packed(self, task_id: str, rows: dict[str, bytes]) -> bytes | None:
        """None for a damaged journal, whose rows are left for whoever looks into it."""
        try:
            commits = [Events.FromString(rows[key]) for key in sorted(rows, key=int)]
        except (DecodeError, ValueError):
            return None
        journal: list[Event] = []
        seeds, seed = {}, b""
        for commit in commits:
            if commit.seed != seed:
                seed = seeds[len(journal) + 1] = commit.seed
            journal += commit.events
        return pack(task_id, journal, seeds, self._tasks.keys) if journal else None

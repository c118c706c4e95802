"""Taking a person's data out of the ledger.

No entry is removed, since it may be all that stops a write from being made again. It loses its arguments, its result
and its owner. Each method may be repeated, and raises `Unreachable`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec

from jitney_core.crew.write_log import ONCE_SHARDS
from jitney_core.store import Change, Store, Table
from jitney_core.store.time_index import PAGE_ROWS
from jitney_core.tasks.repository import TaskRepository
from jitney_tools.contracts.owners import owner_of
from jitney_tools.ledger.entries import DIRECT, LedgerEntry, Place, once_by_owner
from jitney_tools.ledger.write_records import answer_keys, given_result
from jitney_tools.protection.instance_leases import may_be_held
from jitney_tools.registry.keys import Keys


@dataclass
class Stripped:
    entries: int = 0
    running: int = 0
    """These were left as they are, since their tool has yet to return. Ask again."""


class LedgerEraser:
    """Use it before the tasks are erased, since their journals may hold a person's answer to a write in doubt."""

    def __init__(self, store: Store, partitions: int) -> None:
        self.stripped = Stripped()
        self._store = store
        self._tasks = TaskRepository(store, partitions)

    async def strip_owner(self, tenant: str, user: str | None = None) -> None:
        """The `once` records and the direct calls of a user, or of a whole tenant.

        It comes after `strip_task`, since it removes the answers that settle those tasks' own entries.
        """
        owner = owner_of(tenant, user)

        def is_theirs(entry: LedgerEntry) -> bool:
            return entry.owner.startswith(owner)

        for shard in ONCE_SHARDS:
            index, after = once_by_owner(shard), owner
            while after.startswith(owner) and (rows := await self._store.scan(index, after=after, limit=PAGE_ROWS)):
                after = rows[-1][0]
                for listing in (key for key, _ in rows if key.startswith(owner)):
                    _, key, table = listing.split(" ", 2)
                    await self._strip(Place(Table(shard, table), key), is_theirs, Place(index, listing))
        await self._strip_among(DIRECT, is_theirs)

    async def strip_unowned(self, task_ids: Collection[str]) -> None:
        """The `once` records that these tasks left in format 1, which name their task and no owner."""
        for table in await self._first_tables():
            await self._strip_among(table, lambda it: not it.owner and it.task_id in task_ids)

    async def count_unowned(self) -> int:
        """Entries of format 1 that no erasure can reach, since they name no owner and have no task left to ask."""
        count = 0
        for table in (DIRECT, *await self._first_tables()):
            entries = map(LedgerEntry.decode, (await self._store.rows([table]))[0].values())
            task_ids = [it.task_id for it in entries if not (it.owner or it.is_erased)]
            for start in range(0, len(task_ids), PAGE_ROWS):
                count += (await self._tasks.summaries(task_ids[start : start + PAGE_ROWS])).count(None)
        return count

    async def strip_task(self, task_id: str) -> bool:
        """An ended task's own record of its writes, and its escalations. Returns whether a write stays in doubt."""
        table = self._tasks.ledger_of(task_id)
        for key, row in (await self._store.rows([table]))[0].items():
            if "state" in msgspec.json.decode(row):
                await self._strip(Place(table, key), lambda _: True)
            else:  # An escalation. Only its own task reads it.
                await self._store.commit(Change(table.shard).delete(table, key))
        entries = map(LedgerEntry.decode, (await self._store.rows([table]))[0].values())
        return any(entry.state == "unknown" and entry.doubt for entry in entries)

    async def _first_tables(self) -> list[Table]:
        return [Table(shard, name) for name in (await Keys.load(self._store)).first_names for shard in ONCE_SHARDS]

    async def _strip_among(self, table: Table, is_theirs: Callable[[LedgerEntry], bool]) -> None:
        for key, row in (await self._store.rows([table]))[0].items():
            if is_theirs(LedgerEntry.decode(row)):
                await self._strip(Place(table, key), is_theirs)

    async def _strip(
        self, place: Place, is_theirs: Callable[[LedgerEntry], bool], listing: Place | None = None
    ) -> None:
        while True:
            [row] = await self._store.get([place])
            entry = LedgerEntry.decode(row) if row else None
            new = row
            if row and entry and is_theirs(entry):
                if entry.state == "running" and not await may_be_held(self._store, entry.instance, entry.ticket):
                    await place.lose(self._store, row)
                    continue
                if entry.state == "running":
                    self.stripped.running += 1
                    return
                new = (await self._without_content(place, entry)).encode()
            change = place.swap(row, new)
            if await self._store.commit(change.delete(*listing) if listing else change) == [True]:
                self.stripped.entries += new != row
                return

    async def _without_content(self, place: Place, entry: LedgerEntry) -> LedgerEntry:
        given = None if entry.done else await given_result(self._tasks, entry, ())
        erased = (entry.finished(given) if given else entry).erased()
        if place.table.shard in ONCE_SHARDS:
            # A crash after this leaves the record in doubt, and a person is asked again.
            await self._tasks.forget_lasting_result(answer_keys(entry))
            return erased.without_call()
        return erased

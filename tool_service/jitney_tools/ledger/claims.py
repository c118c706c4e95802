"""One run's hold on its ledger entries, from before the tool starts until its outcome is recorded.

A commit that raised may still have happened, and an entry left running under a live lease would keep its repeats
waiting for ever. So everything here waits out a store outage, and reads back what it is unsure of.
"""

import uuid
from collections.abc import Callable

import msgspec

from jitney_core.bus import Bus
from jitney_core.crew.write_log import Notice, WriteLog
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Change, Store, Table, time_key
from jitney_core.tasks.reviews import Gap
from jitney_tools.contracts.normalisation import digest
from jitney_tools.contracts.owners import owner_of
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done
from jitney_tools.ledger.entries import DIRECT_STARTS, LedgerEntry, Place, unsettled
from jitney_tools.ledger.recovery import report_doubt
from jitney_tools.ledger.write_records import WriteRecords


class WriteClaim:
    def __init__(
        self,
        call: CheckedCall,
        records: WriteRecords,
        instance: str,
        bus: Bus,
        store: Store,
        ticket: int = 0,
        *,
        run: str = "",
    ) -> None:
        """With the same `run`, another instance can make the claim again, to record its outcome."""
        caller, run = call.caller, run or uuid.uuid4().hex
        self._call = call
        self._found = records.rows
        self._shard = next(iter(records.rows)).table.shard
        self._bus = bus
        self._store = store
        self.entry = LedgerEntry(
            "running",
            instance,
            run=run,
            call=call.global_id,
            arguments=digest(call.typed),
            task_id=caller.task_id,
            step=caller.step,
            attempt=caller.attempt,
            ticket=ticket,
            gap=records.gap.id if records.gap else "",
            doubt=call.doubt(run) if call.contract.effect == "write" else None,
            owner=owner_of(caller.tenant, caller.user),
        )
        self._running = self.entry.encode()
        self._marker = None
        """The row by which another instance finds this write if this instance dies."""
        if caller.task_id and self.entry.doubt:
            self._marker = Place(unsettled(self._shard, instance), self.entry.run)

    async def take(self, fence: Change, write_log: WriteLog) -> Notice | None:
        """Record the start, unless the fence or an entry has changed since it was read. The notice is not sent."""
        places: list[tuple[Table, str]] = list(self._found)
        if self._marker:
            fence.put(*self._marker, msgspec.json.encode([self.entry.task_id, self._call.id]))
        if not self.entry.task_id:
            places.append((DIRECT_STARTS, time_key(clock.now(), self.entry.call)))
            fence.put(*places[-1], b"")
        notice = write_log.notice(self.entry.run, places, self.entry.lost("The store lost data.").encode())
        # The call's own entry goes first: a crash between the two then leaves a doubt that somebody is asked about.
        for position, (place, row) in enumerate(self._found.items()):
            start = place.listed_for(self.entry.owner, place.swap(row, self._running, None if position else fence))
            if not await self._start(place, start.put(*notice.receipt(start.shard), b"")):
                await self.undo()
                return None
        return notice

    async def suspect(self, gap: Gap, fence: Change) -> None:
        """Instead of a start, record a run of unknown outcome. It represents any run that the gap may hide."""
        call = self._call
        question = call.doubt(self.entry.run)
        question.text = f"{gap.reason} {call} may have run already."
        if not gap.id:  # The release that recorded this gap may have a review open about it, under this id.
            question.id = f"inherited:{call.id}"
        suspected = msgspec.structs.replace(self.entry, state="unknown", doubt=question).encode()
        for position, (place, row) in enumerate(self._found.items()):
            is_anothers = position and row and LedgerEntry.decode(row).call != call.global_id
            change = place.listed_for(self.entry.owner, place.swap(row, suspected, None if position else fence))
            if is_anothers or not await self._commit(change):
                return

    async def finish(self, done: Done) -> None:
        await self._settle(dict.fromkeys(self._found, self.entry.finished(done).encode()))

    async def undo(self) -> None:
        """The tool did nothing, so put back what was there, an earlier round's doubt included."""
        await self._settle(self._found)

    async def lose(self, reason: str) -> LedgerEntry:
        """Record that the outcome is unknown. If the supervisor should know, it has been told on return."""
        lost = self.entry.lost(reason)
        for place in reversed(self._found):
            await self._commit(place.swap(self._running, lost.encode()))
        if self._marker:
            await report_doubt(self._bus, lost)
            await self._commit(self._without_marker())
        return lost

    async def _start(self, place: Place, change: Change) -> bool:
        return await self._commit(change) or await self._own_row(place) == self._running

    async def _settle(self, rows: dict[Place, bytes | None]) -> None:
        # The shared entry goes first: after a crash between the two, a rerun finds its result there.
        own, *shared = rows
        for place in shared:
            await self._replace(place, rows[place])
        if not await self._replace(own, rows[own], self._without_marker):
            await self._commit(self._without_marker())

    async def _replace(
        self, place: Place, new: bytes | None, along_with: Callable[[], Change | None] = lambda: None
    ) -> bool:
        old: bytes | None = self._running
        while old:
            if await self._commit(place.swap(old, new, along_with())):
                return True
            old = await self._own_row(place)  # It may have been given up for lost meanwhile.
            if old and new and (found := LedgerEntry.decode(old)).is_erased:  # A late result must not undo that.
                done = LedgerEntry.decode(new).done
                new = (found.finished(done) if done else found).erased().encode()
        return False

    def _without_marker(self) -> Change:
        change = Change(self._shard)
        return change.delete(*self._marker) if self._marker else change

    async def _own_row(self, place: Place) -> bytes | None:
        """The row, if it is still this run's and has no result."""
        [row] = await retry_until_reachable(lambda: self._store.get([place]))
        return (
            row if row and (entry := LedgerEntry.decode(row)).run == self.entry.run and entry.state != "done" else None
        )

    async def _commit(self, change: Change) -> bool:
        [committed] = await retry_until_reachable(lambda: self._store.commit(change))
        return committed

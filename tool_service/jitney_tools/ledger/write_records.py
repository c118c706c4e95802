"""Finding all that the ledger knows of one write.

A task and its retries share their writes. A run is recorded in the ledger of the task that starts it, since only there
can one commit also check the task's fence. The earlier tasks of the chain have ended and start no more runs, so the
write's state is a result in any of their ledgers, or else the newest entry.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from jitney_core.process.upkeep import backoff
from jitney_core.store import Store
from jitney_core.tasks.events import ReviewAnswered, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.reviews import Gap, Question, review_id
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done
from jitney_tools.ledger.entries import LedgerEntry, Place, once_place_of, places_of
from jitney_tools.protection.instance_leases import may_be_held

_FIRST_POLL_SECONDS = 0.005
_LAST_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class WriteRecords:
    own: LedgerEntry | None
    """The entry that gives the write's state for the call's chain of tasks."""
    shared: LedgerEntry | None
    """The entry of a tool with `once`, which any task of the tenant may have written."""
    rows: dict[Place, bytes | None]
    """What is now in the places that a new run would take, its task's own first."""
    gap: Gap | None

    @property
    def unaccounted_gap(self) -> Gap | None:
        """A gap in which the write may have been made, and about which it has not been put in doubt yet."""
        return None if self.gap and self.own and self.own.gap == self.gap.id else self.gap


class Lookup:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._tasks = TaskRepository(store, partitions)

    async def records_of(self, call: CheckedCall) -> WriteRecords:
        """It waits for any run that is under way, and first records any result that a person has given."""
        chain, once = places_of(call, self._tasks), await once_place_of(call, self._store)
        while True:
            rows = await self._settled_rows([*chain, once] if once else chain)
            entries = {place: LedgerEntry.decode(row) for place, row in rows.items() if row}
            if not await self._adopt_result(call, rows, entries):
                break
        newest_first = [entries[place] for place in reversed(chain) if place in entries]
        return WriteRecords(
            own=min(newest_first, key=lambda entry: entry.done is None, default=None),
            shared=entries.get(once) if once else None,
            rows={place: rows[place] for place in (chain[-1], once) if place},
            gap=await self._gap(call),
        )

    async def _settled_rows(self, places: list[Place]) -> dict[Place, bytes | None]:
        """The rows in these places, once no live instance is running any of them."""
        pauses = backoff(_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS)
        while True:
            found = dict(zip(places, await self._store.get(places), strict=True))
            running = [
                (place, row) for place, row in found.items() if row and LedgerEntry.decode(row).state == "running"
            ]
            if not running:
                return found
            place, row = running[0]
            entry = LedgerEntry.decode(row)
            if await may_be_held(self._store, entry.instance, entry.ticket):
                await asyncio.sleep(next(pauses))
            else:
                await place.lose(self._store, row)

    async def _adopt_result(
        self, call: CheckedCall, rows: dict[Place, bytes | None], entries: dict[Place, LedgerEntry]
    ) -> bool:
        """Settle one entry in doubt whose write is known to have taken effect, and say whether there was one."""
        known = {entry.call: entry.done for entry in entries.values() if entry.done}
        for place, entry in entries.items():
            if entry.done:
                continue
            if done := known.get(entry.call) or await given_result(self._tasks, entry, call.chain):
                await self._store.commit(place.swap(rows[place], entry.finished(done).encode()))
                return True
        return False

    async def _gap(self, call: CheckedCall) -> Gap | None:
        if call.contract.effect != "write":
            return None
        if call.permit.gap or not call.caller.earlier_tasks:
            return call.permit.gap
        # A chain expires from its first task on, and a retry can be admitted just as that begins.
        first = call.chain[0]
        [summary] = await self._tasks.summaries([first])
        return None if summary else Gap("expired", f"Task {first!r} has expired, and its record of writes with it.")


def answer_keys(entry: LedgerEntry) -> list[str]:
    return [entry.run, review_id(entry.task_id, entry.doubt)] if entry.doubt else [entry.run]


async def given_result(tasks: TaskRepository, entry: LedgerEntry, chain: Sequence[str]) -> Done | None:
    """The result that a person gave for a write in doubt. Any task in `chain` may have asked about the entry.

    A supervisor commits the answer to the journal of the task that asked, and for a write with `once` also to a table
    that never expires.
    """
    if row := await tasks.lasting_result(answer_keys(entry)):
        return Done(msgspec.json.decode(row))
    askers = [id for id in dict.fromkeys([entry.task_id, *chain]) if id]
    return await _from_journals(tasks, entry.doubt, askers) if entry.doubt and askers else None


async def _from_journals(tasks: TaskRepository, doubt: Question, task_ids: list[str]) -> Done | None:
    for task_id, journal in zip(task_ids, await tasks.journals(task_ids), strict=True):
        wanted = review_id(task_id, doubt)
        for event in (decode_event(it.kind, it.payload) for it in journal if wanted.encode() in it.payload):
            if isinstance(event, ReviewAnswered) and event.review == wanted and event.answer.verdict == "answered":
                return Done(event.answer.value)
    return None

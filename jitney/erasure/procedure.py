"""The steps of one erasure, in their order.

1. The subject's open tasks are ended. Supervisors refuse any that they read from now on.
2. The bus is read to its end, so no task is left on it. Every task is erased, and then all that outlasts tasks.
3. Step 2 is done again after a pause. That finds late reflections, and what services save behind their replies.
4. Files that SQLite keeps are written anew, since a deleted row stays in them.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from jitney.erasure.attribution import Attribution
from jitney.erasure.bus_records import redactor, wait_until_read
from jitney.erasure.ending import TaskEnder
from jitney_core.bus import Bus
from jitney_core.bus.sqlite import SqliteBus
from jitney_core.crew.erasures import BeingErased, Erasures, Subject
from jitney_core.process import clock
from jitney_core.process.upkeep import wait_until
from jitney_core.services.blobs import StoredChunks
from jitney_core.services.file_store import StoredFiles
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.store.sqlite import SqliteStore
from jitney_core.tasks.repository import TaskRepository, dead_letter_id
from jitney_memory.erasure import erase_in_first_format, erase_memory
from jitney_supervisor.routing.feedback import FeedbackStore
from jitney_supervisor.shell.stored_answers import forget_answers
from jitney_tools.discovery.ranker import forget_requests
from jitney_tools.ledger.erasure import LedgerEraser
from jitney_tools.results.pages import Pages
from jitney_tools.results.stale import StaleResults

_PAUSE_SECONDS = 1.0 + BeingErased.STALE_SECONDS
"""Every supervisor has seen the order by then, and services save what they hold once a second."""
_AT_ONCE = 200


async def carry_out(id: str, bus: Bus, store: Store, settings: Settings) -> None:
    erasures = Erasures(store)
    if subject := (await erasures.unfinished()).get(id):
        await _Removal(id, subject, bus, store, settings).run()
        await erasures.forget_subject(id, subject)
    for back_end in (bus, store):
        if isinstance(back_end, SqliteBus | SqliteStore):
            await back_end.compact()
    await erasures.finish(id)


class _Removal:
    def __init__(self, id: str, subject: Subject, bus: Bus, store: Store, settings: Settings) -> None:
        self._id = id
        self._subject = subject
        self._bus = bus
        self._store = store
        self._settings = settings
        self._erasures = Erasures(store)
        self._tasks = TaskRepository(store, bus.partitions)
        self._chunks = StoredChunks(store)
        self._pages = Pages(store, settings.retention_seconds)
        self._ender = TaskEnder(id, bus, self._tasks, self._note_unsettled)

    async def run(self) -> None:
        await self._ender.end(await self._find_tasks())  # First, since they may be what keeps the bus from being read.
        for _ in range(2):
            paused_at = clock.now()
            await asyncio.sleep(_PAUSE_SECONDS)
            await wait_until_read(self._bus, self._tasks)
            tasks = await self._find_tasks()
            await self._ender.end(tasks)
            await self._erase_calls(tasks)
            await self._ender.erase(tasks)
            unreadable = await self._erase_the_rest(await self._attribution())
        theirs = await self._attribution()
        await wait_until(self._tasks.is_index_fresh)
        await wait_until_read(self._bus, self._tasks)
        if isinstance(self._bus, SqliteBus):
            await self._bus.rewrite(redactor(theirs, await self._tasks.offsets(), paused_at))
        remains, count = await self._remains(unreadable), {"tasks": len(theirs.task_ids)}
        await self._erasures.amend(self._id, lambda it: replace(it, removed=count | it.removed, remains=remains))

    async def _attribution(self) -> Attribution:
        tasks, letters = await self._erasures.noted_tasks(self._id), await self._erasures.noted_letters(self._id)
        return Attribution(self._subject, tasks, letters, self._bus, self._chunks)

    async def _find_tasks(self) -> dict[str, float | None]:
        """Those that are not erased yet, with when each was admitted."""
        found = {it.id: it.admitted_at for it in await self._tasks.tasks_of(self._subject.tenant, self._subject.user)}
        await self._erasures.note_tasks(self._id, found)
        # After a crash, a task may no longer be found, because the one that it was known by has been erased.
        return await self._ender.unerased(await self._erasures.noted_tasks(self._id))

    async def _erase_calls(self, task_ids: Collection[str]) -> None:
        """Journals are still whole here. They may hold the answer to a doubt, or alone show what is theirs."""

        async def strip_ledger() -> bool:
            ledger = LedgerEraser(self._store, self._bus.partitions)
            await self._note_unsettled([id for id in task_ids if await ledger.strip_task(id)])
            await ledger.strip_owner(self._subject.tenant, self._subject.user)
            await ledger.strip_unowned(task_ids)
            await self._count({"ledger_entries": ledger.stripped.entries})
            return not ledger.stripped.running

        await wait_until(strip_ledger)
        ids = list(task_ids)
        for batch in (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)):
            tenant, user, journals = self._subject.tenant, self._subject.user, await self._tasks.journals(batch)
            await self._pages.erase_in_first_format(tenant, (it.payload for journal in journals for it in journal))
            if user:
                await self._count(await erase_in_first_format(self._store, tenant, user, task_ids, journals))
        reviews = [it for it in await self._tasks.open_reviews(None) if it.task_id in task_ids]
        routes = (await FeedbackStore(self._store).read(self._subject.tenant)).keys() & task_ids
        large_values = sum([len(await self._chunks.of_task(id)) for id in ids])
        # These go with their tasks, so they can only be counted now.
        await self._count({"reviews": len(reviews), "learned_routes": len(routes), "large_values": large_values})

    async def _erase_the_rest(self, theirs: Attribution) -> int:
        """Returns how many dead letters stay because nobody can tell whose they are."""
        store, tenant, user = self._store, self._subject.tenant, self._subject.user
        letters, unreadable = await theirs.dead_letters(self._tasks)
        await self._erasures.note_letters(self._id, map(dead_letter_id, letters))
        await self._chunks.remove(await theirs.large_values(letters))
        await self._tasks.dead_letters.remove(letters)
        await self._count({"dead_letters": len(letters), "large_values": await self._pages.erase(tenant, user)})
        await self._count(await erase_memory(self._tasks, tenant, user, theirs.task_ids))
        files = StoredFiles(self._tasks, self._settings.retention_seconds)
        await self._count({"files": await files.erase(tenant, user)})
        await self._count({"cached_reads": await StaleResults(store).erase(tenant, user)})
        await self._count({"learned_routes": await FeedbackStore(store).erase(tenant, user)})
        await forget_answers(store, theirs.task_ids)
        await forget_requests(store, tenant)
        return unreadable

    async def _count(self, more: Mapping[str, int]) -> None:
        def add(counts: dict[str, int]) -> dict[str, int]:
            total = Counter(counts)
            total.update(more)
            return dict(total)

        await self._erasures.amend(self._id, lambda it: replace(it, removed=add(it.removed)))

    async def _note_unsettled(self, task_ids: Collection[str]) -> None:
        await self._erasures.amend(self._id, lambda it: replace(it, unsettled=sorted({*it.unsettled, *task_ids})))

    async def _remains(self, unreadable: int) -> list[str]:
        remains = [
            "Earlier exports and backups, and whatever went to models, tools, logs and readers of the bus.",
            "Task ids, and digests of calls and of `once` values. Whoever reads the store can test a guess at those.",
        ]
        if not isinstance(self._bus, SqliteBus):
            days = self._settings.retention_seconds / 86_400
            remains.append(f"Records in Kafka, until their topic's retention ends. The crew's is {days:.3g} days.")
        if not isinstance(self._store, SqliteStore):
            remains.append("The store's own logs and free pages, until its server overwrites them.")
        if self._settings.memory.keyword_url:
            remains.append("Words in the keyword server, until a memory service deletes them and segments are merged.")
        if unreadable:
            remains.append(f"Dead letters that cannot be read, and so may be anybody's: {unreadable:,}.")
        if unowned := await LedgerEraser(self._store, self._bus.partitions).count_unowned():
            remains.append(f"Records of writes from release 0.1.0 that name nobody, with their results: {unowned:,}.")
        return remains

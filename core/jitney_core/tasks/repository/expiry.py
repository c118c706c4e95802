"""Finished tasks and dead letters leave the store once retention has passed.

A task and its retries share their writes, so they leave together. No task goes while a later one of its chain is open,
has a write in doubt or is within its own retention. Then they go in order, from the first: a task that outlived its
retry could be retried again, and repeat that retry's writes.
"""

from collections.abc import Collection

from jitney_core.store import Change, due_rows, split_time_key, time_key
from jitney_core.store.time_index import PAGE_ROWS
from jitney_core.tasks.events import Admitted, Erased, decode_event
from jitney_core.tasks.repository.endings import PACKED_UP_TO, endings_in
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables, task_tables
from jitney_core.tasks.requests import retry_id

_SOON = 0.01
"""The share of retention after which a retry that only waits for an earlier task to go is looked at again."""


async def expired(
    tasks: TaskReader, partition: int, now: float, retention_seconds: float, spared: Collection[str] = ()
) -> tuple[Change, bool]:
    """A change that removes some of them, and whether there are more."""
    tables, cutoff = partition_tables(partition), now - retention_seconds
    change = Change(tables.shard)
    endings: dict[str, bytes] = {}
    for key, row in (await due_rows(tasks.store, tables.endings, cutoff)).items():
        if len(endings) >= PAGE_ROWS:
            break
        in_row = endings_in([(key, row)])
        if not any(split_time_key(it)[1] in spared for it in in_row):
            change.expect(tables.endings, key, row).delete(tables.endings, key)  # The packer may gather it meanwhile.
            endings |= in_row
    if endings:  # The packer's cursor names a task, and must not outlast it.
        [cursor] = await tasks.store.get([(tables.ownership, PACKED_UP_TO)])
        if (cursor or b"").decode() <= max(endings):  # The packer may be about to move it to one of these.
            change.expect(tables.ownership, PACKED_UP_TO, cursor).delete(tables.ownership, PACKED_UP_TO)
    ids = [split_time_key(key)[1] for key in endings]
    kept = {id: at for id, at in (await _last_needed(tasks, ids, now)).items() if at > cutoff}
    for id in await _behind_earlier_task(tasks, [id for id in ids if id not in kept]):
        kept[id] = cutoff + retention_seconds * _SOON
    for arrival, id in zip(endings.values(), ids, strict=True):
        if id in kept:
            change.put(tables.endings, time_key(kept[id], id), arrival)
            continue
        change.drop(tables.journal(id)).drop(tables.ledger(id)).delete(tables.summaries, id).delete(tables.fences, id)
        change.delete(tables.packed, id)
        if arrival:  # In format 1, the id follows the time.
            listed_as = f"{arrival.decode().partition(' ')[0]} {id}"
            change.delete(tables.arrivals, listed_as).delete(tables.unindexed, listed_as)
    unlearned = await due_rows(tasks.store, tables.unlearned, cutoff) if endings else {}
    for key in unlearned:  # A crew need not have a memory service.
        change.delete(tables.unlearned, key)
    letters = await due_rows(tasks.store, tables.dead_letters, cutoff)
    for key in letters:
        change.delete(tables.dead_letters, key).delete(tables.resendings, key)
    return change, max(len(endings), len(unlearned), len(letters)) >= PAGE_ROWS


async def _last_needed(tasks: TaskReader, ids: list[str], now: float) -> dict[str, float]:
    """When the last of each task's retries ended, or now if the task or a retry is open or has an open review."""
    needed: dict[str, float] = {}
    reached = {id: id for id in ids}
    while reached:
        reviews = await tasks.store.get([(task_tables(id, tasks.partitions).reviews, id) for id in reached.values()])
        needed.update((id, now) for id, review in zip(reached, reviews, strict=True) if review)
        following = {id: retry_id(last) for id, last in reached.items() if needed.get(id) != now}
        reached = {}
        for id, retry in zip(following, await tasks.summaries([*following.values()]), strict=True):
            if retry and retry.admitted_at is not None:
                needed[id], reached[id] = retry.ended_at or now, retry.id
    return needed


async def _behind_earlier_task(tasks: TaskReader, ids: list[str]) -> list[str]:
    """Those that retry a task which is still stored."""
    if not (ids := [id for id in ids if ".retry" in id]):
        return []
    admissions = []
    for id, journal in zip(ids, await tasks.journals(ids), strict=True):
        for stored in (event for event in journal if event.kind in (Admitted.kind, Erased.kind)):
            event = decode_event(stored.kind, stored.payload)
            if isinstance(event, Admitted) and retry_id(event.request.retry_of) == id:
                admissions.append((id, event.request.retry_of, stored.at))
            elif isinstance(event, Erased) and retry_id(event.retry_of) == id:
                admissions.append((id, event.retry_of, event.admitted_at or stored.at))
    earlier = await tasks.summaries([retry_of for _, retry_of, _ in admissions])
    # A task that was admitted after the retry has only taken over an id that was free again.
    return [id for (id, _, at), it in zip(admissions, earlier, strict=True) if it and (it.admitted_at or at) < at]

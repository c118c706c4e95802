"""Finding a person's tasks, and taking an erased task's data out of the store.

Only the owner of a task's partition adds to its journal, so an erasure is an event like any other: a supervisor records
`Erased` for the signal ERASE. The commit of that event also removes the content of all the events before it.
"""

from collections.abc import AsyncIterator, Sequence

import msgspec

from jitney_core.store import Change
from jitney_core.tasks import chain
from jitney_core.tasks.events import Admitted
from jitney_core.tasks.repository.packed import pack
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.requests import Request
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.wire import Event

_AT_ONCE = 200

_decode_admitted = msgspec.json.Decoder(Admitted).decode


async def tasks_of(tasks: TaskReader, tenant: str, user: str | None) -> list[Summary]:
    found = {it.id: (it, request) async for it, request in _of_tenant(tasks, tenant, with_requests=user is not None)}

    def is_theirs(task_id: str) -> bool:
        """A task that names no user belongs to whoever sent the task that it retries, shadows or reflects on."""
        seen = set()
        while task_id in found and task_id not in seen and (request := found[task_id][1]):
            if request.user or not (request.beside or request.retry_of):
                return request.user == user
            seen.add(task_id)
            task_id = request.beside.task_id if request.beside else request.retry_of
        return False

    theirs = [summary for summary, _ in found.values() if user is None or is_theirs(summary.id)]
    return sorted(theirs, key=lambda it: (it.admitted_at, it.id), reverse=True)


async def _of_tenant(
    tasks: TaskReader, tenant: str, *, with_requests: bool
) -> AsyncIterator[tuple[Summary, Request | None]]:
    async for ids in tasks.every_id(_AT_ONCE):
        admitted = [it for it in await tasks.summaries(ids) if it and it.state not in (None, TaskState.ERASED)]
        summaries = [it for it in admitted if it.tenant == tenant]
        journals = await tasks.journals([it.id for it in summaries]) if with_requests else [[] for _ in summaries]
        for summary, journal in zip(summaries, journals, strict=True):
            yield summary, _sender_in(journal)


def _sender_in(journal: Sequence[Event]) -> Request | None:
    """Only the part of the request that says whose it is, since a tenant's texts may not fit in memory."""
    try:
        request = _decode_admitted(next((it.payload for it in journal if it.kind == Admitted.kind), b"")).request
    except msgspec.DecodeError:
        return None
    return Request(user=request.user, retry_of=request.retry_of, beside=request.beside)


def put_erased(tasks: TaskReader, task_id: str, journal: list[Event], change: Change) -> None:
    """`journal` is whole, and ends with its `Erased`. The seeds go with the rows, so no salt can be computed again."""
    tables = task_tables(task_id, tasks.partitions)
    for event in journal[:-1]:
        chain.erase(event)
    change.drop(tables.journal(task_id)).put(tables.packed, task_id, pack(task_id, journal, {}, tasks.keys))
    change.delete(tables.reviews, task_id)

"""Journals, summaries and manifests, read from the store."""

from collections.abc import Sequence
from functools import partial

from jitney_core.errors import Unreachable
from jitney_core.plans.manifest import Manifest
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Store
from jitney_core.tasks.fold import replay
from jitney_core.tasks.repository.tables import MANIFESTS, partition_tables, task_tables
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import Summary, decode_summary
from jitney_core.tasks.view import summary_of
from jitney_core.wire import Event, Events

_JOURNALS_AT_ONCE = 500


async def read_summaries(store: Store, partitions: int, task_ids: Sequence[str]) -> list[Summary | None]:
    rows = await store.get([(task_tables(task_id, partitions).summaries, task_id) for task_id in task_ids])
    return [decode_summary(row) if row else None for row in rows]


async def read_journals(store: Store, partitions: int, task_ids: Sequence[str]) -> list[list[Event]]:
    """Each task's events, in order. An unknown task has none."""
    tables = await store.rows([task_tables(task_id, partitions).journal(task_id) for task_id in task_ids])
    return [
        [event for key in sorted(rows, key=int) for event in Events.FromString(rows[key]).events] for rows in tables
    ]


async def read_manifests(store: Store) -> dict[str, Manifest]:
    """In the order of their keys, so that all readers agree on which app wins a name that two declare."""
    [rows] = await store.rows([MANIFESTS])
    return {key: Manifest.unpack(rows[key]) for key in sorted(rows)}


async def load_tasks(store: Store, partitions: int, ids: Sequence[str]) -> list[Task]:
    """The tasks that the store has, folded from their journals. It waits out an outage.

    Journals that together are too large to arrive in time look like an outage, so fewer are then asked for.
    """
    tasks: list[Task] = []
    size = _JOURNALS_AT_ONCE
    while batch := ids[len(tasks) : len(tasks) + size]:
        read = partial(read_journals, store, partitions, batch)
        try:
            journals = await (read() if len(batch) > 1 else retry_until_reachable(read))
        except Unreachable:
            size = max(1, len(batch) // 16)
        else:
            tasks += map(_fold, batch, journals)
            size = min(size + 1, _JOURNALS_AT_ONCE)
    return tasks


async def load_stored(store: Store, partitions: int, ids: Sequence[str]) -> list[Task]:
    """For ids of which most are new, so that it pays to ask first which have a summary."""
    keys = [(task_tables(id, partitions).summaries, id) for id in ids]
    rows = await retry_until_reachable(partial(store.get, keys))
    return await load_tasks(store, partitions, [id for id, row in zip(ids, rows, strict=True) if row])


async def load_open(store: Store, partitions: int, partition: int) -> list[Task]:
    [rows] = await retry_until_reachable(partial(store.rows, [partition_tables(partition).open]))
    tasks = await load_tasks(store, partitions, sorted(rows))
    return [task for task in tasks if task.open]  # One may have ended under a still newer owner.


def _fold(task_id: str, journal: list[Event]) -> Task:
    task = replay(task_id, journal)
    task.stored_summary = summary_of(task)
    return task

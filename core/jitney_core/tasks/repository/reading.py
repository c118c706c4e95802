"""Journals, summaries and manifests, read from the store."""

from collections.abc import Sequence

from jitney_core.plans.manifest import Manifest
from jitney_core.store import Store
from jitney_core.tasks.repository.tables import MANIFESTS, task_tables
from jitney_core.tasks.status import Summary, decode_summary
from jitney_core.wire import Event, Events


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

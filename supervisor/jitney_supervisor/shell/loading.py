"""Tasks, from their journals in the store."""

from collections.abc import Sequence
from functools import partial

from jitney_core.errors import Unreachable
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Store
from jitney_core.tasks.repository.reading import read_journals
from jitney_core.tasks.state import Task
from jitney_supervisor.shell.filing import load

_JOURNALS_AT_ONCE = 500


async def load_tasks(store: Store, partitions: int, ids: Sequence[str]) -> list[Task]:
    """Journals that together are too large to arrive in time look like an outage, so fewer are then asked for."""
    tasks: list[Task] = []
    size = _JOURNALS_AT_ONCE
    while batch := ids[len(tasks) : len(tasks) + size]:
        read = partial(read_journals, store, partitions, batch)
        try:
            journals = await (read() if len(batch) > 1 else retry_until_reachable(read))
        except Unreachable:
            size = max(1, len(batch) // 16)
        else:
            tasks += map(load, batch, journals)
            size = min(size + 1, _JOURNALS_AT_ONCE)
    return tasks

"""The one place that knows how tasks, and the manifests that they are planned from, are kept in the store."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from jitney_core.store import Change
from jitney_core.tasks.repository.dead_letters import DeadLetterStore, dead_letter_id
from jitney_core.tasks.repository.erasure import tasks_of
from jitney_core.tasks.repository.listing import TaskFilter, walk_arrivals
from jitney_core.tasks.repository.manifests import count_manifests, forget_apps, read_manifests, read_packed_manifests
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.writing import TaskWriter
from jitney_core.tasks.status import Summary

if TYPE_CHECKING:
    from jitney_core.tasks.repository.index import OpenTasks

__all__ = [
    "TaskFilter",
    "TaskRepository",
    "count_manifests",
    "dead_letter_id",
    "forget_apps",
    "read_manifests",
    "read_packed_manifests",
]


class TaskRepository(TaskReader):
    """Any process may read. Only a supervisor uses `writer`, which remembers the partitions that it has claimed."""

    @cached_property
    def writer(self) -> TaskWriter:
        return TaskWriter(self)

    @cached_property
    def dead_letters(self) -> DeadLetterStore:
        return DeadLetterStore(self.store, self.partitions)

    async def tasks_of(self, tenant: str, user: str | None = None) -> list[Summary]:
        """Every admitted task of a tenant or one of its users that is not erased yet, listed or not.

        Erase them in this order, newest first: a retry or a shadow run may be known as the user's only by the task that
        it came from. There is no index, so this reads every summary, and for a user also the tenant's journals.
        """
        return await tasks_of(self, tenant, user)

    async def is_index_fresh(self) -> bool:
        """Whether the index has stopped describing the erased tasks as they were."""
        return not any([await self.store.count(tables.index_stale) for tables in self._all])

    async def forget_lasting_result(self, keys: Sequence[str]) -> None:
        """Remove what `lasting_result` would find."""
        places = [(tables.answers, key) for key in keys for tables in self._all]
        found = [place for place, row in zip(places, await self.store.get(places), strict=True) if row]
        if found:
            await self.store.commit(*(Change(table.shard).delete(table, key) for table, key in found))

    async def page(
        self, wanted: TaskFilter, limit: int, after: Summary | None = None, open_tasks: "OpenTasks | None" = None
    ) -> list[Summary]:
        """Admitted tasks, newest first. A caller that asks again and again passes the same `open_tasks`."""
        if wanted == TaskFilter() or limit < 1:
            return await walk_arrivals(self, wanted, limit, after)
        from jitney_core.tasks.repository import index  # It loads NumPy, which most commands never need.

        return await index.find_tasks(self, wanted, limit, after, open_tasks or index.OpenTasks(self))

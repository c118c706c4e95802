"""The one place that knows how tasks, and the manifests that they are planned from, are kept in the store."""

from functools import cached_property

from jitney_core.tasks.repository.dead_letters import DeadLetterStore, dead_letter_id
from jitney_core.tasks.repository.listing import TaskFilter, TaskIndex, list_tasks
from jitney_core.tasks.repository.manifests import count_manifests, forget_apps, read_manifests, read_packed_manifests
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.writing import TaskWriter
from jitney_core.tasks.status import Summary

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

    async def page(
        self, wanted: TaskFilter, limit: int, after: Summary | None = None, index: TaskIndex | None = None
    ) -> list[Summary]:
        """Admitted tasks, newest first. Without an `index`, a filter reads back in time until the page is full."""
        return await list_tasks(self, wanted, limit, after, index)

"""What a list of tasks can be filtered by, and pages of it that come from the order of arrival alone."""

import asyncio
from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from jitney_core.store import split_time_key, time_key
from jitney_core.tasks.repository.reading import Arrival, TaskReader
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.status import Summary, TaskState

_MOST_AT_ONCE = 1_000


class TaskFilter(Struct, frozen=True):
    """A task passes if it has all that is set here."""

    states: Sequence[TaskState] = ()
    tenant: str | None = None
    playbook: str | None = None
    labels: Sequence[str] = ()
    """Each is `key=value`."""
    words: Sequence[str] = ()

    def passes(self, task: Summary) -> bool:
        return (
            (not self.states or task.state in self.states)
            and self.tenant in (None, task.tenant)
            and self.playbook in (None, task.playbook)
            and all(f"\n{label}\n" in label_lines(task) for label in self.labels)
            and (not self.words or all(map(searched_text(task).__contains__, map(str.casefold, self.words))))
        )


async def walk_arrivals(tasks: TaskReader, wanted: TaskFilter, limit: int, after: Summary | None) -> list[Summary]:
    """It reads back in time until the page is full."""
    found: list[Summary] = []
    cursor = (after.admitted_at or 0.0, after.id) if after else None
    size = min(limit, _MOST_AT_ONCE)
    while len(found) < limit and (arrivals := await next_arrivals(tasks, wanted, size, cursor)):
        for (at, id), task in zip(arrivals, await tasks.summaries([id for _, id in arrivals]), strict=True):
            # The id of a task that has expired may since have been taken by a newer task.
            if task and time_key(task.admitted_at or 0.0, id) == time_key(at, id) and wanted.passes(task):
                found.append(task)
        if len(arrivals) < size:
            break
        cursor, size = arrivals[-1], min(4 * size, _MOST_AT_ONCE)
    return found[:limit]


async def next_arrivals(tasks: TaskReader, wanted: TaskFilter, limit: int, before: Arrival | None) -> list[Arrival]:
    """The next arrivals of all partitions together. With a filter, it returns all that it has read."""
    scan = partial(tasks.store.scan, after=time_key(*before) if before else None, limit=limit, reverse=True)
    pages = await asyncio.gather(*(scan(partition_tables(number).arrivals) for number in range(tasks.partitions)))
    # Past the end of a full page, its partition may hold keys that have not been seen.
    horizon = max((page[-1][0] for page in pages if len(page) == limit), default="")
    keys = sorted((key for page in pages for key, _ in page if key >= horizon), reverse=True)
    return [split_time_key(key) for key in (keys[:limit] if wanted == TaskFilter() else keys)]


def label_lines(task: Summary) -> str:
    return "".join(f"\n{key}={value}" for key, value in task.labels.items()) + "\n"


def searched_text(task: Summary) -> str:
    return "\n".join((task.id, task.text, task.tenant, task.playbook, task.error_code, label_lines(task))).casefold()

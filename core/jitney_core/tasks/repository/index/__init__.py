"""An index of finished tasks, kept in the store, so that a filter, a search or a chart need not read them all.

A listed task is in one of three places, and moves through them in this order:

1. `open`. Open tasks still change, so they are not indexed. Their summaries are read.
2. `unindexed`, where the commit that ends the task puts its key.
3. A segment, which describes many finished tasks in a few rows. The partition's owner builds them in the background.

Readers look in the same order, so they cannot miss a task that moves meanwhile. The index only names candidates: the
stored summary decides whether a task is on a page.
"""

from jitney_core.tasks.repository.index.building import IndexBuilder
from jitney_core.tasks.repository.index.counting import BAND, Tallies, count_tasks
from jitney_core.tasks.repository.index.open_tasks import OpenTasks
from jitney_core.tasks.repository.index.searching import find_tasks

__all__ = ["BAND", "IndexBuilder", "OpenTasks", "Tallies", "count_tasks", "find_tasks"]

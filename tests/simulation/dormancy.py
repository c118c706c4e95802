"""The promises of tasks that are out of memory, and of `start_at`, checked at every commit."""

from random import Random

from jitney_core.process import clock
from jitney_core.tasks.dormant import decode_dormancy, only_waits
from jitney_supervisor.decisions.dormancy import SOON_SECONDS


def maybe_start_later(request):
    """Most of those that do are late enough to leave memory."""
    chance = Random(clock.now())
    if chance.random() < 0.04:
        request.start_at = clock.now() + SOON_SECONDS + chance.uniform(-1, 4)


class DormantRows:
    def __init__(self, tasks):
        self.count = 0
        self._tasks = tasks
        self._dormant = set()

    def faults(self, change, skew_seconds):
        """For a change whose events have been folded."""
        rows = {key: value for table, key, value in change.rows if table.name == "open"}
        names = (table.name.partition(":") for table, _, value in change.rows if value)
        for task in [self._tasks[id] for kind, _, id in names if kind == "journal"]:
            if task.id in self._dormant and task.id not in rows:
                yield f"11: the journal of {task.id} grew, and a new owner would go by its old wake-up time"
            earliest = (task.request.start_at or 0) - skew_seconds
            if any(step.started_at and step.started_at < earliest for step in task.steps.values()):
                yield f"{task.id} ran before its start_at"
        for id, row in rows.items():
            (self._dormant.add if row else self._dormant.discard)(id)
            task, rank = self._tasks[id], row and decode_dormancy(row).rank
            self.count += bool(row and not rank)
            if rank and (task.running or rank.priority != (task.priority if task.paused_until is None else None)):
                yield f"5: a new owner would leave {id} unloaded while it runs, or load it out of turn"
            if row and not rank and not only_waits(task):
                yield f"11: {id} left memory with work to do"
            if row is not None and not task.open:
                yield f"1: {id} has ended, and is listed as open"

"""How much model planning one supervisor takes on."""

import heapq
from collections.abc import Mapping

from jitney_core.settings import Settings
from jitney_core.tasks.state import Task


class PlannerCapacity:
    """`available` and `limit` may be changed at any time. Tasks that already have a place keep it."""

    def __init__(self, settings: Settings) -> None:
        self.available = settings.planner.enabled and settings.planner.model in settings.models
        self.limit = settings.planner.max_tasks
        self._placed: set[Task] = set()
        self._waiting: dict[Task, None] = {}

    def ask(self, task: Task) -> bool:
        """Whether the task has a place. If not, it joins the line."""
        if task not in self._placed and (self._waiting or len(self._placed) >= self.limit):
            self._waiting[task] = None
            return False
        self._placed.add(task)
        return True

    def hold(self, task: Task) -> None:
        """For a task that was being planned before this supervisor had it."""
        self._placed.add(task)

    def release(self, task: Task) -> None:
        self._placed.discard(task)
        self._waiting.pop(task, None)

    def call_next(self, open_tasks: Mapping[str, Task]) -> list[Task]:
        """The tasks that need wait no longer, most urgent first."""
        if not self._waiting:
            return []
        if not self.available:
            called, self._waiting = list(self._waiting), {}
            return called
        # A task whose partition has moved is not ours, and one that waits for a person uses no model.
        self._placed = {task for task in self._placed if open_tasks.get(task.id) is task}
        room = self.limit - sum(task.deadline_stopped_at is None for task in self._placed)
        called = heapq.nsmallest(room, self._waiting, key=lambda task: (-task.priority, task.serial))
        for task in called:
            del self._waiting[task]
        self._placed.update(called)
        return called

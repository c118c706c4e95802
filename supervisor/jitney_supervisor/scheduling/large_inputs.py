"""The inputs that are too large for a record, and so travel through the store.

A small plan can give one large value to thousands of steps. Each copy stays in the store for an hour, and in a worker's
memory while its step runs. So a task has a limit on each: past the first it fails, and at the second its steps wait.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from jitney_core import limits
from jitney_core.services.blobs import IN_TRANSIT_SECONDS
from jitney_core.tasks.state import Step, Task


@dataclass(slots=True)
class _Sent:
    stored: list[tuple[float, int]] = field(default_factory=list)
    """The time and size of each."""
    running: dict[str, int] = field(default_factory=dict)
    """Sizes by step. Some of the steps may have ended."""


class LargeInputs:
    def __init__(self, slots: Container[Step]) -> None:
        self._slots = slots
        self._sent: WeakKeyDictionary[Task, _Sent] = WeakKeyDictionary()
        self._held_back: dict[Task, dict[Step, None]] = {}

    def add(self, step: Step, size_bytes: int, now: float) -> int:
        """Returns how many bytes of the task's inputs the store will then hold."""
        sent = self._sent.setdefault(step.task, _Sent())
        sent.stored = [it for it in sent.stored if it[0] > now - IN_TRANSIT_SECONDS]
        sent.stored.append((now, size_bytes))
        sent.running[step.id] = size_bytes
        return sum(size for _, size in sent.stored)

    def holds_back(self, step: Step) -> bool:
        """Whether a step that has left the queue must wait. If so, `release` will give it back."""
        if step.task not in self._held_back and self._running_bytes(step.task) < limits.IN_FLIGHT_BYTES:
            return False
        self._held_back.setdefault(step.task, {})[step] = None
        return True

    def release(self) -> list[Step]:
        """The steps that may be queued again. Waiting for half of the room saves queueing them all for each slot."""
        tasks = [task for task in self._held_back if self._running_bytes(task) <= limits.IN_FLIGHT_BYTES // 2]
        return [step for task in tasks for step in self._held_back.pop(task) if task.open]

    def forget(self, task: Task) -> None:
        self._held_back.pop(task, None)

    def _running_bytes(self, task: Task) -> int:
        if (sent := self._sent.get(task)) is None:
            return 0
        sent.running = {id: size for id, size in sent.running.items() if task.steps.get(id) in self._slots}
        return sum(sent.running.values())

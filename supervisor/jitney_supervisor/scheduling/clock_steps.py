"""Corrections that keep a step's timeout and its retry delay at their lengths when the wall clock is set.

Both are journaled as times of day, so that the next owner of the partition knows them. The corrections are not, since
they hold only for this host's clock.
"""

from weakref import WeakKeyDictionary

from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.waits import ForRetry


class ClockSteps:
    def __init__(self) -> None:
        self._shifts: WeakKeyDictionary[Task, dict[tuple[str, float], float]] = WeakKeyDictionary()

    def note(self, task: Task, seconds: float) -> list[Step]:
        """The clock has moved by so much. Returns the steps whose timers must be set again."""
        earlier, shifts, moved = self._shifts.get(task, {}), {}, []
        for step in task.steps.values():
            at = step.wait.until if isinstance(step.wait, ForRetry) else step.started_at
            if at is not None and not step.finished:
                shifts[step.id, at] = earlier.get((step.id, at), 0.0) + seconds
                moved.append(step)
        self._shifts[task] = shifts
        return moved

    def corrected(self, step: Step, at: float) -> float:
        """A step's start, or the time of its retry, by the clock as it now stands."""
        shifts = self._shifts.get(step.task)
        return at + shifts.get((step.id, at), 0.0) if shifts else at

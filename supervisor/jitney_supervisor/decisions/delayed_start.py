"""A task with `start_at` is admitted at once, and planned only then, from the playbooks of that day."""

from jitney_core.tasks.events import Ended, PlanningWaits
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForStart
from jitney_supervisor.decisions.state import Tasks


def holds(tasks: Tasks, task: Task) -> bool:
    """Whether it is too early to plan the task."""
    start_at, seconds = task.request.start_at, task.request.deadline_seconds
    if start_at is None or start_at <= tasks.now or task.root is not None:
        return False
    if seconds and task.deadline_at <= start_at:
        message = (
            f"The task would start in {start_at - tasks.now:,.0f} s, after its deadline of {seconds:g} s, "
            "which counts from its arrival. Give it a longer deadline, or none."
        )
        tasks.end(task, Ended(TaskState.FAILED, code="deadline_exceeded", message=message))
    elif task.wait is None:
        wait = ForStart(start_at)
        tasks.record(task, PlanningWaits(str(wait), start_at, wait))
    return True

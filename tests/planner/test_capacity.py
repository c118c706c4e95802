from jitney_core.settings import Settings
from jitney_core.tasks.state import Task
from jitney_supervisor.scheduling.planner_capacity import PlannerCapacity


def test_the_limit_and_the_planners_availability_can_change_while_tasks_wait():
    assert not PlannerCapacity(Settings()).available
    capacity = PlannerCapacity(Settings(models={"default": {"name": "any"}}, planner={"max_tasks": 1}))
    tasks = {id: Task(id, serial=serial) for serial, id in enumerate("abcde")}
    a, b, c, d, e = tasks.values()
    assert [capacity.ask(task) for task in tasks.values()] == [True, False, False, False, False]
    assert capacity.call_next(tasks) == []

    a.deadline_stopped_at = 1.0  # It waits for a person.
    assert capacity.call_next(tasks) == [b]
    capacity.limit = 2
    assert capacity.call_next(tasks) == [c]
    capacity.limit = 1
    capacity.release(b)
    assert capacity.call_next(tasks) == []
    capacity.available = False
    assert capacity.call_next(tasks) == [d, e]

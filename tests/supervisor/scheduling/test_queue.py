import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.plans.parsing import parse_plan
from jitney_core.tasks.events import Admitted, Planned
from jitney_core.tasks.fold import fold
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Task
from jitney_supervisor.scheduling.queue import ReadyQueue
from jitney_supervisor.scheduling.timers import Timers

ONE_STEP = [{"id": "a", "skills": "work"}]


def planned(id, *, tenant="", priority=0, at=0.0, steps=ONE_STEP):
    task = Task(id)
    fold(task, Admitted(Request(tenant=tenant), "", priority, 60, (0, 0)), at)
    fold(task, Planned("", parse_plan({"steps": steps})), at)
    return task


def queue_of(*tasks):
    queue = ReadyQueue(ageing_seconds=30)
    for task in tasks:
        for step in task.touched:
            queue.put(step, 0.0)
    return queue


def pop(queue, now=0.0):
    [line] = queue.lines.values()
    return queue.pop(line, now)[0]


def drain(queue):
    order = []
    while queue.lines:
        order.append(pop(queue))
    return order


def test_priority_comes_first_and_then_the_oldest_task():
    queue = queue_of(planned("new", at=2), planned("old", at=1), planned("urgent", priority=1, at=3))
    assert [step.task.id for step in drain(queue)] == ["urgent", "old", "new"]


def test_a_small_tenant_does_not_wait_behind_a_large_one():
    queue = queue_of(*(planned(f"a{n}", tenant="a", at=n) for n in range(1_000)), planned("b", tenant="b", at=1_000))
    assert [pop(queue).task.id for _ in range(3)] == ["a0", "b", "a1"]


def test_a_priority_change_moves_a_waiting_step():
    first, second = planned("first", at=1), planned("second", at=2)
    queue = queue_of(first, second)
    second.priority = 5
    queue.put(second.steps["a"], 0.0)
    assert [step.task.id for step in drain(queue)] == ["second", "first"]


def test_a_raised_step_keeps_its_age_and_so_passes_those_that_waited_as_long():
    first, second = planned("first", at=1), planned("second", at=2)
    queue = queue_of(first, second)
    second.priority = 1
    queue.put(second.steps["a"], 302.0)
    assert pop(queue, 302.0).task is second


def test_a_stream_of_raised_newcomers_starves_nobody():
    queue = queue_of(planned("low"))
    for now in range(1, 1_000):
        task = planned(f"raised{now}", at=now)
        queue.put(task.steps["a"], now)
        task.priority = 3
        queue.put(task.steps["a"], now)
        if pop(queue, now).task.id == "low":
            break
    assert now == 90


def test_ageing_goes_on_after_the_clock_is_set_back():
    queue = queue_of(planned("low"))
    for now in range(-600, 0):
        queue.put(planned(f"high{now}", priority=3, at=now).steps["a"], now)
        if pop(queue, now).task.id == "low":
            break
    assert now == -600 + 90


def test_low_priority_starts_after_one_ageing_period_per_level():
    queue = queue_of(planned("low"))
    for now in range(1_000):
        queue.put(planned(f"high{now}", priority=3, at=now).steps["a"], now)
        if pop(queue, now).task.id == "low":
            break
    assert now == 90


def test_the_step_with_most_work_behind_it_goes_first():
    steps = [
        {"id": id, "skills": "work", "after": after} for id, after in [("leaf", []), ("root", []), ("b", ["root"])]
    ]
    assert [step.id for step in drain(queue_of(planned("t", steps=steps)))] == ["root", "leaf"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2), st.booleans()), max_size=40))
def test_the_count_ahead_is_the_place_in_the_order(entries):
    tasks = [planned(str(n), tenant=tenant, priority=level, at=n) for n, (tenant, level, _) in enumerate(entries, 1)]
    queue = queue_of(*tasks)
    for task, (_, _, removed) in zip(tasks, entries, strict=True):
        if removed:
            queue.discard(task.steps["a"])
    ahead = {step: queue.ahead_of(step) for task in tasks if (step := task.steps["a"]) in queue}
    assert {step: place for place, step in enumerate(drain(queue))} == ahead


def test_a_timer_that_was_replaced_or_cleared_does_not_fire():
    timers = Timers()
    for n in range(5_000):
        timers.set(n, 10.0)
        timers.set(n, {0: 30.0, 1: 5.0}.get(n))
    assert (timers.pop_due(20.0), timers.next_at) == ([1], 30.0)


def test_a_cleared_timer_does_not_keep_its_owner_in_memory():
    timers, owner = Timers(), frozenset("finished")
    timers.set("open", 1.0)
    timers.set(owner, 2.0)
    timers.set(owner, None)
    owner = weakref.ref(owner)
    assert owner() is None


def test_the_places_of_a_whole_line_are_found_without_comparing_every_pair(monkeypatch):
    tasks = [planned(f"t{n}", at=n) for n in range(1, 501)]
    queue, looks = queue_of(*tasks), []
    monkeypatch.setattr(queue, "_is_live", lambda entry: looks.append(entry) or True)
    assert [queue.ahead_of(task.steps["a"]) for task in tasks] == list(range(500))
    assert len(looks) == 500

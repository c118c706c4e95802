import asyncio
import os
import signal
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from jitney import App, Plan, TaskError
from jitney_core import limits
from jitney_core.tasks import events
from jitney_core.tasks.state import Task
from jitney_supervisor.decisions import state
from jitney_supervisor.scheduling import turn
from jitney_supervisor.scheduling.large_inputs import LargeInputs
from jitney_supervisor.shell import child_process, suspects
from jitney_supervisor.shell.child_process import ChildProcess
from jitney_workers import agents
from tests.simulation.crew import simulated
from tests.simulation.loop import current_process
from tests.supervisor.control.desk import open_desk
from tests.support.waiting import until


def _each(**more):
    return {"steps": [{"id": "all", "skills": "work", "each": {"$param": "items"}, **more}]}


async def _code_of(task):
    with pytest.raises(TaskError) as failure:
        await task.result()
    return failure.value.code


@simulated
async def test_a_task_with_many_rules_to_check_takes_turns_with_the_others(crew, monkeypatch):
    monkeypatch.setattr(turn, "_TASK_SHARE", 1_000_000)
    desk = await open_desk(crew, partitions=1)
    parameters = {"items": list(range(100)), "wanted": list(range(98, 200))}
    large = await desk.client.submit(plan=_each(when="item in wanted"), parameters=parameters, task_id="large")
    small = await desk.work("small")
    assert await small.result() == "small"
    assert await large.result() == [None] * 98 + ["large"] * 2
    assert desk.started[0] == "small"


@simulated
async def test_results_with_costly_criteria_are_spread_over_several_decisions(crew, monkeypatch):
    monkeypatch.setattr(turn, "_DECISION_SHARE", 1)
    desk = await open_desk(crew, capacity=8)
    plan = _each(done_when="result != ''")
    task = await desk.client.submit(plan=plan, parameters={"items": list(range(8))}, task_id="t")
    assert await task.result() == ["t"] * 8
    ends = [it.at for it in crew.promises.journals["t"] if it.kind == "step_succeeded"]
    assert len(set(ends)) >= 8


@simulated
async def test_a_task_that_copies_too_much_into_its_journal_fails(crew, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_BYTES", 50_000)
    app = App("desk")

    @app.playbook
    def echo(plan: Plan, text: str):
        plan.step("never", skills="echo", when="false")
        return text

    app.agent(lambda: None, name="echo")
    client = await crew.open()
    await crew.worker(app)
    await crew.supervisor()
    step = {"id": "all", "playbook": "echo", "each": list(range(1_000)), "input": {"text": "x" * 10_000}}
    task = await client.submit(plan={"steps": [step]})
    assert await _code_of(task) == "too_large"
    assert len(crew.promises.events(task.id, events.StepExpanded)) <= 5


@simulated
async def test_a_task_cannot_fill_the_store_with_copies_of_one_large_input(crew, monkeypatch):
    monkeypatch.setattr(limits, "IN_TRANSIT_BYTES", 1_000_000)
    app = App("desk")

    @app.agent
    async def measure(text: str) -> int:
        return len(text)

    client = await crew.open()
    await asyncio.gather(crew.worker(app), crew.memory(), crew.supervisor())

    async def submit(copies):
        step = {"id": "all", "skills": "measure", "each": [0] * copies, "input": {"text": {"$param": "text"}}}
        return await client.submit(plan={"steps": [step]}, parameters={"text": "x" * 300_000})

    assert await _code_of(heavy := await submit(50)) == "too_large"
    assert len(crew.promises.events(heavy.id, events.StepAssigned)) == 3
    assert await (await submit(3)).result() == [300_000] * 3


def test_inputs_that_have_left_the_store_no_longer_count():
    inputs, step = LargeInputs(slots=()), SimpleNamespace(task=Task("t"), id="s")
    assert [inputs.add(step, 10, now) for now in (0, 3_000, 4_000, 9_000)] == [10, 20, 20, 10]


@simulated
async def test_steps_with_large_inputs_run_a_few_at_a_time_and_hold_up_no_other_task(crew, monkeypatch):
    monkeypatch.setattr(limits, "IN_FLIGHT_BYTES", 800_000)
    desk = await open_desk(crew, capacity=20, partitions=1)
    await crew.memory()
    plan = _each(input={"seconds": 10, "ballast": {"$param": "text"}}, concurrency=20)
    parameters = {"items": list(range(7)), "text": "x" * 300_000}
    heavy = await desk.client.submit(plan=plan, parameters=parameters, task_id="heavy")
    await asyncio.sleep(3)
    assert await (await desk.work("light")).result(timeout=1) == "light"
    assert desk.started.count("heavy") == 3
    assert sum("limit on large inputs" in step.reason for step in (await heavy.status()).steps) >= 4
    await asyncio.sleep(10)
    assert desk.started.count("heavy") == 6
    assert await heavy.result() == ["heavy"] * 7


@simulated
async def test_tools_that_hang_leave_slots_to_a_sound_one(crew, monkeypatch):
    monkeypatch.setattr(agents, "_TOOL_SLOTS", 16)
    app = App("desk")

    async def hang() -> None:
        await asyncio.Future()

    async def price() -> int:
        return 7

    for name, function in {"track": hang, "trace": hang, "price": price}.items():
        app.tool(function, name=name, effect="read")
    client = await crew.open(partitions=1)
    for node in (crew.tools(app), crew.tool_runner(), crew.supervisor()):
        await node
    for tool in ("track", "trace"):
        await client.submit(plan={"steps": [{"id": "all", "tool": tool, "each": list(range(20))}]}, priority=10)
    await asyncio.sleep(3)
    task = await client.submit(plan={"steps": [{"id": "one", "tool": "price"}]})
    assert await task.result(timeout=2) == 7


_OWN_PLAN = {"plan": {"steps": [{"id": "one", "skills": "work"}]}}
_AFTER_A_SLEEP = {"plan": {"steps": [{"id": "nap", "sleep": 60}]}}
_FORK = ChildProcess.run


@pytest.mark.parametrize(
    ("deadly", "order", "seconds", "in_child", "deaths"),
    [
        (events.Planned, _OWN_PLAN, 1, _FORK, 2),
        (events.Planned, _OWN_PLAN, 0, _FORK, 2),
        (events.Planned, {"playbook": "chore"}, 0, _FORK, 2),
        (events.StepSucceeded, {"playbook": "chore"}, 0, _FORK, 2),
        (events.StepSucceeded, _AFTER_A_SLEEP, 0, _FORK, 2),
        (events.Planned, {"playbook": "chore"}, 1, lambda _: None, 3),
    ],
    ids=["its own plan", "at once", "a playbook", "a result", "after a sleep", "with no child"],
)
@simulated
async def test_a_task_that_kills_supervisors_is_set_aside(crew, monkeypatch, deadly, order, seconds, in_child, deaths):
    fold, parent = state.fold, os.getpid()

    async def slowly(function, arguments):
        if getattr(function, "func", None) is suspects._decide and "poison" in str(function.args):
            await asyncio.sleep(seconds)
        return function(*arguments)

    def fold_or_die(task, event, at):
        if task.id == "poison" and isinstance(event, deadly):
            current_process().kill() if os.getpid() == parent else signal.raise_signal(signal.SIGKILL)
        fold(task, event, at)

    monkeypatch.setattr(state, "fold", fold_or_die)
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "run_in_executor", lambda _, function, *more: loop.create_task(slowly(function, more)))
    desk = await open_desk(crew, capacity=4, partitions=1)

    async def restart():
        while True:
            await asyncio.sleep(1)
            if not crew.staying("supervisor"):
                crew.supervisor()

    crew.beside(restart())
    before = await desk.work("before", seconds=2)
    poison = await desk.client.submit(**order, task_id="poison")
    after = await desk.work("after")
    with patch.object(ChildProcess, "run", in_child):
        assert await _code_of(poison) == "set_aside"
    assert (await before.result(), await after.result()) == ("before", "after")
    assert sum(node.dead for node in crew.nodes) == deaths


async def test_only_a_task_that_ends_two_children_is_a_culprit_and_a_slow_one_is_noted_meanwhile(tmp_path, monkeypatch):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            signal.raise_signal(signal.SIGKILL)

    async def note(partition, trying, is_heavy):
        noted.append(trying)

    monkeypatch.setattr(child_process, "_MOST_SECONDS", 2)
    finder, noted = suspects.Suspects(SimpleNamespace(store=None), None), []
    finder._note = note
    trials = {"sound": int, "unlucky": die_once, "raises": lambda: 1 / 0, "hangs": signal.pause, "last": int}
    assert await finder._find_in_child(0, int, trials) == ["raises", "hangs"]
    assert "hangs" in noted
    assert await finder._find_in_child(0, trials["raises"], {"sound": int}) is None


@simulated
async def test_a_task_that_was_being_tried_when_a_second_supervisor_died_by_chance_goes_on(crew, monkeypatch):
    desk = await open_desk(crew, partitions=1)
    crew.staying("supervisor")[0].kill()
    task = await desk.client.submit(plan={"steps": [{"id": "one", "skills": "work"}]}, task_id="t")
    with monkeypatch.context() as patch:
        patch.setattr(suspects, "_decide", lambda *_: current_process().kill())
        second = crew.supervisor()
        await until(lambda: second.dead)
    await crew.supervisor()
    assert await task.result() == "t"


@simulated
async def test_no_task_is_tried_alone_after_a_supervisor_has_stopped_in_good_order(crew, monkeypatch):
    desk = await open_desk(crew, partitions=1)
    [first] = crew.staying("supervisor")
    first.leave()
    await asyncio.sleep(2)
    noted, apply = [], crew.database.apply
    monkeypatch.setattr(crew.database, "apply", lambda change, by: noted.append(str(change.rows)) or apply(change, by))
    task = await desk.client.submit(plan={"steps": [{"id": "one", "skills": "work"}]}, task_id="t")
    await crew.supervisor()
    assert await task.result() == "t"
    assert not any("trying" in rows for rows in noted)


@simulated
async def test_an_attempt_that_has_ended_does_not_keep_its_input(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=1)
    await until(lambda: desk.started)
    [[attempt]] = crew.staying("worker")[0].role._pool._held.values()
    assert attempt.assignment.input
    await task.result()
    await until(lambda: not attempt.assignment.input)

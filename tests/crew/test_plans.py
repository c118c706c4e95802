"""Every option of a step, and every way to give a plan, through a running crew."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from jitney import App, Fail, Plan, Skill, TaskFailed, TaskRefused
from tests.support.waiting import until

PLAYBOOK_FILE = """\
name: quadruple_in_yaml
parameters:
  number: {type: integer, default: 1}
steps:
  - {id: first, skills: double, input: {number: {$param: number}}}
  - {id: second, skills: double, input: {number: {$step: first}}}
"""


class Workshop:
    """An app, and what its agents were seen to do."""

    def __init__(self):
        self.app = app = App("workshop")
        self.started, self.gates, self.tries = [], {}, Counter()

        @app.agent(skills={"double": 1.0})
        def doubler(number: int) -> int:
            return 2 * number

        @app.agent(skills={"echo": 1.0})
        async def echo(value=None):
            return value

        @app.agent(skills={"hold": 1.0}, capacity=16)
        async def holder(name: str) -> str:
            self.started.append(name)
            await self.gate(name).wait()
            return name

        @app.agent(skills={"flaky": 1.0})
        async def flaky(name: str, failures: int = 99, final: bool = False) -> int:
            self.tries[name] += 1
            if self.tries[name] <= failures:
                raise Fail("no stock", code="no_stock") if final else RuntimeError("the line dropped")
            return self.tries[name]

        @app.agent(skills={"paint": 0.9})
        async def master() -> str:
            return "master"

        @app.agent(skills={"paint": 0.4, "sand": 0.8})
        async def apprentice() -> str:
            return "apprentice"

        @app.agent(skills={"delegate": 1.0})
        async def foreman(numbers: list[int], skill: str = "double") -> Plan:
            plan = Plan()
            doubled = plan.step("double", skills=skill, each=numbers, input={"number": plan.item})
            plan.step("sum", tool=add, input={"numbers": doubled})
            return plan

        @app.agent(skills={"pass_the_buck": 1.0})
        async def shirker() -> Plan:
            plan = Plan()
            plan.step("again", skills="pass_the_buck")
            return plan

        @app.tool(effect="read")
        def add(numbers: list[int]) -> int:
            return sum(numbers)

        @app.playbook
        def stumble(plan: Plan):
            plan.step("bare", skills="flaky", input={"name": "bare"}, optional=True)
            plan.step("own", skills="flaky", input={"name": "own"}, optional=True, retries=1)

        @app.playbook
        def stumble_within(plan: Plan):
            plan.step("inner", playbook="stumble")

        @app.playbook
        def linger(plan: Plan):
            plan.step("wait", skills="hold", input={"name": "wait"})

        @app.playbook
        def quadruple(plan: Plan, number: int = 1):
            first = plan.step("first", skills="double", input={"number": number})
            return plan.step("second", skills="double", input={"number": first})

    def gate(self, name):
        return self.gates.setdefault(name, asyncio.Event())


@pytest.fixture
def workshop():
    return Workshop()


@pytest.fixture
async def client(workshop, tmp_path):
    (tmp_path / "quadruple.yaml").write_text(PLAYBOOK_FILE)
    workshop.app.include(tmp_path / "quadruple.yaml")
    async with workshop.app.embedded(tmp_path / "state", backoff_seconds=0, grace_seconds=0) as client:
        yield client


async def submit(client, *steps, **plan):
    return await client.submit(plan={"steps": list(steps), **plan})


async def run(client, *steps, **plan):
    return await (await submit(client, *steps, **plan)).result(timeout=30)


async def states(task):
    return {step.id: step.state for step in (await task.status()).steps}


def hold(name, **options):
    return {"id": name, "skills": "hold", "input": {"name": name}, **options}


@pytest.mark.parametrize("playbook", ["quadruple", "quadruple_in_yaml"])
async def test_a_playbook_runs_on_converted_or_default_parameters(client, playbook):
    for parameters, value in (({"number": 5}, 20), ({"number": "7"}, 28), ({}, 4)):
        task = await client.submit(playbook=playbook, parameters=parameters)
        assert await task.result(timeout=30) == value
    assert await states(task) == {"first": "succeeded", "second": "succeeded"}


async def test_a_json_plan_reads_parameters_and_shapes_its_result(client):
    steps = [{"id": "a", "skills": "double", "input": {"number": {"$param": "sizes.1"}}}]
    result = {"text": {"$format": ["Got {}", {"$step": "a"}]}}
    task = await client.submit(plan={"steps": steps, "result": result}, parameters={"sizes": [1, 21]})
    assert await task.result(timeout=30) == {"text": "Got 42"}


async def test_one_step_by_skill_takes_its_parameters_as_data(client):
    task = await client.submit(skills="echo", parameters={"value": {"$step": "secret"}})
    assert await task.result(timeout=30) == {"$step": "secret"}


async def test_a_returned_plan_expands_its_step_within_the_task(client):
    task = await submit(
        client,
        {"id": "job", "skills": "delegate", "input": {"numbers": [1, 2]}},
        {"id": "sum", "skills": "double", "input": {"number": {"$step": "job"}}},
    )
    assert await task.result(timeout=30) == 12
    assert {step.id: step.parent for step in (await task.status()).steps} == {
        "job": "",
        "job/double": "job",
        "job/double[0]": "job/double",
        "job/double[1]": "job/double",
        "job/sum": "job",
        "sum": "",
    }


async def test_a_returned_plan_is_checked_like_any_other(client):
    with pytest.raises(TaskFailed, match="'doubel'"):
        await run(client, {"id": "job", "skills": "delegate", "input": {"numbers": [1], "skill": "doubel"}})


async def test_plans_that_return_plans_stop_at_the_depth_limit(client):
    with pytest.raises(TaskFailed, match="nested more than 8"):
        await run(client, {"id": "job", "skills": "pass_the_buck"})


async def test_a_playbook_step_nests_with_its_own_parameters(client):
    task = await submit(
        client, {"id": "all", "playbook": "quadruple", "each": [{"number": 3}, {}], "input": {"$item": ""}}
    )
    assert await task.result(timeout=30) == [12, 4]
    assert set(await states(task)) == {
        "all",
        *(f"all[{n}]{part}" for n in (0, 1) for part in ("", "/first", "/second")),
    }


async def test_a_tool_step_needs_no_agent(client):
    assert await run(client, {"id": "sum", "tool": "add", "input": {"numbers": [1, 2, 3]}}) == 6


async def test_skills_choose_the_agent(client, workshop):
    plan = Plan()
    best = plan.step("best", skills="paint")
    both = plan.step("both", skills=["paint", "sand"], after=best)
    least = plan.step("least", skills={"paint": Skill(want=0.1, min=0.5)}, after=both)
    plan.returns([best, both, least])
    task = await client.submit(plan=plan)
    assert await task.result(timeout=30) == ["master", "apprentice", "master"]


async def test_after_holds_a_step_until_all_its_parents_end(client, workshop):
    task = await submit(client, hold("c", after=["a", "b"]), hold("a"), hold("b"))
    await until(lambda: len(workshop.started) == 2)
    workshop.gate("a").set()

    async def a_has_ended():
        return (now := await states(task))["a"] == "succeeded" and now

    assert (await until(a_has_ended))["c"] == "pending"
    assert sorted(workshop.started) == ["a", "b"]
    workshop.gate("b").set()
    workshop.gate("c").set()
    assert await task.result(timeout=30) == "c"


async def test_a_skipped_step_is_null_and_what_follows_still_runs(client):
    task = await submit(
        client,
        {"id": "size", "skills": "double", "input": {"number": 4}},
        {"id": "big", "skills": "echo", "input": {"value": "big"}, "when": "size > 5"},
        {"id": "small", "skills": "echo", "input": {"value": "small"}, "when": "size <= 5"},
        {"id": "both", "skills": "echo", "input": {"value": [{"$step": "big"}, {"$step": "small.part"}]}},
    )
    assert await task.result(timeout=30) == ["big", None]
    assert (await states(task))["small"] == "skipped"


@pytest.mark.parametrize(
    "fault", [{"when": "a.gone > 1"}, {"input": {"value": {"$step": "a.gone"}}}, {"each": {"$step": "a"}}]
)
async def test_a_value_of_the_wrong_shape_fails_the_step_that_reads_it(client, fault):
    with pytest.raises(TaskFailed, match=r"gone|list") as failed:
        await run(
            client, {"id": "a", "skills": "echo", "input": {"value": {"x": 1}}}, {"id": "b", "skills": "echo", **fault}
        )
    assert failed.value.step == "b"
    assert failed.value.partial["steps"] == {"a": {"x": 1}}


async def test_each_keeps_its_order_and_its_concurrency(client, workshop):
    step = {"id": "step", "skills": "hold", "each": list("abcd"), "input": {"name": {"$item": ""}}, "concurrency": 2}
    task = await submit(client, step)
    for count, name in enumerate("bcd", 2):  # The first element ends last.
        await until(lambda count=count: len(workshop.started) >= count)
        await task.status()  # Time enough for an element too many to start.
        assert sorted(workshop.started) == list("abcd"[:count])
        workshop.gate(name).set()
    workshop.gate("a").set()
    assert await task.result(timeout=30) == list("abcd")
    assert set(await states(task)) == {"step", "step[0]", "step[1]", "step[2]", "step[3]"}


async def test_each_asks_its_rule_for_every_element_and_takes_an_empty_list(client):
    step = {"skills": "double", "input": {"number": {"$item": ""}}}
    value = await run(
        client, {**step, "id": "some", "each": [1, 2, 3], "when": "item != 2"}, {**step, "id": "none", "each": []}
    )
    assert value == {"some": [2, None, 6], "none": []}


async def test_an_optional_step_may_fail_as_may_its_elements(client):
    value = await run(
        client,
        {"id": "one", "skills": "flaky", "input": {"name": "one", "final": True}, "optional": True},
        {
            "id": "many",
            "skills": "flaky",
            "each": [{"name": "bad", "final": True}, {"name": "good", "failures": 0}],
            "input": {"$item": ""},
            "optional": True,
        },
    )
    assert value == {"one": None, "many": [None, 1]}


async def test_a_failed_element_fails_the_task_by_its_name(client, workshop):
    items = [{"name": "good", "failures": 0}, {"name": "bad", "final": True}]
    with pytest.raises(TaskFailed, match="no stock") as failed:
        await run(client, {"id": "step", "skills": "flaky", "each": items, "input": {"$item": ""}, "retries": 5})
    assert (failed.value.step, failed.value.code, workshop.tries["bad"]) == ("step[1]", "no_stock", 1)


@pytest.mark.parametrize(("retries", "attempts"), [(0, 1), (4, 5), (None, 3)])
async def test_retries_bound_the_attempts(client, workshop, retries, attempts):
    step = {"id": "a", "skills": "flaky", "retries": retries}
    assert await run(client, {**step, "input": {"name": "recovers", "failures": attempts - 1}}) == attempts
    with pytest.raises(TaskFailed, match="the line dropped"):
        await run(client, {**step, "input": {"name": "never"}})
    assert workshop.tries["never"] == attempts


@pytest.mark.parametrize(("playbook", "retries"), [("stumble", 0), ("stumble_within", 4)])
async def test_a_playbook_steps_retries_go_to_the_steps_that_set_none(client, workshop, playbook, retries):
    await run(client, {"id": "a", "playbook": playbook, "retries": retries})
    assert workshop.tries == {"bare": retries + 1, "own": 2}


async def test_a_timeout_ends_a_step_that_never_would(client):
    plan = Plan()
    plan.step("stuck", skills="hold", input={"name": "stuck"}, timeout=timedelta(milliseconds=100), retries=1)
    task = await client.submit(plan=plan)
    with pytest.raises(TaskFailed) as failed:
        await task.result(timeout=30)
    assert failed.value.step == "stuck"
    assert failed.value.code == "timeout"
    assert [step.attempt for step in (await task.status()).steps] == [2]


async def test_a_timeout_covers_a_whole_playbook_and_a_null_list_skips_its_step(client):
    task = await submit(
        client,
        {"id": "slow", "playbook": "linger", "timeout": 0.1, "optional": True},
        {"id": "next", "skills": "echo", "each": {"$step": "slow.rows"}},
    )
    assert await task.result(timeout=30) is None
    assert await states(task) == {"slow": "failed", "slow/wait": "cancelled", "next": "skipped"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (hold("b", after="b"), "waits for itself"),
        (hold("b", after="c"), "'c', which does not exist"),
        ({"id": "b", "skills": "doubel"}, "skill 'doubel'"),
        ({"id": "b", "tool": "add", "input": {"numbers": "many"}}, "must be array"),
    ],
)
async def test_an_infeasible_plan_is_refused_before_any_step_runs(client, workshop, step, message):
    with pytest.raises(TaskRefused, match=message):
        await run(client, hold("a"), step)
    assert workshop.started == []

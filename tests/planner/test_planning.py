import asyncio
import json
import threading

import pytest

from jitney import Plan, TaskCancelled, TaskFailed, TaskRefused
from jitney.testing.model import Reply
from tests.planner.shop import plan, recorded, step
from tests.support.waiting import until

LOOK_UP = step("order", "find_order")
TELL = step("tell", input={"words": {"$step": "order.status"}}, requires="order.total > 0")


async def test_a_fenced_plan_is_run_and_the_planner_sees_the_live_crew(crew, model, backend):
    model.play([f"Here you are:\n```json\n{json.dumps(plan(LOOK_UP, TELL))}\n```"])
    async with crew(backend) as client:
        task = await client.submit("What became of A-1042?")
        assert await task.result(30) == "sent"
        assert (await task.status()).usage.tokens > 0
    [request] = model.requests
    assert all(name in request.text for name in ('"find_order"', "Look up an order.", '"reply"', "A-1042"))
    assert "jitney." not in request.text


async def test_the_planner_sees_only_tools_that_the_task_may_call(crew, model, shop):
    for name, rule in {"for_acme": "tenant == 'acme'", "for_globex": "tenant == 'globex'", "small": "n < 5"}.items():

        @shop.app.tool(name=name, allow=rule)
        def guarded(n: int) -> None: ...

    model.play([plan(LOOK_UP)])
    async with crew() as client:
        await (await client.submit("Find A-1042", tenant="acme")).result(30)
    assert [name in model.requests[0].text for name in ("for_acme", "for_globex", '"small"')] == [True, False, True]


async def test_a_playbook_in_python_can_set_criteria(crew, shop):
    @shop.app.playbook
    def delivered(plan: Plan, order_id: str):
        asked = {"order_id": order_id}
        plan.step("it", tool="find_order", input=asked, requires="order_id != ''", done_when="result.status == 'here'")

    async with crew() as client:
        for order_id, code in (("", "precondition_failed"), ("A-1", "criteria_not_met")):
            with pytest.raises(TaskFailed) as failure:
                await (await client.submit(playbook="delivered", parameters={"order_id": order_id})).result(30)
            assert failure.value.code == code


async def test_faults_go_back_three_times_and_then_the_task_is_refused(crew, model, shop):
    cycle = plan(step("a", after=["b"]), step("b", after=["a"]))
    missing = plan(step("a", after=["ghost"]))
    twins = plan(step("a"), step("a"))
    unknown = plan(step("a", skills="juggling"))
    model.play([cycle, missing, twins, unknown, "no idea", plan({"id": "a", "tool": "find_order"}), plan(LOOK_UP)])
    async with crew() as client:
        with pytest.raises(TaskRefused, match=r"sent back 3 times.*skill 'juggling'") as refusal:
            await (await client.submit("Juggle A-1042")).result(30)
        assert refusal.value.code == "bad_plan"
        assert len(model.requests) == 4
        assert not shop.looked_up

        assert (await (await client.submit("Find A-1042")).result(30))["status"] == "sent"
    faults = [request.text.partition("Correct these faults:")[2] for request in model.requests]
    assert "a → b → a" in faults[1]
    assert "waits for 'ghost'" in faults[2]
    assert "'a' is used 2 times" in faults[3]
    assert "not JSON" in faults[5]
    assert "no 'done_when'" in faults[6] and "order_id" in faults[6]


async def test_the_planner_may_decline_and_may_not_use_the_built_in_agents(crew, model):
    model.play([plan(step("a", skills="jitney.reflector", input={"brief": {}})), {"refuse": "We sell no cars."}])
    async with crew() as client:
        with pytest.raises(TaskRefused, match="We sell no cars"):
            await (await client.submit("Sell me a car")).result(30)
    assert "which no agent has" in model.requests[1].text


async def test_planning_counts_against_the_budget(crew, model):
    model.play(lambda _: Reply("no idea", tokens=(600, 0)))
    async with crew() as client:
        with pytest.raises(TaskRefused) as refusal:
            await (await client.submit("Find A-1042", budget={"tokens": 1_000})).result(30)
    assert (refusal.value.code, len(model.requests)) == ("over_budget", 2)


async def test_incremental_mode_plans_each_step_in_view_of_the_last(crew, model):
    model.play([plan(LOOK_UP), {"steps": [LOOK_UP, TELL]}, {"done": True, "result": [{"$step": "tell"}]}])
    async with crew(mode="incremental") as client:
        assert await (await client.submit("What became of A-1042?")).result(30) == ["sent"]
    assert ['"status":"sent"' in request.text for request in model.requests] == [False, True, True]


async def test_a_planner_that_is_never_done_is_stopped(crew, model):
    model.play(lambda _: plan(step(f"say{len(model.requests)}")))
    async with crew(mode="incremental", max_rounds=3) as client:
        with pytest.raises(TaskFailed) as failure:
            await (await client.submit("Talk")).result(30)
    assert failure.value.code == "too_many_rounds"
    assert list(failure.value.partial["steps"]) == ["say1", "say2", "say3"]


async def test_hybrid_mode_expands_each_phase_when_it_is_reached(crew, model):
    model.play([{"phases": ["Find it", "Tell them"]}, plan(LOOK_UP), {"steps": [TELL]}])
    async with crew(mode="hybrid") as client:
        assert await (await client.submit("What became of A-1042?")).result(30) == "sent"
    _, first, second = model.requests
    assert "this phase only: Find it" in first.text
    assert "this phase only: Tell them" in second.text and '"status":"sent"' in second.text


@pytest.mark.parametrize("before", [[], [plan(step("boom"))]], ids=["plan", "replan"])
async def test_a_late_plan_cannot_revive_a_cancelled_task(crew, model, shop, before):
    released, five = threading.Event(), plan(*(step(f"s{number}", "find_order") for number in range(5)))

    def script(request):
        if "Second" in request.text:
            return plan(step("hello"))
        return before[0] if len(model.requests) <= len(before) else released.wait(30) and five

    model.play(script)
    async with crew() as client:
        task = await client.submit("Find A-1042")
        await until(lambda: len(model.requests) > len(before))
        assert (await task.status()).state == "planning"
        assert await task.cancel() == "applied"
        released.set()
        with pytest.raises(TaskCancelled):
            await task.result(30)
        assert await (await client.submit("Second")).result(30) == "hello"
        assert not any(it.id.startswith("s") for it in (await task.status()).steps)
    assert not shop.looked_up


async def test_only_so_many_tasks_are_planned_at_once_and_the_most_urgent_goes_next(crew, model):
    released = threading.Event()
    model.play(lambda _: released.wait(30) and plan(step("hello")))
    async with crew(max_tasks=1) as client:
        tasks = [await client.submit("First")]
        await until(lambda: model.requests)
        tasks += [await client.submit("Second"), await client.submit("Third", priority=5)]
        for task in tasks[1:]:
            await until(lambda task=task: recorded(task, "planning_waits"))
        assert "its turn with the planner" in (await tasks[1].status()).reason
        released.set()
        assert await asyncio.gather(*(task.result(30) for task in tasks)) == ["hello"] * 3
    asked = [request.text.partition("The request:\n")[2].split()[0] for request in model.requests]
    assert asked == ["First", "Third", "Second"]


async def test_a_playbook_task_costs_no_model_call_step_or_event(crew, model, shop):
    shop.with_playbooks()
    async with crew(reflect_on="planned") as client:
        task = await client.submit("Where is order A-1042?")
        assert await task.result(60) == "A-1042"
        await (await client.submit("Where is order A-1043?")).result(30)
        kinds = [event.kind for event in await task.journal()]
    assert kinds == ["admitted", "planned", "step_assigned", "call_recorded", "step_succeeded", "ended"]
    assert not model.requests

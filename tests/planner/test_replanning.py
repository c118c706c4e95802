import pytest

from jitney import TaskFailed
from tests.planner.shop import open_review, pay, plan, recorded, step

LOOK_UP = step("order", "find_order")


async def test_a_replan_keeps_finished_steps_and_drops_those_not_started(crew, model, shop):
    first = plan(LOOK_UP, pay(after="order"), step("boom", after="pay"), step("never", after="boom"))
    second = {"diagnosis": "A rude word.", "steps": [step("boom", input={"words": {"$step": "order.status"}})]}
    model.play([first, second | {"result": {"$step": "boom"}}])
    async with crew() as client:
        task = await client.submit("Refund A-1042", confirmed=True)
        assert await task.result(30) == "sent"
        states = {it.id: it.state for it in (await task.status()).steps}
        [revision] = await recorded(task, "plan_revised")
    assert (shop.looked_up, shop.refunds) == (["A-1042"], [("A-1042", 25)])
    assert (states["boom"], states["never"], states["boom'"]) == ("failed", "cancelled", "succeeded")
    assert "A rude word." in revision["reason"]
    assert "It went off." in model.requests[1].text and 'refund {"order_id":"A-1042"' in model.requests[1].text


async def test_a_write_is_not_repeated_under_a_new_step_without_a_person_even_after_a_restart(crew, model, shop):
    model.play([plan(pay(done_when="result == 'settled'")), {"steps": [pay("again", amount=25.5)]}])
    async with crew() as client:
        task = await client.submit("Refund A-1042", task_id="t", confirmed=True)
        assert "step 'pay' called refund" in (await open_review(client, task)).text
    async with crew() as client:
        task = client.task("t")
        await (await open_review(client, task)).reject()
        with pytest.raises(TaskFailed) as failure:
            await task.result(30)
        assert failure.value.code == "rejected"
        assert len(model.requests) == 2  # No plan is sought to get round a no.

        retry = await task.retry()
        review = await open_review(client, retry)
        assert shop.refunds == [("A-1042", 25)]
        await review.approve()
        assert await retry.result(30) == "paid"
    assert shop.refunds == [("A-1042", 25), ("A-1042", 25.5)]


async def test_after_a_replan_a_write_by_another_tool_waits_too(crew, model, shop):
    @shop.app.tool
    def give_credit(order_id: str) -> str:
        shop.refunds.append((order_id, "credit"))
        return "credited"

    model.play([plan(pay(done_when="result == 'settled'")), {"steps": [step("again", "give_credit")]}])
    async with crew() as client:
        review = await open_review(client, await client.submit("Refund A-1042", confirmed=True))
    assert (review.kind, review.tool, shop.refunds) == ("strayed", "give_credit", [("A-1042", 25)])


async def test_a_later_round_may_make_another_write_but_not_the_same_one(crew, model, shop):
    model.play([plan(pay()), {"steps": [pay("other", amount=7)]}, {"steps": [pay("same", amount=25.0)], "done": True}])
    async with crew(mode="incremental") as client:
        assert (await open_review(client, await client.submit("Refund A-1042", confirmed=True))).step == "same"
    assert shop.refunds == [("A-1042", 25), ("A-1042", 7)]


async def test_replans_are_bounded_and_the_task_fails_for_its_own_reason(crew, model):
    model.play(lambda _: plan(step("boom")))
    async with crew() as client:
        with pytest.raises(TaskFailed) as failure:
            await (await client.submit("Say it")).result(30)
        assert (failure.value.code, len(model.requests)) == ("bang", 3)

        model.play([plan(step("boom")), {"refuse": "There is no other way."}])
        with pytest.raises(TaskFailed, match=r"It went off.*no other way") as failure:
            await (await client.submit("Say it")).result(30)
        assert (failure.value.code, failure.value.step) == ("bang", "boom")


async def test_results_that_contradict_each_other_stop_the_write_that_would_follow(crew, model, shop):
    first = plan(LOOK_UP, step("courier", "ask_courier", after="order"), pay(after="courier"))
    model.play([first, {"steps": [step("unsure")], "result": {"$step": "unsure"}}])
    async with crew() as client:
        assert await (await client.submit("Refund A-1042 if it is lost")).result(30) == "unsure"
    assert "step 'order' gives status \"sent\" and step 'courier' gives \"lost\"" in model.requests[1].text
    assert not shop.refunds


async def test_any_plan_may_have_criteria_and_code_checks_them(shop, tmp_path):
    cases = {
        "precondition_failed": [LOOK_UP, pay(requires="order.total > 100")],
        "criteria_not_met": [step("order", "find_order", done_when="result.status == 'home'"), pay(after="order")],
    }
    async with shop.app.embedded(tmp_path) as client:
        for code, steps in cases.items():
            with pytest.raises(TaskFailed) as failure:
                await (await client.submit(plan={"steps": steps}, parameters={"order_id": "A-1"})).result(30)
            assert failure.value.code == code
    assert not shop.refunds

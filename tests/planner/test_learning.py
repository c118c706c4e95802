"""The model is scripted, so these test the plumbing, and say nothing of how well a real model learns."""

import asyncio
from contextlib import suppress

import pytest

from jitney import App, Context, Fail, TaskFailed, TaskRefused
from jitney.cli.actions.ended_tasks import read_task_state
from jitney.operations.recipe_export import playbook_file
from jitney_core.errors import InputError
from tests.planner.shop import ending, is_review, pay, plan, reflected, step
from tests.support.waiting import until

LESSON = "Recent orders are not in the archive, so use find_order."
REFUND = plan(pay(amount={"$param": "amount"}), parameters={"order_id": "A-1042", "amount": 25})


async def run(client, text, **more):
    """The task, once it has been reflected on."""
    task = await client.submit(text, confirmed=True, **more)
    with suppress(TaskFailed):
        await task.result(60)
    await reflected(task)
    return task


def planning_calls(model):
    return [request for request in model.requests if not is_review(request)]


async def test_a_reworded_task_avoids_the_first_ones_mistake_after_a_restart_too(crew, model):
    def script(request):
        if is_review(request):
            return {"cause": "tool_choice", "fix": "Use find_order.", "confidence": 0.9, "lesson": LESSON}
        return plan(step("order", "find_order" if LESSON in request.text else "find_in_archive"))

    model.play(script)
    settings = {"reflect_on": "planned", "max_replans": 0}
    async with crew(**settings) as client:
        first = await run(client, "What became of order A-1042?")
        report = (await reflected(first))["report"]
        assert (await first.status()).state == "failed"
        assert (await (await run(client, "Can you track down my purchase A-1042")).status()).state == "succeeded"
    async with crew(**settings) as client:
        assert (await (await run(client, "I am looking for an order, A-1042")).status()).state == "succeeded"
        stranger = await run(client, "I am looking for an order, A-1042", tenant="other")
        assert (await stranger.status()).state == "failed"
        assert len(await client.tasks()) == 4  # Reflections are not listed.
    assert report == {
        "status": "failure",
        "goal": "What became of order A-1042?",
        "step": "order",
        "achieved": [],
        "failed": ["order"],
        "expected": "a value",
        "actual": "The archive holds no recent order.",
        "cause": "tool_choice",
        "fix": "Use find_order.",
        "severity": "medium",
        "confidence": 0.9,
        "lesson": LESSON,
        "trace_id": first.id,
        "source": "model",
    }


async def test_what_is_learned_from_a_users_request_is_shown_only_when_planning_for_that_user(crew, model):
    def script(request):
        if is_review(request):
            return {"cause": "tool_choice", "confidence": 0.9, "lesson": LESSON}
        return plan(step("order", "find_order" if LESSON in request.text else "find_in_archive"))

    model.play(script)
    async with crew(reflect_on="planned", max_replans=0) as client:
        await run(client, "What became of order A-1042, the gift for Marguerite?", user="ana")
        second = await run(client, "Track down order A-1042 for Marguerite", user="ana")
        assert (await second.status()).state == "succeeded"
        for user in ("bo", ""):
            await run(client, "What became of order A-1042?", user=user)
            assert "Marguerite" not in planning_calls(model)[-1].text


async def test_a_wrong_lesson_stops_being_recalled_however_often_it_is_drawn_again(crew, model):
    wrong = "Always look in the archive."
    verdict = {"cause": "tool_choice", "confidence": 0.9, "lesson": wrong}
    model.play(lambda request: verdict if is_review(request) else plan(step("order", "find_in_archive")))
    async with crew(reflect_on="planned", max_replans=0) as client:
        for _ in range(6):
            await run(client, "What became of order A-1042?")
    assert [wrong in request.text for request in planning_calls(model)] == [False, True, True, True, False, False]


async def test_a_proven_plan_is_reused_with_the_new_requests_own_values(crew, model, shop):
    model.play([REFUND, {"refuse": "Unsure."}])
    async with crew(reflect_on="planned") as client:
        await run(client, "Pay back $25 on order A-1042")
        await run(client, "pay back $7.50 on order A-77.")
        assert len(model.requests) == 1
        with pytest.raises(TaskRefused):
            await (await client.submit("Do not pay back $8 on order A-2000")).result(30)
    assert shop.refunds == [("A-1042", 25), ("A-77", 7.5)]
    hinted = model.requests[1].text
    assert "Plans that worked" in hinted and "1042" not in hinted and "$25" not in hinted


async def test_a_plan_that_holds_a_value_of_its_request_is_only_a_hint_and_cannot_be_exported(crew, model, shop):
    model.play([plan(pay(amount=2500)), {"refuse": "Unsure."}])
    async with crew(reflect_on="planned") as client:
        await run(client, "Pay back $25 on order A-1042, in cents")
        with pytest.raises(TaskRefused):
            await (await client.submit("Pay back $25 on order A-2000, in cents")).result(30)
        model.play([plan(pay(amount=25))])
        with pytest.raises(InputError, match="holds '25' itself"):
            playbook_file(await read_task_state(client, (await run(client, "Give me $25 for A-1042")).id), "pay_back")
    assert "Plans that worked" in model.requests[1].text and "2500" not in model.requests[1].text


async def test_low_feedback_takes_a_plan_out_of_reuse(crew, model):
    model.play(lambda _: REFUND)
    async with crew(reflect_on="planned") as client:
        task = await run(client, "Pay back $25 on order A-1042")
        await task.feedback(0, "Wrong.")
        await ending(client.task(f"{task.id}~feedback"))
        await run(client, "Pay back $25 on order A-1042")
    assert len(model.requests) == 2


async def test_low_feedback_does_not_count_a_failure_twice(crew, model, shop):
    @shop.app.agent
    async def reader(ctx: Context) -> None:
        await ctx.memory.recall("returns")
        raise Fail("It makes no sense.", code="puzzled")

    async def confidences():
        return {hit.text: hit.confidence for hit in await client.memory.recall("returns archive", scope=None)}

    async def has_fallen():
        return (await confidences())["Returns take a year."] < 0.7

    verdict = {"cause": "tool_choice", "confidence": 0.9, "lesson": "Always look in the archive."}
    model.play(lambda request: verdict if is_review(request) else plan(step("order", "find_in_archive")))
    async with crew(reflect_on="failures", max_replans=0) as client:
        await client.memory.remember("Returns take a year.", kind="lesson")
        tasks = [await run(client, "What became of order A-1042?") for _ in range(2)]
        tasks.append(await run(client, "", skills="reader"))
        await until(has_fallen, 60)
        before = await confidences()
        assert len(before) == 2 and max(before.values()) < 0.7
        assert [await task.feedback(0) for task in tasks] == ["applied"] * 3
    async with crew() as client:  # Leaving waits for whatever the feedback began.
        assert await confidences() == before


async def test_an_exported_plan_runs_as_a_playbook_with_no_model(crew, model, shop, tmp_path):
    model.play([REFUND])
    async with crew() as client:
        task = await client.submit("Pay back $25 on order A-1042", confirmed=True)
        await task.result(30)
        (tmp_path / "pay_back.yaml").write_text(playbook_file(await read_task_state(client, task.id), "pay_back"))
    app = App("shop")
    app.include(shop.app)
    app.include(tmp_path / "pay_back.yaml")
    async with app.embedded(tmp_path / "fixed") as client:
        assert await (await client.submit("Pay back $9 on order A-2000")).result(60) == "paid"
    assert shop.refunds[-1] == ("A-2000", 9)


async def test_without_a_model_the_report_is_derived_from_the_journal(shop, tmp_path):
    steps = [step("order", "find_order"), pay(after="order"), step("boom", after="pay")]
    async with shop.app.embedded(tmp_path, planner={"reflect_on": "failures"}) as client:
        task = await run(client, "Refund it", plan={"steps": steps}, parameters={"order_id": "A-1"})
        report = (await reflected(task))["report"]
        [lesson] = await asyncio.wait_for(client.memory.recall("refund", kind="lesson"), 30)
    assert (report["status"], report["achieved"], report["failed"]) == ("partial", ["order", "pay"], ["boom"])
    assert (report["severity"], report["source"], report["actual"]) == ("high", "journal", "It went off.")
    assert "It went off." in lesson.text

"""Agents as users run them: through an app, with the real supervisor."""

import asyncio
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from jitney import App, Context, Plan
from jitney_core.errors import TaskCancelled, TaskFailed
from tests.support.waiting import until


@pytest.fixture
def app():
    return App("desk")


def test_the_example_in_the_docs_prints_what_they_say(tmp_path):
    page = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    program, output = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL).groups()
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert ran.stdout == output, ran.stderr


async def test_a_retried_step_does_not_write_again(app, tmp_path):
    paid, runs = [], []

    @app.tool
    def pay(reference: str) -> str:
        paid.append(reference)
        return reference

    @app.agent(skills="pay")
    def clerk(ctx: Context):
        runs.append(ctx.call(pay, reference=ctx.once("reference", uuid.uuid4).hex))
        if len(runs) == 1:
            raise ConnectionError
        return runs[-1]

    async with app.embedded(tmp_path, backoff_seconds=0) as client:
        result = await (await client.submit(skills="pay")).result(timeout=30)
    assert paid == [result] and runs == [result, result]


async def test_a_step_under_review_gives_up_its_slot_and_resumes(app, tmp_path):
    paid = []

    @app.tool(needs_approval="amount > 100")
    async def refund(amount: int) -> int:
        paid.append(amount)
        return amount

    @app.agent(skills="refund", capacity=1)
    async def clerk(ctx: Context, amounts: list[int]):
        return await asyncio.gather(*(ctx.call(refund, amount=amount) for amount in amounts))

    async with app.embedded(tmp_path) as client:
        large = await client.submit(skills="refund", parameters={"amounts": [5, 500]})
        [review] = await until(client.reviews.list)
        assert await (await client.submit(skills="refund", parameters={"amounts": [7]})).result(timeout=30) == [7]
        await review.approve()
        assert await large.result(timeout=30) == [5, 500]
    assert paid == [5, 7, 500]


async def test_a_persons_answer_reaches_the_agent(app, tmp_path):
    @app.agent(skills="ask")
    async def asker(ctx: Context):
        return await ctx.ask("How many?", returns=int) + 1

    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="ask")
        [review] = await until(client.reviews.list)
        await review.answer(41)
        assert await task.result(timeout=30) == 42


async def test_a_cancel_reaches_running_code(app, tmp_path):
    seen = []

    @app.agent(skills="wait")
    async def waiter():
        seen.append("begun")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="wait")
        await until(lambda: seen)
        await task.cancel()
        with pytest.raises(TaskCancelled):
            await task.result(timeout=30)
        await until(lambda: seen == ["begun", "cancelled"])


async def test_a_returned_plan_runs_its_tool_steps(app, tmp_path):
    @app.tool(effect="read")
    def square(number: int) -> int:
        return number * number

    @app.agent(skills="plan")
    async def planner(numbers: list[int]):
        plan = Plan()
        plan.step("squares", tool=square, each=numbers, input={"number": plan.item})
        return plan

    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="plan", parameters={"numbers": [1, 2, 3]})
        assert await task.result(timeout=30) == [1, 4, 9]


async def test_an_agent_that_exits_fails_only_its_task(app, tmp_path):
    @app.agent(skills="leave")
    async def leaver(leave: bool):
        return sys.exit(2) if leave else "stayed"

    async with app.embedded(tmp_path, backoff_seconds=0) as client:
        with pytest.raises(TaskFailed, match="SystemExit"):
            await (await client.submit(skills="leave", parameters={"leave": True})).result(timeout=30)
        assert await (await client.submit(skills="leave", parameters={"leave": False})).result(timeout=30) == "stayed"


async def test_a_step_handed_back_at_exit_resumes_at_the_next_start(app, tmp_path):
    ids = []

    @app.agent(skills="slow")
    async def slow(ctx: Context):
        ids.append(await ctx.once("id", uuid.uuid4))
        if len(ids) == 1:
            await asyncio.Event().wait()
        return "done"

    async with app.embedded(tmp_path) as client:
        await client.submit(skills="slow", task_id="t")
        await until(lambda: ids)
    async with app.embedded(tmp_path) as client:
        assert await client.task("t").result(timeout=30) == "done"
    assert ids == [ids[0]] * 2

"""Reviews from end to end: a real supervisor, worker and tool service."""

import asyncio

import pytest

from jitney import App, Context, TaskFailed, ToolError, connect
from tests.support.waiting import until


@pytest.fixture
def app():
    app = App("desk")
    app.done, app.failures = [], []

    @app.tool(needs_approval=True, queue="finance")
    def refund(amount: int) -> int:
        app.done.append(amount)
        return amount

    @app.tool
    def send_email() -> str:
        app.done.append("email")
        return "sent"

    @app.tool(effect="read")
    def broken():
        raise ToolError("It is broken.", code="broken")

    @app.tool(effect="read", review="result.confidence < 0.85")
    def classify() -> dict:
        return {"label": "spam", "confidence": 0.5}

    @app.tool(escalate=True)
    def ship() -> str:
        app.done.append("ship")
        if app.failures:
            raise app.failures.pop()
        return "shipped"

    @app.agent(capacity=1)
    async def turn(ctx: Context, calls: list):
        outcomes = await asyncio.gather(*(ctx.call(name, **given) for name, given in calls), return_exceptions=True)
        return [getattr(outcome, "code", outcome) for outcome in outcomes]

    @app.agent
    async def shaky(ctx: Context):
        amount = await ctx.call(refund, amount="7")
        if app.failures:
            raise app.failures.pop()
        return amount

    @app.agent
    async def curious(ctx: Context, expires: float):
        return await ctx.ask("How many?", returns=int, to="stock", expires=expires)

    return app


def turn(client, *calls):
    return client.submit(skills="turn", parameters={"calls": calls})


async def open_reviews(client, count, **wanted):
    async def listed():
        return reviews if len(reviews := await client.reviews.list(**wanted)) == count else None

    return await until(listed, 60)


async def test_an_approval_covers_one_call_and_survives_a_restart(app, backend, tmp_path):
    async with app.embedded(tmp_path, **backend) as client:
        task = await turn(client, ["send_email", {}], ["refund", {"amount": 5}], ["refund", {"amount": 5000}])
        await open_reviews(client, 2, queue="finance")
        await until(lambda: app.done)
    async with app.embedded(tmp_path, **backend) as client:
        small, large = sorted(await open_reviews(client, 2), key=lambda review: review.arguments["amount"])
        await small.approve(by="ana")
        await large.reject(by="ben")
        assert await client.task(task.id).result(timeout=60) == ["sent", 5, "rejected"]
        journal = str([event.data async for event in client.task(task.id).events()])
    assert app.done == ["email", 5]
    assert all(f"'by': '{name}'" in journal for name in ("ana", "ben"))


async def test_a_review_that_was_answered_while_nothing_ran_is_not_offered_again(app, backend, tmp_path, monkeypatch):
    async with app.embedded(tmp_path, **backend) as client:
        await turn(client, ["refund", {"amount": 5}], ["refund", {"amount": 6}])
        await open_reviews(client, 2)
    monkeypatch.setattr("jitney.client.direct.transport.ANSWER_SECONDS", 0.01)
    async with connect(**backend) as client:
        first, second = await client.reviews.list()
        assert await first.approve() == "pending"
        assert [review.id for review in await open_reviews(client, 1)] == [second.id]


async def test_parallel_calls_each_get_their_own_outcome_and_a_review_frees_the_slot(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await turn(client, ["send_email", {}], ["broken", {}], ["refund", {"amount": 5}])
        [review] = await open_reviews(client, 1)
        assert await (await turn(client, ["broken", {}])).result(timeout=60) == ["broken"]
        assert ((await task.status()).state, app.done) == ("review", ["email"])
        await review.approve()
        assert await task.result(timeout=60) == ["sent", "broken", 5]
    assert app.done == ["email", 5]


async def test_an_approval_is_not_asked_for_again_after_a_failure_and_a_second_changes_nothing(app, tmp_path):
    app.failures.append(RuntimeError("The model answered 500."))
    async with app.embedded(tmp_path, backoff_seconds=0) as client:
        task = await client.submit(skills="shaky")
        [review] = await open_reviews(client, 1)
        await review.approve()
        await review.approve()
        assert await task.result(timeout=60) == 7
        assert 'amount: "7" read as 7' in str([event.data async for event in task.events()])
    assert (app.done, app.failures) == ([7], [])


async def test_a_person_may_correct_a_result(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await turn(client, ["classify", {}])
        [review] = await open_reviews(client, 1)
        assert review.result["label"] == "spam"
        await review.answer({"label": "ham"})
        assert await task.result(timeout=60) == [{"label": "ham"}]


@pytest.mark.parametrize(
    ("verdict", "outcome", "runs"), [("approve", "shipped", 2), ("answer", "by hand", 1), ("reject", "rejected", 1)]
)
async def test_a_fatal_error_can_go_to_a_person(app, tmp_path, verdict, outcome, runs):
    app.failures.append(ToolError("No such depot."))
    async with app.embedded(tmp_path) as client:
        task = await turn(client, ["ship", {}])
        [review] = await open_reviews(client, 1)
        assert "No such depot." in review.text
        await (review.answer("by hand") if verdict == "answer" else getattr(review, verdict)())
        assert (await task.result(timeout=60), len(app.done)) == ([outcome], runs)


async def test_a_question_is_answered_from_its_queue_or_expires(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="curious", parameters={"expires": 600})
        [review] = await open_reviews(client, 1, queue="stock")
        await review.answer(3)
        assert await task.result(timeout=60) == 3
        with pytest.raises(TaskFailed, match="Nobody answered in time"):
            await (await client.submit(skills="curious", parameters={"expires": 0.05})).result(timeout=60)
        assert await client.reviews.list() == []


async def test_a_write_in_doubt_outlives_its_task_and_once_settled_answers_later_tasks(app, tmp_path):
    @app.tool(once="order_id")
    def credit(order_id: str) -> str:
        app.done.append(order_id)
        if app.failures:
            raise app.failures.pop()
        return "credited"

    app.failures.append(ConnectionResetError())
    async with app.embedded(tmp_path) as client:
        task = await turn(client, ["credit", {"order_id": "A"}])
        [review] = await open_reviews(client, 1)
        await task.cancel()
        assert [it.id for it in await client.reviews.list()] == [review.id]
        await review.answer("credited by hand")
        assert await (await turn(client, ["credit", {"order_id": "A"}])).result(timeout=60) == ["credited by hand"]
    assert app.done == ["A"]

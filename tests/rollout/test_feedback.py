import pytest

from jitney import App, Context, InputError, TaskNotFound
from jitney_core.settings import load_settings
from jitney_core.tasks.chain import first_fault
from jitney_core.tasks.repository import TaskRepository
from tests.planner.shop import open_review
from tests.support.stores import opened_store
from tests.support.waiting import until

app = App("help")


@app.agent
async def librarian(ctx: Context) -> str:
    return (await ctx.memory.recall(ctx.task.text))[0].text


@app.agent
async def asker(ctx: Context) -> str:
    return await ctx.ask("Well?")


async def test_feedback_chains_after_the_end_and_a_low_score_is_reviewed_and_lowers_confidence(backend, tmp_path):
    async with app.embedded(tmp_path, **backend) as client:
        await client.memory.remember("Returns take a year.", tenant="acme")

        async def is_doubted():
            return (await client.memory.recall("returns", tenant="acme"))[0].confidence < 0.7

        task = await client.submit("How long do returns take?", skills="librarian", tenant="acme")
        await task.result(60)
        assert await task.feedback(0.9) == "applied"
        assert not await client.reviews.list()

        assert [await task.feedback(0, "That is wrong.") for _ in range(2)] == ["applied"] * 2
        [review] = await client.reviews.list(queue="feedback", tenant="acme")
        assert "scored 0: That is wrong." in review.text and review.result == "Returns take a year."
        await until(is_doubted)
        assert await review.approve() == "applied"
        assert not await client.reviews.list()
        assert await task.result() == "Returns take a year."
    async with opened_store(load_settings(**backend)) as store:
        journal = await TaskRepository(store, backend["partitions"]).journal(task.id)
    assert first_fault(task.id, journal) is None
    after = ["ended", "feedback_given", "feedback_given", "review_opened", "feedback_given", "review_answered"]
    assert [event.kind for event in journal[-6:]] == after


async def test_bad_feedback_is_refused_with_its_cause(tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="asker")
        await open_review(client, task)
        for score in (5, -1, float("nan"), "good", True):
            with pytest.raises(InputError, match=r"from 0 .* to 1"):
                await task.feedback(score)
        with pytest.raises(InputError, match="has not ended"):
            await task.feedback(1)
        with pytest.raises(TaskNotFound):
            await client.task("nobody").feedback(1)

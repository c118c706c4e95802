import asyncio

import pytest

from jitney import App, Context, DefinitionError, Fail, TaskFailed
from tests.simulation.crew import simulated
from tests.waiting.rig import events_of, serve, until_waiting


@simulated
async def test_the_winner_is_recorded_and_the_losers_signal_is_not_used_up(crew):
    async def races(ctx: Context):
        winner = await ctx.first(paid=ctx.wait_for("paid"), late=ctx.sleep(5))
        await ctx.wait_for("go on")  # By the replay after this, both options are met.
        return winner, await ctx.wait_for("paid")

    client, _ = await serve(crew, races)
    task = await client.submit(skills="races")
    assert "signal 'paid' until" in await until_waiting(task)
    while not await events_of(task, "wait_ended"):
        await asyncio.sleep(0.5)
    await task.send("paid", 12), await task.send("go on")
    assert await task.result() == [["late", None], 12]


async def asks_or_hears(ctx: Context):
    winner = await ctx.first(answer=ctx.ask("How many?", returns=int), told=ctx.wait_for("count"))
    await ctx.wait_for("end")
    return winner


@simulated
async def test_a_review_that_loses_is_closed(crew):
    client, _ = await serve(crew, asks_or_hears)
    task = await client.submit(skills="asks_or_hears")
    assert "How many? Waiting for signal 'count'" in await until_waiting(task)
    await task.send("count", 4)
    assert not await client.reviews.list()
    await task.send("end")
    assert await task.result() == ["told", 4]


@simulated
async def test_a_review_can_win(crew):
    client, _ = await serve(crew, asks_or_hears)
    task = await client.submit(skills="asks_or_hears")
    await until_waiting(task)
    [review] = await client.reviews.list()
    await review.answer(3)
    await task.send("count", 4), await task.send("end")
    assert await task.result() == ["answer", 3]


async def in_timeout(ctx):
    async with asyncio.timeout(60):
        await ctx.ask("May I?")


async def in_timeout_round_branches(ctx):
    async with asyncio.timeout(60):
        await asyncio.gather(ctx.wait_for("a"), ctx.wait_for("b"))


async def in_wait_for(ctx):
    await asyncio.wait_for(ctx.wait_for("a"), 60)


async def in_wait(ctx):
    await asyncio.wait(map(asyncio.create_task, [ctx.ask("May I?"), ctx.sleep(9)]), return_when="FIRST_COMPLETED")


async def in_as_completed(ctx):
    await next(iter(asyncio.as_completed([ctx.wait_for("a"), ctx.sleep(9)])))


async def by_cancelling(ctx):
    loser = asyncio.create_task(ctx.wait_for("a"))
    await ctx.sleep(1)
    loser.cancel()
    await ctx.wait_for("a")


async def with_a_call(ctx):
    await ctx.first(now=ctx.once("now", float), late=ctx.sleep(1))


RACES = [in_timeout, in_timeout_round_branches, in_wait_for, in_wait, in_as_completed, by_cancelling, with_a_call]


@pytest.mark.parametrize("race", RACES)
@simulated
async def test_a_hand_made_race_fails_and_names_first(crew, race):
    async def races(ctx: Context):
        await race(ctx)

    client, _ = await serve(crew, races)
    with pytest.raises(TaskFailed, match=r"ctx\.first") as failed:
        await (await client.submit(skills="races")).result(timeout=30)
    assert failed.value.code == "invalid_definition"
    assert not await client.reviews.list()


@simulated
async def test_a_branch_that_fails_beside_a_wait_keeps_its_own_error(crew):
    async def fails(ctx: Context):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.wait_for("never"))
            await asyncio.sleep(1)
            raise Fail("No stock.", code="no_stock")

    client, _ = await serve(crew, fails)
    with pytest.raises(TaskFailed, match="No stock"):
        await (await client.submit(skills="fails")).result()


@simulated
async def test_a_question_does_not_hold_up_the_calls_of_another_branch(crew):
    async def both(ctx: Context):
        async def work():
            await ctx.sleep(1)
            return await ctx.once("done", lambda: "done")

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(it) for it in (ctx.ask("May I?"), work())]
        return [task.result() for task in tasks]

    client, _ = await serve(crew, both)
    task = await client.submit(skills="both")
    while len(await events_of(task, "call_recorded")) < 2:
        await asyncio.sleep(0.5)
    [review] = await client.reviews.list()
    await review.approve()
    assert await task.result() == [True, "done"]


@simulated
async def test_an_answer_reaches_a_step_that_another_branch_keeps_running(crew):
    async def both(ctx: Context):
        asked = asyncio.create_task(ctx.ask("May I?"))
        while not asked.done():
            await asyncio.sleep(0.5)
            await ctx.once("tick", int)
        return asked.result()

    client, _ = await serve(crew, both)
    task = await client.submit(skills="both")
    while not (reviews := await client.reviews.list()):
        await asyncio.sleep(1)
    await reviews[0].approve()
    assert await task.result(timeout=5) is True


async def test_a_plain_def_agent_waits_and_races(tmp_path):
    app = App("plain")

    @app.agent
    def order(ctx: Context):
        ctx.sleep(0.01)
        return ctx.first(paid=lambda: ctx.wait_for("paid", returns=int), late=lambda: ctx.sleep(600))

    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="order")
        while "signal 'paid'" not in await until_waiting(task):
            await asyncio.sleep(0.01)
        await task.send("paid", 12)
        assert await task.result() == ["paid", 12]


def test_a_race_that_would_block_a_plain_def_agent_is_refused_where_it_is_declared():
    def order(ctx: Context):
        return ctx.first(paid=ctx.wait_for("paid"), late=ctx.sleep(600))

    with pytest.raises(DefinitionError, match=r"paid=lambda: ctx\.wait_for"):
        App("plain").agent(order)

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from jitney import Context, DefinitionError, Plan, TaskFailed
from jitney_core.process import clock
from tests.simulation.crew import simulated
from tests.waiting.rig import events_of, serve, until_waiting


@simulated
async def test_a_sleep_holds_no_slot_and_outlasts_the_default_deadline(crew):
    async def nap(ctx: Context, seconds: int):
        await ctx.sleep(timedelta(seconds=seconds))
        return clock.now()

    client, _ = await serve(crew, nap, deadline_seconds=10)
    long = await client.submit(skills="nap", parameters={"seconds": 40})
    assert "Sleeping until" in await until_waiting(long)
    short = await client.submit(skills="nap", parameters={"seconds": 1})
    assert await long.result() - await short.result() > 35


@simulated
async def test_the_time_to_wake_is_fixed_at_first_sight_and_survives_a_takeover(crew):
    async def nap(ctx: Context):
        await ctx.sleep(until=datetime.fromtimestamp(clock.now() + 60, UTC))  # Each run works out a later time.
        return clock.now()

    client, app = await serve(crew, nap)
    task, began = await client.submit(skills="nap"), clock.now()
    await until_waiting(task)
    for node in crew.staying("supervisor") + crew.staying("worker"):
        node.kill()
    await crew.supervisor(), await crew.worker(app)
    assert 60 <= await task.result() - began < 62
    assert len(await events_of(task, "wait_began")) == 1


@simulated
async def test_a_sleep_past_the_senders_deadline_fails_at_once(crew):
    async def nap(ctx: Context):
        await ctx.sleep(100)

    client, _ = await serve(crew, nap)
    task, began = await client.submit(skills="nap", deadline=50), clock.now()
    with pytest.raises(TaskFailed, match="past the task's deadline") as failed:
        await task.result()
    assert failed.value.code == "deadline_exceeded"
    assert clock.now() - began < 5


@simulated
async def test_a_sleep_step_needs_no_worker(crew):
    client = await crew.open(deadline_seconds=5)
    await crew.supervisor()
    plan = Plan()
    plan.step("naps", sleep=plan.item, each=[1, timedelta(seconds=20)], after=plan.step("first", sleep=3))
    task = await client.submit(plan=plan)
    assert "Sleeping until" in await until_waiting(task)
    assert await task.result() == [None, None]
    status = await task.status()
    assert 23 <= status.ended_at - status.admitted_at < 23.1


@simulated
async def test_a_branch_goes_on_while_another_sleeps(crew):
    async def both(ctx: Context):
        async def work():
            for turn in range(3):
                await asyncio.sleep(0.5)
                done_at = await ctx.once(f"turn {turn}", clock.now)
            return done_at

        async def nap(seconds):
            await ctx.sleep(seconds)
            return await ctx.once(f"woke {seconds}", clock.now)

        return await asyncio.gather(nap(0.2), work(), nap(30))

    client, _ = await serve(crew, both)
    task, began = await client.submit(skills="both"), clock.now()
    short, work, long = await task.result()
    assert short < work < began + 5 < began + 30 < long
    assert await events_of(task, "step_handed_back")


@simulated
async def test_a_branch_whose_sleep_changes_with_each_run_fails_and_does_not_sleep_for_ever(crew):
    async def drifts(ctx: Context):
        async def branch():
            await ctx.sleep(until=datetime.fromtimestamp(clock.now() + 2, UTC))

        await asyncio.gather(branch())

    client, _ = await serve(crew, drifts)
    with pytest.raises(TaskFailed, match=r"new wait each time.*ctx\.once"):
        await (await client.submit(skills="drifts")).result(timeout=30)


@simulated
async def test_a_cancel_ends_a_sleeping_task(crew):
    client = await crew.open()
    await crew.supervisor()
    task = await client.submit(plan={"steps": [{"id": "nap", "sleep": "P14D"}]})
    await until_waiting(task)
    await task.cancel()
    assert (await task.status()).state == "cancelled"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sleep": -1}, "cannot sleep for -1"),
        ({"sleep": "soon"}, "cannot sleep for 'soon'"),
        ({"sleep": datetime.fromisoformat("2030-01-01T09:00")}, "no time zone"),
        ({"sleep": 1, "timeout": 5}, "'timeout', which means nothing beside 'sleep'"),
        ({"sleep": 1, "wait_for": "paid"}, "has sleep and wait_for"),
        ({"wait_for": " "}, "not blank"),
        ({"wait_for": "paid", "returns": {"type": "sum"}}, "schema cannot be used"),
        ({"tool": "pay", "returns": int}, "'returns', which means nothing beside 'tool'"),
    ],
)
def test_a_step_that_cannot_wait_is_refused_where_it_is_declared(fields, cause):
    with pytest.raises(DefinitionError, match=cause):
        Plan().step("a", **fields)

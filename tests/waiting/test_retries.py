"""What a retry makes of the races of the task that failed."""

import asyncio

import pytest

from jitney import Context, Fail
from tests.simulation.crew import simulated
from tests.undo.shop import Shop, error_of


@pytest.mark.parametrize("rival", [lambda ctx: ctx.wait_for("paid"), lambda ctx: ctx.run("await_payment")])
@simulated
async def test_a_race_that_was_lost_to_time_is_run_again(crew, rival):
    shop = Shop()

    @shop.app.playbook
    def await_payment(plan):
        return plan.step("paid", wait_for="paid")

    @shop.app.agent
    async def cashier(ctx: Context):
        await ctx.call("mail", text="bill")
        name, amount = await ctx.first(paid=rival(ctx), late=ctx.sleep(20))
        if name == "late":
            raise Fail("Nobody paid.")
        return amount

    await shop.open(crew)
    await error_of(task := await shop.client.submit(skills="cashier"))
    retry = await task.retry()
    await asyncio.sleep(10)
    await retry.send("paid", 12)
    assert (await retry.result(), shop.log) == (12, ["mail bill"])


@simulated
async def test_a_signal_keeps_its_win_over_a_playbook_whose_writes_were_undone(crew):
    shop = Shop()

    @shop.app.agent
    async def agent(ctx: Context):
        winner = await ctx.first(collected=ctx.wait_for("collected"), shipped=ctx.run("order", seconds=100))
        if not shop.courier:
            raise Fail("The till is down.")
        return winner

    await shop.open(crew)
    task = await shop.client.submit(skills="agent")
    await shop.logs("charge o1")
    await task.send("collected", "at noon")
    await error_of(task)
    before, shop.courier = list(shop.log), True
    assert await (await task.retry()).result() == ["collected", "at noon"]
    assert shop.log == before

import asyncio
import uuid

import pytest

from jitney import Context, Fail, Plan
from tests.simulation import models
from tests.simulation.crew import simulated
from tests.undo.shop import Shop, error_of, tools_in


async def start(crew, agent, **options):
    """The agent has one slot, and the playbook `quote` needs that same agent."""
    shop = Shop()

    @shop.app.agent(capacity=1)
    async def boss(ctx: Context, carrier: str = "", seconds: float = 0):
        await asyncio.sleep(seconds)
        return f"quote of {carrier}" if carrier else await agent(ctx)

    @shop.app.playbook
    def quote(plan: Plan, carrier: str, seconds: float = 0):
        return plan.step("ask", skills="boss", input={"carrier": carrier, "seconds": seconds})

    @shop.app.playbook
    def write(plan: Plan, text: str):
        plan.step("mail", tool="mail", input={"text": text})

    @shop.app.playbook
    def deliver(plan: Plan):
        return plan.step("ship", skills="ship", after=plan.step("mail", tool="mail", input={"text": "soon"}))

    await shop.open(crew)
    return shop, await shop.client.submit(skills="boss", **options)


@simulated
async def test_an_agent_with_one_slot_gets_the_values_of_playbooks_that_need_that_slot(crew):
    async def twice(ctx, carrier):
        await ctx.run("write", text=carrier)
        await ctx.run("write", text=f"{carrier} again")
        return await ctx.run("quote", carrier=carrier)

    shop, task = await start(crew, lambda ctx: asyncio.gather(twice(ctx, "$step"), twice(ctx, "UPS")))
    assert await task.result() == ["quote of $step", "quote of UPS"]
    assert len(shop.log) == len(set(shop.log)) == 4


@pytest.mark.parametrize(
    ("playbook", "code"), [("deliver", "no_courier"), ("quote", "missing_parameter"), ("qoute", "unknown_playbook")]
)
@simulated
async def test_the_agent_can_catch_the_playbooks_error(crew, playbook, code):
    async def agent(ctx):
        try:
            await ctx.run(playbook)
        except Fail as error:
            return error.code

    _, task = await start(crew, agent)
    assert await task.result() == code


@pytest.mark.parametrize(("seconds", "winner"), [(1, ["quote", "quote of DHL"]), (200, ["late", None])])
@simulated
async def test_a_playbook_can_race_and_is_stopped_if_it_loses(crew, seconds, winner):
    def agent(ctx):
        return ctx.first(quote=ctx.run("quote", carrier="DHL", seconds=seconds), late=ctx.sleep(20))

    _, task = await start(crew, agent)
    assert await task.result() == winner
    status = await task.status()
    assert status.ended_at - status.admitted_at < 30
    assert {step.state for step in status.steps[1:]} == {"succeeded" if seconds == 1 else "cancelled"}


@simulated
async def test_a_cancel_stops_the_playbook_and_undoes_its_writes(crew):
    shop, task = await start(crew, lambda ctx: ctx.run("order", seconds=100))
    await shop.logs("charge o1")
    await asyncio.sleep(1)
    assert (await task.status()).steps[0].reason == "Waiting for playbook 'order'."
    await task.cancel()
    assert tools_in((await error_of(task)).partial["undone"]) == ["charge", "reserve"]


@pytest.mark.parametrize("replan", [False, True])
@pytest.mark.parametrize(
    ("playbook", "again"), [("deliver", []), ("order", ["reserve tea", "charge o1"])], ids=["standing", "undone"]
)
@simulated
async def test_a_retry_takes_the_playbook_up_and_repeats_only_what_was_undone(crew, playbook, again, replan):
    async def agent(ctx):
        await ctx.run("write", text=await ctx.once("id", lambda: uuid.uuid4().hex))
        return await ctx.run(playbook)

    shop, task = await start(crew, agent)
    assert (await error_of(task)).code == "no_courier"
    await error_of(task := await task.retry(replan=replan))
    before, shop.courier = len(shop.log), True
    assert (await (await task.retry(replan=replan)).result()).startswith("shipped")
    assert shop.log[before:] == again
    assert sum(line.startswith("mail") for line in shop.log) == 2


@simulated
async def test_an_attempt_that_fails_after_a_run_does_not_run_it_again(crew):
    drawn, ends = iter("abc"), []

    async def agent(ctx):
        await ctx.run("write", text=await ctx.once("text", lambda: next(drawn)))
        ends.append(None)
        if len(ends) == 1:
            raise ConnectionError("The line dropped.")

    shop, task = await start(crew, agent)
    await task.result()
    assert shop.log == ["mail a"]


@simulated
async def test_a_replay_that_runs_the_playbook_with_other_parameters_does_not_write_unasked(crew):
    drawn = iter("abc")
    shop, _ = await start(crew, lambda ctx: ctx.run("write", text=next(drawn)))
    assert (await shop.review()).kind == "strayed"
    assert shop.log == ["mail a"]


@simulated
async def test_an_agent_that_runs_itself_meets_the_limit_on_nesting(crew):
    _, task = await start(crew, lambda ctx: ctx.run("quote", carrier=""))
    assert (await error_of(task)).code == "too_deep"


@simulated
async def test_a_guessed_task_is_confirmed_before_its_playbook_writes(crew):
    shop = Shop()

    @shop.app.agent
    async def boss(ctx: Context):
        return await ctx.run("pay")

    @shop.app.playbook(confirm=True)
    def settle(plan: Plan, amount: int):
        return plan.step("boss", skills="boss")

    await shop.open(crew)
    task = await shop.client.submit("Settle 25", playbook="settle")
    review = await shop.review()
    assert (review.kind, shop.log) == ("confirm", [])
    await review.approve()
    assert await task.result() == "c1"


@simulated
async def test_the_playbooks_steps_have_the_tasks_priority(crew):
    shop, first = await start(crew, lambda ctx: ctx.run("quote", carrier="DHL"), priority=5, parameters={"seconds": 2})
    others = [await shop.client.submit(skills="boss", parameters={"carrier": "UPS", "seconds": 2}) for _ in range(6)]
    await first.result()
    assert [(await task.status()).state for task in others].count("succeeded") <= 3


@simulated
async def test_the_playbook_spends_the_tasks_budget(crew):
    shop = Shop()

    @shop.app.agent
    async def thinker(ctx: Context, nested: bool = False):
        await ctx.model("Which carrier?")
        return nested or await ctx.run("think")

    @shop.app.playbook
    def think(plan: Plan):
        return plan.step("think", skills="thinker", input={"nested": True})

    await shop.open(crew, models=models.SETTINGS)
    enough = await shop.client.submit(skills="thinker", budget={"tokens": 30})
    await enough.result()
    assert (await enough.status()).usage.input_tokens == 20
    too_little = await shop.client.submit(skills="thinker", budget={"tokens": 20})
    assert (await error_of(too_little)).code == "over_budget"

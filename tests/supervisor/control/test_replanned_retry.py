import asyncio

import pytest

from jitney import App, Fail, InputError, Plan, TaskFailed, TaskRefused
from jitney_core.process import clock
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import open_desk, reaches


class Shop:
    """Each deployment has the same tools and agents, and the playbook that `steps` writes."""

    def __init__(self, crew):
        self.crew, self.made, self.worker = crew, [], None

    async def deploy(self, steps, name="order"):
        app = App("shop")

        @app.tool
        async def charge(amount: int) -> int:
            self.made.append(f"charge {amount}")
            return amount

        @app.tool
        async def debit(amount: int) -> int:
            self.made.append(f"debit {amount}")
            return amount

        @app.tool(effect="read")
        async def look(what: str) -> str:
            self.made.append(f"look {what}")
            return what

        @app.agent(skills="broken")
        async def broken() -> str:
            raise Fail("no courier", code="no_courier")

        def order(plan: Plan, amount: int):
            return steps(plan, amount)

        @app.playbook
        def outer(plan: Plan):
            return plan.step("inner", playbook=name, input={"amount": 5})

        order.__name__ = name
        app.playbook(order)
        if self.worker:
            self.worker.leave()
        else:
            self.client = await self.crew.open()
            for role in (self.crew.tools(app), self.crew.tool_runner(), self.crew.supervisor()):
                await role
        self.worker = await self.crew.worker(app)
        await asyncio.sleep(5)

    async def fail(self, playbook="order"):
        def steps(plan, amount):
            paid = plan.step("pay", tool="charge", input={"amount": amount})
            plan.step("ship", skills="broken", after=paid)

        await self.deploy(steps)
        task = await self.client.submit(playbook=playbook, parameters={"amount": 5}, task_id="t")
        with pytest.raises(TaskFailed):
            await task.result()
        return task


def mended(plan, amount):
    paid = plan.step("pay", tool="charge", input={"amount": amount})
    return plan.step("ship", tool="debit", input={"amount": 1}, after=paid)


@pytest.mark.parametrize("playbook", ["order", "outer"])
@simulated
async def test_a_replan_keeps_unchanged_steps_and_follows_the_mended_playbook(crew, playbook):
    task = await (shop := Shop(crew)).fail(playbook)
    await shop.deploy(mended)
    await reaches(await task.retry(), "failed")
    assert await (await task.retry(replan=True)).result() == 1
    assert shop.made == ["charge 5", "debit 1"]


@simulated
async def test_a_step_that_runs_afresh_gets_the_recorded_result_of_the_same_write(crew):
    def steps(plan, amount):
        checked = plan.step("check", tool="look", input={"what": "stock"})
        return plan.step("pay", tool="charge", input={"amount": amount}, after=checked)

    task = await (shop := Shop(crew)).fail()
    await shop.deploy(steps)
    assert await (await task.retry(replan=True)).result() == 5
    assert shop.made == ["charge 5", "look stock"]


@pytest.mark.parametrize(
    "steps",
    [
        [("take", "charge", 5)],
        [("take", "debit", 5)],
        [("pay", "charge", 6)],
        [("pay", "debit", 4)],
        [("pay", "charge", None), ("again", "charge", 7)],
    ],
)
@simulated
async def test_a_write_that_may_be_a_repeat_waits_for_a_person_in_every_later_retry(crew, steps):
    def write(plan, amount):
        for id, tool, own_amount in steps:
            plan.step(id, tool=tool, input={"amount": own_amount or amount})

    task = await (shop := Shop(crew)).fail()
    await shop.deploy(write)
    for replan in (True, False, True):
        await reaches(retry := await task.retry(replan=replan), "review")
        await retry.cancel()
    await reaches(retry := await task.retry(), "review")
    assert shop.made == ["charge 5"]
    [review] = await shop.client.reviews.list()
    await review.approve()
    await retry.result()
    assert len(shop.made) == 2


@simulated
async def test_a_wait_that_runs_afresh_gets_the_signal_that_it_had_used(crew):
    shop = Shop(crew)
    await shop.deploy(lambda plan, _: plan.step("ship", skills="broken", after=plan.step("scan", wait_for="scanned")))
    task = await shop.client.submit(playbook="order", parameters={"amount": 5})
    await task.send("scanned", "DHL")
    await reaches(task, "failed")
    await shop.deploy(lambda plan, _: plan.step("renamed", wait_for="scanned"))
    assert await (await task.retry(replan=True)).result(timeout=10) == "DHL"


@simulated
async def test_a_replan_without_its_playbook_is_refused_and_the_chain_keeps_its_writes(crew):
    task = await (shop := Shop(crew)).fail()
    await shop.deploy(mended, name="renamed")
    with pytest.raises(TaskRefused, match="no playbook 'order'"):
        await (await task.retry(replan=True)).result()
    await shop.deploy(mended)
    await (await task.retry(replan=True)).result()
    assert shop.made == ["charge 5", "debit 1"]


@simulated
async def test_a_bulk_retry_takes_each_matching_failure_once(crew):
    desk = await open_desk(crew)
    client = desk.client

    async def fail(id, **options):
        await reaches(await client.submit(skills="fragile", task_id=id, **options), "failed")

    async def ids(**wanted):
        return [task.id for task in await client.retryable(**wanted)]

    await fail("old", tenant="acme")
    since = clock.now() + 0.001
    await asyncio.sleep(1)
    await fail("new", tenant="acme")
    await fail("other", tenant="globex")
    await (await desk.work("stopped", seconds=60, tenant="acme")).cancel()
    await reaches(await client.submit(playbook="pair", task_id="late", deadline=1), "failed")

    assert await ids(tenant="acme") == ["old", "new"]
    assert await ids(code="no_stock", since=since) == ["new", "other"]
    assert (await ids(until=since), await ids(playbook="pair")) == (["old"], ["late"])
    assert await ids(code="cancelled") == ["stopped"]
    with pytest.raises(InputError, match="No tasks were named"):
        await client.retry_all()

    desk.broken = False
    assert [await task.result() for task in await client.retry_all(tenant="acme")] == ["after"] * 2
    assert await client.retry_all(tenant="acme") == []

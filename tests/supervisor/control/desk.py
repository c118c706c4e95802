"""A small app for the tests of control, and a crew that serves it on the virtual clock."""

import asyncio

import pytest

from jitney import App, Context, Fail, Plan, TaskCancelled
from jitney_core.process import clock
from jitney_core.wire.partitioning import partition_of


class Desk:
    def __init__(self, capacity=1):
        self.started, self.interrupted, self.paid, self.looked = [], [], [], []
        self.started_at = {}
        self.broken = True
        self.app = app = App("desk")

        @app.tool(effect="read")
        async def look(what: str) -> str:
            self.looked.append(what)
            return what

        @app.tool(needs_approval="amount > 100")
        async def pay(what: str, amount: int = 1, seconds: float = 0) -> str:
            await self._spend(seconds, what)
            self.paid.append(what)
            return what

        @app.agent(skills="work", capacity=capacity)
        async def clerk(ctx: Context, seconds: float = 0, writes: int = 0, amount: int = 1, ballast: str = "") -> str:
            """Spends `seconds` before each write, and after the last."""
            id = ctx.task.id
            self.started.append(id)
            self.started_at.setdefault(id, clock.now())
            for number in range(writes):
                await self._spend(seconds, id)
                await ctx.call(pay, what=f"{id} {number}", amount=amount)
            await self._spend(seconds, id)
            return id

        @app.agent(skills="slow_write")
        async def cashier(ctx: Context) -> str:
            return await ctx.call(pay, what="slowly", seconds=5)

        @app.agent(skills="fragile")
        async def fragile(ctx: Context, final: bool = True) -> str:
            await ctx.call(pay, what="before")
            if self.broken:
                raise Fail("out of stock", code="no_stock") if final else ConnectionError("the line dropped")
            return await ctx.call(pay, what="after")

        @app.agent(skills="planning")
        async def planner(ctx: Context, seconds: float) -> Plan:
            """Takes no notice of being interrupted."""
            self.started.append("planner")
            await asyncio.gather(asyncio.sleep(seconds), return_exceptions=True)
            plan = Plan()
            for number in range(5):
                plan.step(f"part{number}", skills="work", input={"seconds": 60})
            return plan

        @app.playbook
        def pair(plan: Plan):
            plan.step("left", skills="work", input={"seconds": 60})
            plan.step("right", skills="work", input={"seconds": 60})

        @app.playbook
        def chore(plan: Plan):
            return plan.step("only", skills="work", input={"seconds": 1})

    async def _spend(self, seconds, who):
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            self.interrupted.append(who)
            raise

    async def work(self, id, *, seconds=0.0, writes=0, amount=1, **options):
        parameters = {"seconds": seconds, "writes": writes, "amount": amount}
        return await self.client.submit(skills="work", parameters=parameters, task_id=id, **options)


async def open_desk(crew, *, capacity=1, workers=1, supervisors=1, **settings):
    desk = Desk(capacity)
    desk.client = await crew.open(**settings)
    await crew.tools(desk.app)
    for _ in range(workers):
        await crew.worker(desk.app)
    for _ in range(supervisors):
        await crew.supervisor()
    await asyncio.sleep(3)  # Until partitions are shared out, and each supervisor has heard each worker since.
    return desk


async def reaches(task, state):
    while (status := await task.status()).state != state or status.admitted_at is None:
        await asyncio.sleep(0.05)
    return status


async def is_cancelled(task):
    with pytest.raises(TaskCancelled) as cancelled:
        await task.result()
    return cancelled.value


def id_in(partition, name, partitions=2):
    return next(id for number in range(1_000) if partition_of(id := f"{name}-{number}", partitions) == partition)

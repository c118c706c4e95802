"""A shop whose tools have undos, on the simulated crew."""

import asyncio
import itertools

import pytest

from jitney import App, Context, Fail, Plan, TaskError, ToolContext, ToolError


class Shop:
    def __init__(self):
        self.log, self.keys = [], []
        self.courier = False
        self.refunds_work = True
        self.charge_seconds = 0
        numbers = itertools.count(1)
        self.app = app = App("shop")

        @app.tool
        async def release(sku: str, count: int, result: str) -> None:
            self.log.append(f"release {count} {sku} {result}")

        @app.tool(undo=release)
        async def reserve(sku: str, call: ToolContext, count: int = 1) -> str:
            self.log.append(f"reserve {sku}")
            self.keys.append(call.id)
            return f"r{next(numbers)}"

        @app.tool(queue="finance")
        async def refund(result: str) -> None:
            if not self.refunds_work:
                raise ToolError("The bank says no.", code="declined", kind="fatal")
            self.log.append(f"refund {result}")

        @app.tool(undo=refund, once="order", timeout=10)
        async def charge(order: str) -> str:
            self.log.append(f"charge {order}")
            await asyncio.sleep(self.charge_seconds)
            return f"c{next(numbers)}"

        @app.tool
        async def mail(text: str) -> None:
            self.log.append(f"mail {text}")

        @app.agent(capacity=1)
        async def ship(reservation: str = "", seconds: float = 0) -> str:
            await asyncio.sleep(seconds)
            if not self.courier:
                raise Fail("No courier came", code="no_courier")
            return f"shipped {reservation}"

        @app.agent
        async def label(reservation: str) -> str:
            return f"label of {reservation}"

        @app.agent
        async def clerk(ctx: Context) -> str:
            reservation = await ctx.call(reserve, sku="tea")
            await ctx.call(mail, text="thanks")
            await ctx.call(charge, order="o1")
            return await ship(reservation)

        @app.playbook
        def order(plan: Plan, id: str = "o1", seconds: float = 0):
            reservation = plan.step("reserve", tool=reserve, input={"sku": "tea"})
            mailed = plan.step("mail", tool=mail, input={"text": "thanks"}, after=reservation)
            labelled = plan.step("label", skills="label", input={"reservation": reservation})
            paid = plan.step("charge", tool=charge, input={"order": id}, after=mailed)
            return plan.step("ship", skills="ship", input={"reservation": labelled, "seconds": seconds}, after=paid)

        @app.playbook
        def pay(plan: Plan):
            return plan.step("charge", tool=charge, input={"order": "o1"})

    async def open(self, crew, **settings):
        self.client = await crew.open(**settings)
        for role in (crew.tools(self.app), crew.tool_runner(), crew.worker(self.app), crew.supervisor()):
            await role
        await asyncio.sleep(3)
        return self

    async def order(self, **parameters):
        return await self.client.submit(playbook="order", parameters=parameters)

    async def logs(self, line):
        while line not in self.log:
            await asyncio.sleep(0.05)

    async def review(self):
        while not (reviews := await self.client.reviews.list()):
            await asyncio.sleep(0.2)
        [review] = reviews
        return review


async def error_of(task):
    with pytest.raises(TaskError) as ended:
        await task.result()
    return ended.value


def tools_in(writes):
    return [write["tool"] for write in writes]

"""A small app whose steps a test can hold and let go."""

import asyncio
from typing import Any

from jitney import App, Context, Fail, Plan, ToolContext, ToolError

HELD = {"skills": "hold"}


class Shop:
    def __init__(self):
        self.app = app = App("shop")
        self.holding = asyncio.Event()
        self.release = asyncio.Event()
        self.echoed = []
        self.refunds = []
        self.post_is_closed = True

        @app.tool(effect="read")
        def find_order(order_id: str) -> dict:
            """Look up a purchase by its number."""
            if order_id == "none":
                raise ToolError("no such order", code="unknown_order")
            return {"id": order_id, "status": "shipped"}

        @app.tool(needs_approval="amount > 100")
        def refund(call: ToolContext, amount: float) -> str:
            """Pay money back to a customer."""
            self.refunds.append((call.tenant, amount))
            if amount == 13:
                raise RuntimeError("the line went dead")
            return "paid"

        @app.agent(capacity=64)
        async def echo(value: Any = None):
            self.echoed.append(value)
            return value

        @app.agent
        async def hold():
            self.holding.set()
            await self.release.wait()
            return "released"

        @app.agent
        async def post():
            if self.post_is_closed:
                raise Fail("the post office is closed", code="closed")
            return "sent"

        @app.agent
        async def count(ctx: Context):
            return await ctx.ask("How many?", returns=int)

        @app.playbook(examples=["Where is my order?", "my parcel has not arrived", "track my delivery"])
        def order_status(plan: Plan, order_id: str = "A-1"):
            order = plan.step("order", tool=find_order, input={"order_id": order_id})
            return plan.step("reply", skills="echo", input={"value": order["status"]})

        @app.playbook(examples=["I want my money back", "please refund me", "pay me back for this"])
        def pay_back(plan: Plan, amount: float = 5):
            paid = plan.step("pay", tool=refund, input={"amount": amount})
            return plan.step("letter", skills="post", after=paid)

        self.find_order, self.order_status = find_order, order_status

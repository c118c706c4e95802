"""The app that the MCP tests call. `jitney mcp --app` can load this file."""

import asyncio
from decimal import Decimal

from pydantic import BaseModel, SecretStr

from jitney import App, Context, Fail, File, Plan, ToolContext

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


class Login(BaseModel):
    user: str
    password: SecretStr


class Desk:
    def __init__(self):
        self.app = app = App("desk")
        self.paid, self.lookups, self.starts = [], 0, 0
        self.release = asyncio.Event()
        self.post_is_closed = False

        @app.tool(effect="read")
        def find_order(order_id: str) -> dict:
            self.lookups += 1
            print("A stray line.")
            return {"id": order_id, "lookups": self.lookups}

        @app.tool(effect="read")
        def make_login() -> Login:
            return Login(user="ana", password=SecretStr("correct-horse"))

        @app.tool(needs_approval="amount > 100")
        def refund(call: ToolContext, amount: int) -> str:
            self.paid.append((call.tenant, amount))
            return f"paid {amount}"

        @app.agent(capacity=16)
        async def hold(ctx: Context) -> str:
            self.starts += 1
            await ctx.emit({"progress": 0.4})
            await ctx.emit("Checking ")
            await ctx.emit("the receipt")
            await self.release.wait()
            return "checked"

        @app.agent
        async def post() -> str:
            if self.post_is_closed:
                raise Fail("The post office is closed.", code="closed")
            return "sent"

        @app.agent
        async def shout(ctx: Context, letters: list[File]) -> list[File]:
            return [File(it.name, it.data.upper()) for it in letters] + list(await ctx.files())

        @app.agent
        async def ask(ctx: Context) -> bool:
            return await ctx.ask("Is that all right?", returns=bool)

        @app.playbook(examples=["Where is my order?"])
        def order_status(plan: Plan, order_id: str):
            """Look up an order."""
            return plan.step("order", tool=find_order, input={"order_id": order_id})

        @app.playbook
        def new_login(plan: Plan):
            return plan.step("login", tool=make_login)

        @app.playbook
        def pay_back(plan: Plan, amount: int):
            return plan.step("pay", tool=refund, input={"amount": amount})

        @app.playbook
        def pay_in_parts(plan: Plan, total: Decimal, parts: int = 2, code: str | None = "1.0"):
            return plan.step("pay", tool=refund, input={"amount": parts})

        @app.playbook(confirm=True)
        def pay_with_care(plan: Plan, amount: int):
            return plan.step("pay", tool=refund, input={"amount": amount})

        @app.playbook
        def pay_by_way_of_another(plan: Plan, amount: int):
            return plan.step("inner", playbook=pay_with_care, input={"amount": amount})

        @app.playbook
        def check_then_pay(plan: Plan, amount: int):
            return plan.step("pay", tool=refund, input={"amount": amount}, after=plan.step("check", skills="hold"))

        @app.playbook
        def pay_then_check(plan: Plan, amount: int):
            paid = plan.step("pay", tool=refund, input={"amount": amount})
            return plan.step("letter", skills="post", after=plan.step("check", skills="hold", after=paid))

        @app.playbook
        def loud(plan: Plan, letters: list[File]):
            return plan.step("shout", skills="shout", input={"letters": letters})

        @app.playbook
        def question(plan: Plan):
            return plan.step("ask", skills="ask")


app = Desk().app

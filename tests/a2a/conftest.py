import asyncio
from typing import Literal

import pytest
from pydantic import SecretStr

from jitney import App, Context, Fail, File, Plan
from tests.web.rig import TOKENS, secret, web_role


class Shop:
    def __init__(self):
        self.app = app = App("shop")
        self.refunds, self.may_finish = [], asyncio.Event()

        @app.tool(needs_approval="amount > 100", queue="user")
        def pay(amount: int) -> str:
            self.refunds.append(amount)
            return f"Paid {amount}."

        @app.agent
        async def tailoring(ctx: Context) -> dict:
            await ctx.emit("Let me see.")
            size = await ctx.ask("Which size?", returns=Literal["small", "large"], to="user")
            return {"size": size, "count": await ctx.ask("How many?", returns=int, to="user")}

        @app.agent
        async def cooking(ctx: Context, dish: str) -> str:
            await ctx.emit("Stone")
            await ctx.emit({"progress": 0.5})
            await self.may_finish.wait()
            await ctx.emit(kind="reset")
            if dish == "stone":
                raise Fail("Too hard.", code="inedible")
            await ctx.emit(dish)
            await ctx.emit(" is ready.")
            return f"{dish} is ready."

        @app.agent
        async def shouting(ctx: Context, letter: File) -> File:
            if not letter.size:
                [letter] = await ctx.ask("Have you another?", returns=list[File], to="user")
            return File(f"loud {letter.name}", letter.data.upper())

        @app.playbook(examples=["Refund 40 dollars"], confirm=True)
        def refund(plan: Plan, amount: int):
            """Pay money back."""
            return plan.step("pay", tool="pay", input={"amount": amount})

        @app.agent
        def repeating(password: str) -> str:
            return f"It is {password}"

        @app.playbook
        def repeat(plan: Plan, password: SecretStr):
            return plan.step("repeat", skills="repeating", input={"password": password})

        @app.playbook
        def tailor(plan: Plan):
            return plan.step("tailor", skills="tailoring")

        @app.playbook
        def cook(plan: Plan, dish: str):
            return plan.step("cook", skills="cooking", input={"dish": dish})

        @app.playbook
        def shout(plan: Plan, letter: File):
            return plan.step("shout", skills="shouting", input={"letter": letter})


@pytest.fixture
async def shop(sqlite_backend, tmp_path):
    shop = Shop()
    async with shop.app.embedded(tmp_path, **sqlite_backend) as shop.client:
        yield shop


@pytest.fixture
async def url(shop, sqlite_backend):
    tokens = TOKENS | {"other": {"secret": secret("other"), "role": "submit"}}
    async with web_role(sqlite_backend, tokens=tokens, requests_per_second=10_000) as url:
        yield url

"""A shop's chat, and a user who writes to it."""

import asyncio
from typing import Literal

from jitney import App, Context, Plan
from tests.support.waiting import until

REFUND = "Please refund $20 for order 7"


class Desk:
    def __init__(self):
        self.app = app = App("desk")
        self.paid, self.started, self.release = [], [], asyncio.Event()

        @app.tool(effect="write", needs_approval="amount > 100", queue="user")
        def refund(order: int, amount: float) -> str:
            self.paid.append((order, amount))
            return "paid"

        @app.agent
        async def echo(ctx: Context) -> list[str]:
            """Gives what the user said in the earlier turns. A message that starts with "slow" waits to be released."""
            self.started.append(ctx.task.text)
            if ctx.task.text.startswith("slow"):
                await self.release.wait()
            return [turn.text for turn in (await ctx.memory.conversation()).turns]

        @app.agent
        async def tailor(ctx: Context) -> str:
            if ctx.task.text.startswith("slow"):
                await self.release.wait()
            elif ctx.task.text != "A shirt":
                return f"own turn: {ctx.task.text}"
            size = await ctx.ask("Which size?", returns=Literal["small", "large"], to="user")
            await ctx.emit(f"{size} it is")
            return f"{size} to {await ctx.ask('Where shall it go?', to='user')}"

        @app.agent
        async def manager(ctx: Context) -> bool:
            return await ctx.ask("May we?", returns=bool, to="finance") if ctx.task.text == "Ask them" else False

        @app.playbook(examples=["Please refund $5 for order 1001", "I want my money back"], confirm=True)
        def pay_back(plan: Plan, order: int, amount: float):
            return plan.step("pay", tool=refund, input={"order": order, "amount": amount})

        @app.playbook(examples=["Tell me your opening hours", "When do you open?"])
        def hours(plan: Plan):
            return plan.step("tell", skills="echo")


class Chat:
    def __init__(self, client, **fields):
        self._client, self._fields = client, {"conversation": "c1", "user": "ana"} | fields

    async def send(self, text, **more):
        return await self._client.submit(text, **self._fields | more)

    async def say(self, text, **more):
        return await (await self.send(text, **more)).reply(30)


async def recorded(task, kind):
    return [event.data for event in await task.journal() if event.kind == kind]


async def verdict_on(task):
    [heard] = await until(lambda: recorded(task, "message_heard"))
    return heard["outcome"], heard["reason"]

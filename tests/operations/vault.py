"""An app whose secrets go everywhere that a value can, and whose parts fail on request."""

import asyncio
import os
from pathlib import Path

from pydantic import BaseModel, Field, SecretStr

from jitney import App, Context, Fail, Plan, ToolContext, ToolError

app = App("vault")
outage = set()


class Session(BaseModel):
    user: str
    token: str = Field(json_schema_extra={"secret": True})


@app.tool(effect="read")
def log_in(user: str, password: SecretStr) -> Session:
    if user == "careless":
        raise RuntimeError(f"refused {password.get_secret_value()!r}")
    return Session(user=user, token=f"tok-{len(password.get_secret_value())}-f00dfeed")


@app.tool(needs_approval=True)
def pay(token: str, amount: int) -> str:
    return f"paid {amount} with {token}"


@app.tool(effect="read")
def trace_of(call: ToolContext) -> str:
    return call.traceparent


@app.tool(effect="read", retries=0, breaker=3, stale=True)
def rate(currency: str) -> float:
    if "rates" in outage:
        raise ToolError("The rates are down.", code="down", kind="transient")
    return 1.25


@app.tool(effect="read", essential=False)
def suggest(topic: str) -> str:
    return f"more on {topic}"


@app.agent(skills="teller")
async def teller(ctx: Context, token: str, then: str = "") -> str:
    receipt = await ctx.call(pay, token=token, amount=5)
    if then == "crash":
        raise RuntimeError(f"lost the receipt {receipt!r}")
    return receipt


@app.agent(skills="door")
async def door(password: SecretStr, room: str = "") -> str:
    return f"let in by {password.get_secret_value()}"


@app.agent(skills="echo")
async def echo(value: object = None, fail: str = "", crash: str = "") -> object:
    if fail:
        raise Fail(fail, code="told_to")
    if crash:
        raise ValueError(crash)
    return value


@app.agent(skills="caller")
async def caller(ctx: Context, tool: str, arguments: dict) -> object:
    try:
        return await ctx.call(tool, **arguments)
    except ToolError as error:
        return error.code


@app.agent(skills="thinker")
async def thinker(ctx: Context) -> str:
    return await ctx.model("Think.")


@app.agent(skills="slow", capacity=1)
async def slow(gate: str) -> None:
    while not Path(gate).exists():
        await asyncio.sleep(0.01)


@app.agent(skills="traveller")
async def traveller(ctx: Context, gate: str) -> str:
    """It makes each kind of call, and its first worker waits to be killed half way."""
    await ctx.model("Plan the trip.")
    await ctx.memory.working.set("leg", 1)
    if not Path(gate).exists():
        Path(gate).write_text(str(os.getpid()))
        await asyncio.Event().wait()
    return await ctx.call(trace_of)


@app.playbook
def payment(plan: Plan, user: str, phrase: str, then: str = ""):
    """Nothing here marks `phrase`. It is secret because of where it goes."""
    said = plan.step("say", skills="echo", input={"value": phrase})
    session = plan.step("log_in", tool="log_in", input={"user": user, "password": phrase}, after=said, retries=0)
    return plan.step("pay", skills="teller", input={"token": session["token"], "then": then}, retries=0)

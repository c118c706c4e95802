"""An app with every kind of reply. It is a file of its own so that `jitney chat` can load it."""

import asyncio
import os
from pathlib import Path
from typing import Literal

from pydantic import SecretStr

from jitney import App, Context, Fail, File, Plan

app = App("studio")

PASSWORD = "is this my horse?"
NASTY = "<img src=x onerror=\"document.title='run'\"> \x1b[2J [bold]"


def gate(name):
    return Path(os.environ["STUDIO"], name)


async def wait_for(name):
    while not gate(name).exists():
        await asyncio.sleep(0.02)
    gate(name).unlink()


@app.agent
async def talk(ctx: Context) -> str | dict:
    print("an agent's own print")
    match ctx.task.text:
        case "write":
            await ctx.emit({"id": 1, "name": "find_order", "state": "done"}, kind="tool")
            await ctx.emit("A false start")
            await wait_for("reset")
            await ctx.emit(kind="reset")
            await ctx.emit(f"Second {NASTY}")
            await wait_for("end")
            return f"Second {NASTY} thoughts"
        case "shirt":
            await ctx.emit("We have two sizes. ")
            size = await ctx.ask("Which size?", returns=Literal["small", "large"], to="user")
            await ctx.emit(f"Sewing a {size} one")
            if size == "small":
                await wait_for("never")
            return f"One {size} shirt"
        case "shout":
            [file] = await ctx.files()
            return {"text": "Here it is", "file": File(f".loud {file.name}", file.data.upper())}
        case "boss":
            return f"The boss says {await ctx.ask('May we?', returns=bool, to='finance')}"
        case "log in":
            password = (await ctx.ask("Your password?", returns=SecretStr, to="user")).get_secret_value()
            await ctx.emit(f"Trying {password}")
            return f"It has {len(password)} characters"
        case "fail":
            raise Fail(f"It went off. {NASTY}", code="bang")
    return f"{ctx.task.user} said {ctx.task.text} in turn {len((await ctx.memory.conversation()).turns) + 1}"


@app.agent
async def think(ctx: Context) -> str:
    if ctx.task.text.startswith("Slowly"):
        await ctx.emit("Thinking")
        await wait_for("thought")
    return ""


@app.tool
def pay(amount: int) -> str:
    with gate("paid").open("a") as paid:
        print(amount, file=paid)
    return f"Paid {amount}"


@app.playbook(examples=["Refund $5", "Slowly refund $5", "I want my money back"], confirm=True)
def refund(plan: Plan, amount: int):
    return plan.step("pay", tool=pay, input={"amount": amount}, after=plan.step("think", skills="think"))

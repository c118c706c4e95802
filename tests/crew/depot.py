"""The app that the crew's processes serve. It notes what it does in files of the working folder, and obeys others."""

import asyncio
import time
from pathlib import Path

from jitney import App, Context, Fail, Plan

app = App("depot")


def note(book: str, line: object) -> int:
    """Returns how many lines the book now has."""
    path = Path(f"{book}.notes")
    with path.open("a") as notes:
        notes.write(f"{line}\n")
    return len(path.read_text().splitlines())


async def wait_for(gate: str) -> None:
    while not Path(f"{gate}.open").exists():
        await asyncio.sleep(0.02)


@app.tool(effect="read")
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "status": "shipped"}


@app.tool
def stamp(parcel: str) -> str:
    """Put a stamp on a parcel."""
    note("stamps", parcel)
    return parcel


@app.agent(skills={"orders": 0.9})
async def clerk(ctx: Context, order_id: str) -> dict:
    return await ctx.call(find_order, order_id=order_id)


@app.agent(skills={"reply": 0.9})
async def writer(ctx: Context, order: dict) -> str:
    await ctx.memory.remember(f"Asked about order {order['id']}.")
    return f"Order {order['id']} is {order['status']} ✓"


@app.playbook(examples=["Where is order A-1042?", "Has my order B-2001 shipped?", "my parcel has not arrived"])
def order_status(plan: Plan, order_id: str):
    order = plan.step("order", skills="orders", input={"order_id": order_id})
    return plan.step("reply", skills="reply", input={"order": order})


@app.agent(skills={"echo": 1}, capacity=8)
async def echo(ctx: Context, word: str) -> str:
    note(ctx.task.id, word)
    return word


@app.agent(skills={"counter": 1}, capacity=1)
async def counter(ctx: Context, gate: str) -> str:
    """Serves one task at a time, once its gate is open."""
    note(gate, ctx.task.id)
    try:
        await wait_for(gate)
    except asyncio.CancelledError:
        note("interrupted", ctx.task.id)
        raise
    return ctx.task.id


@app.agent(skills={"flaky": 1})
async def flaky(ctx: Context, failures: int, final: bool = False) -> int:
    run = note(ctx.task.id, time.time())
    if run <= failures:
        raise Fail("out of stock", code="no_stock") if final else ConnectionError("the line dropped")
    return run


@app.agent(skills={"french": 0.4, "german": 0.9}, capacity=8)
async def greta(ctx: Context) -> str:
    return "greta"


@app.agent(skills={"french": 0.9}, capacity=8)
async def odile(ctx: Context) -> str:
    return "odile"


@app.agent(skills={"post": 1}, capacity=64)
async def poster(ctx: Context, parcel: str, gate: str) -> str:
    """Makes a write, and then waits: a crash finds it with something that must not be done again."""
    await ctx.call(stamp, parcel=parcel)
    note("stamped", parcel)
    await wait_for(gate)
    return parcel


@app.playbook
def parcel_run(plan: Plan, parcel: str, gate: str):
    weighed = plan.step("weigh", skills="echo", input={"word": parcel})
    posted = plan.step("post", skills="post", input={"parcel": weighed, "gate": gate})
    return plan.step("confirm", skills="echo", input={"word": posted})

"""The app that `benchmarks/tools.py` measures."""

import itertools
import time

from jitney import App, Context

app = App("tools")

VERBS = ["find", "create", "cancel", "update", "list", "approve", "export", "archive", "price", "audit"]
THINGS = ["order", "invoice", "flight", "ticket", "lease", "recipe", "patient", "shipment", "course", "loan"]
PLACES = ["Europe", "Asia", "retail", "wholesale", "the archive", "staging", "mobile", "partners", "schools", "ports"]


@app.tool(effect="read")
async def echo(text: str) -> str:
    return text


@app.tool(effect="read", rate=200)
async def limited() -> float:
    return time.time()


@app.agent
async def reader(ctx: Context, calls: int) -> list[float]:
    seconds = []
    for number in range(calls):
        start = time.perf_counter()
        assert await ctx.call(echo, text=str(number)) == str(number)
        seconds.append(time.perf_counter() - start)
    return seconds


for number, (verb, thing, place) in enumerate(itertools.product(VERBS, THINGS, PLACES)):
    purpose = f"{verb.capitalize()} a customer's {thing} in the system for {place}, and report what was done."
    app.tool(lambda id: id, name=f"{verb}_{thing}_{number}", description=purpose, effect="read")

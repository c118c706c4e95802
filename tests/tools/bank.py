"""An app whose payments stop at a chosen point until the file `go` appears. Each payment adds a line to `paid`."""

import asyncio
import uuid
from pathlib import Path

from jitney import App, Context

app = App("bank")


async def reach(point, wanted):
    if point == wanted:
        Path(f"at-{point}").touch()
        while not Path("go").exists():
            await asyncio.sleep(0.02)


@app.tool
async def pay(point: str, memo: str) -> str:
    await reach("before-effect", point)
    with Path("paid").open("a") as paid:
        paid.write(f"{point}\n")
    await reach("after-effect", point)
    return "paid"


@app.agent
async def payer(ctx: Context, point: str) -> str:
    await reach("before-call", point)
    receipt = await ctx.call(pay, point=point, memo=uuid.uuid4().hex if point == "reworded" else "")
    await reach("after-call", point)
    await reach("reworded", point)
    return receipt

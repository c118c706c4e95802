"""An order that takes days: reserve stock, charge, wait for the courier's scan, and put all back if it never comes."""

import os
import sqlite3
from contextlib import closing
from datetime import timedelta

from pydantic import BaseModel

from jitney import App, Context, Fail, Plan

app = App("orders", version="1")


class Scan(BaseModel):
    courier: str


@app.playbook
def order(plan: Plan, order_id: str, sku: str, amount: float, remind_days: float = 3, limit_days: float = 14):
    reserved = plan.step("reserve", tool="reserve_stock", input={"order_id": order_id, "sku": sku})
    paid = plan.step("charge", tool="charge", input={"order_id": order_id, "amount": amount}, after=reserved)
    wanted = {"order_id": order_id, "remind_days": remind_days, "limit_days": limit_days}
    return plan.step("deliver", skills="delivery", input=wanted, after=paid)


@app.agent(skills="delivery")
async def tracker(ctx: Context, order_id: str, remind_days: float, limit_days: float) -> str:
    """While it waits it holds no slot, and any process may be restarted."""
    outcome, scan = await ctx.first(
        scanned=ctx.wait_for("scanned", returns=Scan), late=ctx.sleep(timedelta(days=remind_days))
    )
    if outcome == "late":
        await ctx.call(remind_courier, order_id=order_id)
        try:
            scan = await ctx.wait_for("scanned", returns=Scan, timeout=timedelta(days=limit_days - remind_days))
        except TimeoutError:
            raise Fail(f"Order {order_id} was not delivered in {limit_days:g} days.", code="not_delivered") from None
    return f"Order {order_id} was delivered by {scan.courier}."


# If the task fails or is cancelled, each write that has an undo is undone, newest first.


@app.tool
def release_stock(order_id: str, sku: str) -> None:
    book(order_id, f"released {sku}")


@app.tool(undo=release_stock)
def reserve_stock(order_id: str, sku: str) -> None:
    book(order_id, f"reserved {sku}")


@app.tool
def refund(order_id: str, amount: float) -> None:
    book(order_id, f"refunded {amount:.2f}")


@app.tool(undo=refund)
def charge(order_id: str, amount: float) -> None:
    book(order_id, f"charged {amount:.2f}")


@app.tool
def remind_courier(order_id: str) -> None:
    book(order_id, "reminded the courier")


def book(order_id: str, entry: str) -> None:
    """One table stands in for the warehouse, the bank and the courier."""
    with closing(sqlite3.connect(os.environ.get("SHOP_DB", "shop.db"), timeout=30)) as shop, shop:
        shop.execute("CREATE TABLE IF NOT EXISTS book (order_id TEXT, entry TEXT)")
        shop.execute("INSERT INTO book VALUES (?, ?)", (order_id, entry))

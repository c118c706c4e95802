"""The app under test. Its one write keeps a record of its own, which owes nothing to Jitney's ledger."""

import asyncio
import random

from jitney import App, Context, Fail, Plan, Rejected

RECORD = "payments.record"

app = App("bank")


async def take_a_moment() -> None:
    await asyncio.sleep(random.uniform(0, 0.2))


@app.tool(effect="read")
async def balance(account: int) -> int:
    """Look up what an account is owed."""
    await take_a_moment()
    return 7 * account


@app.tool
async def pay(task: str, amount: int) -> int:
    """Pay out. A fault may come before the money moves, or after."""
    await take_a_moment()
    with open(RECORD, "ab", buffering=0) as record:
        record.write(f"{task}\n".encode())
    await take_a_moment()
    return amount


@app.agent(skills={"quote": 1}, capacity=8)
async def quoter(ctx: Context, account: int) -> int:
    await ctx.memory.working.set("account", account)
    return await ctx.call(balance, account=account)


@app.agent(skills={"pay": 1}, capacity=8)
async def payer(ctx: Context, amount: int) -> int:
    try:
        paid = await ctx.call(pay, task=ctx.task.id, amount=amount)
    except Rejected:
        raise Fail("The payment was in doubt, and was not found.", code="not_paid") from None
    await take_a_moment()
    return paid


@app.agent(skills={"confirm": 1}, capacity=8)
async def confirmer(ctx: Context, amount: int) -> int:
    await take_a_moment()
    return amount + 1


@app.playbook
def payout(plan: Plan, account: int):
    quote = plan.step("quote", skills="quote", input={"account": account})
    paid = plan.step("pay", skills="pay", input={"amount": quote})
    return plan.step("confirm", skills="confirm", input={"amount": paid})

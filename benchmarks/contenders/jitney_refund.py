"""The refund on Jitney. Its calls go to the tool service, and the write through the gate and the ledger."""

from benchmarks.contenders import Parcel, slowly, stamp
from jitney import App, Context, Plan

app = App("refund")


@app.tool(effect="read")
async def find_order(given: Parcel) -> Parcel:
    return await slowly(stamp("o", given))


@app.tool(effect="read")
async def find_payment(given: Parcel) -> Parcel:
    return await slowly(stamp("p", given))


@app.tool(effect="write")
async def pay_back(given: Parcel) -> Parcel:
    return await slowly(stamp("r", given))


@app.agent(skills={"refund": 1.0}, capacity=4_096)
async def clerk(ctx: Context, parcel: Parcel) -> Parcel:
    order = await ctx.call(find_order, given=parcel)
    payment = await ctx.call(find_payment, given=order)
    return await ctx.call(pay_back, given=payment)


@app.playbook
def refund(plan: Plan, parcel: Parcel) -> object:
    return plan.step("refund", skills="refund", input={"parcel": parcel})

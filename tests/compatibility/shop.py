"""The app whose state is stored beside it. Like the program, it is never edited to suit a new release."""

from jitney import App, Context, Fail, Plan

app = App("shop")
payments = []


@app.tool(needs_approval="amount > 100", once="order_id")
def refund(order_id: str, amount: int) -> str:
    payments.append(order_id)
    return f"refunded {amount} for {order_id}"


@app.agent
async def clerk(ctx: Context, order_id: str) -> str:
    if not order_id:
        raise Fail("There is no order.", code="no_order")
    paid = await ctx.call(refund, order_id=order_id, amount=10)
    return f"{paid}, {await ctx.ask('How shall I sign?', returns=str)}"


@app.playbook
def pay_back(plan: Plan, order_id: str, amount: int):
    return plan.step("pay", tool=refund, input={"order_id": order_id, "amount": amount})

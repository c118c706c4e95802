"""A playbook whose first step is done in TypeScript, and whose second in Python."""

import os

from jitney import App, Plan

app = App("shop")

app.remote_agent("courier", url=os.environ.get("COURIER_URL", "http://127.0.0.1:41241"), skills="shipping")


@app.agent(skills="writing")
def clerk(order_id: str, booking: str) -> str:
    return f"Order {order_id} is packed. {booking}"


@app.playbook(examples=["Ship order A-1042 by express"])
def ship(plan: Plan, order_id: str, wishes: str = ""):
    """Book a parcel for an order, and write to the customer."""
    booking = plan.step("book", skills="shipping", input={"text": plan.format("Order {}. {}", order_id, wishes)})
    return plan.step("write", skills="writing", input={"order_id": order_id, "booking": booking})

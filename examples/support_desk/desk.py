"""A shop's help desk. Customers write in plain words, and a crew looks things up, acts and replies."""

import asyncio
import os
import sqlite3
from contextlib import closing
from typing import Annotated, Literal

from pydantic import Field

from jitney import App, Context, Fail, File, Plan, ToolError

app = App("desk", version="1")

# A parameter with a pattern is found in the customer's text.
OrderId = Annotated[str, Field(pattern=r"^A-\d{4}$")]
Address = Annotated[str, Field(pattern=r"^\d+( [A-Z][a-z]+)+,( [A-Z][a-z]+)+$")]


# Playbooks: their examples say what they are for, and their steps run as soon as their inputs are ready.


@app.playbook(examples=["Where is order A-1001?", "My parcel has not arrived", "When will my order be delivered?"])
def order_status(plan: Plan, order_id: OrderId):
    order = plan.step("order", skills="orders", input={"order_id": order_id})
    policy = plan.step("policy", skills="policy", input={"topic": "delivery"})
    news = plan.format("Your {} (order {}) is {}.", order["item"], order_id, order["status"])
    return plan.step("reply", skills="reply", input={"name": order["customer"], "lines": [news, policy]})


@app.playbook(
    examples=["I want a refund for order A-1001", "It came broken, give me my money back", "I'm returning it"]
)
def refund_order(plan: Plan, order_id: OrderId):
    order = plan.step("order", skills="orders", input={"order_id": order_id})
    policy = plan.step("policy", skills="policy", input={"topic": "refunds"})
    paid = plan.step("refund", tool="refund", input={"order_id": order_id, "amount": order["total"]})
    return plan.step("reply", skills="reply", input={"name": order["customer"], "lines": [paid, policy]})


@app.playbook(examples=["Please send order A-1001 to my new address", "I have moved house", "The address is wrong"])
def change_address(plan: Plan, order_id: OrderId, address: Address):
    order = plan.step("order", skills="orders", input={"order_id": order_id})
    moved = plan.step("move", skills="shipping", input={"order_id": order_id, "address": address}, after=order)
    return plan.step("reply", skills="reply", input={"name": order["customer"], "lines": [moved]})


@app.playbook(
    examples=[
        "What is your returns policy?",
        "Can I send things back?",
        "Do you ship abroad?",
        "How long does delivery usually take?",
        "How long does a refund take?",
        "Are faults covered by a warranty?",
    ]
)
def policy_question(plan: Plan):
    return plan.step("reply", skills="reply", input={"lines": [plan.step("policy", skills="policy")]})


@app.playbook(examples=["I need a shipping label for order A-1001", "Print me a prepaid label", "Where is my label?"])
def return_label(plan: Plan, order_id: OrderId, photo: File | None = None):
    order = plan.step("order", skills="orders", input={"order_id": order_id})
    return plan.step("label", skills="labels", input={"order": order, "photo": photo})


# Agents: a step goes to the best one that has its skill. The trainee takes orders when the clerk is busy.


@app.agent(name="trainee", skills={"orders": 0.5})
@app.agent(skills={"orders": 0.9}, capacity=2)
async def clerk(ctx: Context, order_id: str) -> dict:
    if order := await ctx.call(find_order, order_id=order_id):
        return order
    raise Fail(f"There is no order {order_id}.", code="unknown_order")


@app.agent(skills={"shipping": 0.9})
async def dispatcher(ctx: Context, order_id: str, address: str) -> str:
    if await ctx.call(set_address, order_id=order_id, address=address):
        return f"Order {order_id} will now go to {address}."
    return f"Order {order_id} has already left us, so we cannot redirect it."


@app.agent(skills={"policy": 0.9})
async def librarian(ctx: Context, topic: str = "") -> str:
    found = await ctx.memory.recall(topic or ctx.task.text, scope="policy", k=1)
    return found[0].text if found else "We will look up our policy and write again."


@app.agent(skills={"labels": 0.9})
async def packer(ctx: Context, order: dict, photo: File | None) -> dict:
    reason = "damaged"
    if photo is None:
        question = f"Is your {order['item']} damaged, or unwanted?"
        reason = await ctx.ask(question, returns=Literal["damaged", "unwanted"], to="user")
    if photo is None and reason == "damaged":
        photo = await ctx.ask("Sorry about that. Could you send us a photo?", returns=File, to="user")
    label = f"RETURN {order['id']}: {order['item']}, {reason}\nFrom: {order['customer']}, {order['address']}\n"
    postage = f"Thank you for {photo.name}. The postage is on us." if photo else "The postage is $4."
    text = await say(ctx, f"Here is the label for your {order['item']}. {postage}")
    return {"text": text, "label": File(f"label-{order['id']}.txt", label.encode())}


@app.agent(skills={"reply": 0.9})
async def writer(ctx: Context, lines: list[str], name: str = "there") -> str:
    return await say(ctx, " ".join([f"Hello {name}.", *lines]))


async def say(ctx: Context, text: str) -> str:
    """A chat gets the text word by word. The pauses stand in for a model, whose text streams by itself."""
    for word in text.split() if ctx.task.conversation else ():
        await ctx.emit(f"{word} ")
        await asyncio.sleep(0.03)
    return text


# Tools: only the tool service runs these, so only it needs the database.


@app.tool(effect="read")
def find_order(order_id: str) -> dict | None:
    """Look up an order: its customer, item, total, status and address."""
    return sql("SELECT * FROM orders WHERE id = ?", order_id)


@app.tool(effect="idempotent")
def set_address(order_id: str, address: str) -> bool:
    """Change where an order goes, if it has not been sent."""
    return bool(sql("UPDATE orders SET address = ? WHERE id = ? AND status = 'packed' RETURNING id", address, order_id))


@app.tool(needs_approval="amount > 100", once="order_id")
def refund(order_id: str, amount: float) -> str:
    """Pay an order's price back. Whatever crashes, and however often the customer asks, it is paid once."""
    if not sql("SELECT id FROM orders WHERE id = ? AND ? BETWEEN 0 AND total", order_id, amount):
        raise ToolError(f"Order {order_id} did not cost ${amount:.2f}.", code="wrong_amount")
    sql("INSERT INTO refunds VALUES (?, ?)", order_id, amount)
    return f"We have refunded ${amount:.2f} for order {order_id}."


# The shop itself.

POLICIES = {
    "delivery": "Delivery takes three to five working days.",
    "refunds": "Refunds reach your card within a week.",
    "returns": "You can return anything within 30 days, for any reason.",
    "abroad": "We ship abroad, to Canada, Mexico and all of Europe.",
    "warranty": "Everything we sell has a two-year warranty against faults.",
}


@app.lifespan
async def teach_policies(client):
    for topic, policy in POLICIES.items():
        await client.memory.remember(policy, scope="policy", key=topic, kind="document")
    yield


SHOP = """
CREATE TABLE IF NOT EXISTS refunds (order_id, amount);
CREATE TABLE IF NOT EXISTS orders (id PRIMARY KEY, customer, item, total, status, address);
INSERT OR IGNORE INTO orders VALUES
    ('A-1042', 'Ana',   'kettle',           39.00, 'on its way', '4 Mill Lane, Salem'),
    ('A-1043', 'Ben',   'desk lamp',        24.50, 'delivered',  '90 Hill Road, Austin'),
    ('A-1044', 'Chloe', 'rug',              85.00, 'packed',     '7 Park Avenue, Denver'),
    ('A-1045', 'Dev',   'espresso machine', 420.0, 'delivered',  '15 Bay Street, Tampa');
"""


def sql(statement: str, *values: object) -> dict | None:
    """Run one statement and return its first row. The database is made on first use."""
    with closing(sqlite3.connect(os.environ.get("SHOP_DB", "shop.db"), timeout=30, isolation_level=None)) as shop:
        shop.row_factory = sqlite3.Row
        shop.executescript(SHOP)
        rows = shop.execute(statement, values).fetchall()
    return dict(rows[0]) if rows else None

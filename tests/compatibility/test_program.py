"""A program that follows the released manual. Change it only by an upgrade step that CHANGELOG.md gives."""

import uuid
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

import jitney
from jitney import App, Context, Fail, Plan, Rejected, Skill, ToolContext, ToolError

app = App("desk", version="1")


class Order(BaseModel):
    id: str
    total: Decimal


@app.lifespan
async def policies(client):
    await client.memory.remember("Refunds take five days.", tenant="acme", scope="policy", key="refunds")
    yield


@app.tool(effect="read")
def find_order(order_id: str) -> Order:
    """Look up a purchase."""
    if order_id == "none":
        raise ToolError("There is no such order.", code="unknown")
    return Order(id=order_id, total=Decimal("120.50"))


@app.tool(needs_approval="amount > 100", once="order_id")
def refund(call: ToolContext, order_id: str, amount: float) -> str:
    return f"{call.tenant} paid {amount}"


@app.agent(skills={"orders": 0.9}, capacity=2)
async def clerk(ctx: Context, order_id: str) -> dict:
    try:
        order = await ctx.call(find_order, order_id=order_id)
    except ToolError as error:
        raise Fail(str(error), code=error.code) from None
    await ctx.memory.working.set("reference", (await ctx.once("reference", uuid.uuid4)).hex)
    return {"id": order.id, "total": float(order.total)}


@app.agent(name="cashier")
def pay(ctx: Context, order: dict) -> str:
    try:
        paid = ctx.call("refund", order_id=order["id"], amount=order["total"])
    except Rejected:
        return "declined"
    return f"{paid}. {ctx.memory.recall('refunds', scope='policy', k=1)[0].text}"


@app.playbook(examples=["I want my money back"])
def pay_back(plan: Plan, order_ids: list[str]):
    orders = plan.step("orders", skills={"orders": Skill(min=0.5)}, each=order_ids, input={"order_id": plan.item})
    paid = plan.step("pay", skills="cashier", input={"order": orders[0]}, timeout=timedelta(minutes=1), retries=1)
    never = plan.step("never", tool=find_order, input={"order_id": "x"}, when="size(orders) > 5", optional=True)
    return {"reply": plan.format("Done: {}", paid), "never": never}


async def review_of(client, task):
    async for _ in task.events():
        if reviews := await client.reviews.list(task_id=task.id):
            return reviews[0]
    raise AssertionError("No review was opened.")


async def test_the_program_runs(tmp_path):
    async with app.embedded(tmp_path, retries=1) as client:
        task = await client.submit(
            playbook="pay_back",
            parameters={"order_ids": ["A-1", "A-2"]},
            task_id="t1",
            priority=5,
            deadline=120,
            tenant="acme",
            user="ana",
            conversation="c1",
            labels={"team": "desk"},
            budget={"tokens": 1_000},
        )
        review = await review_of(client, task)
        assert (review.tool, review.arguments) == ("refund", {"order_id": "A-1", "amount": 120.5})
        assert await task.set_priority(9) == "applied"
        await review.approve(by="ben", comment="Checked.")
        assert await task.result(timeout=60) == {
            "reply": "Done: acme paid 120.5. Refunds take five days.",
            "never": None,
        }
        assert (await client.task("t1").status()).state == jitney.TaskState.SUCCEEDED == "succeeded"
        assert [summary.id for summary in await client.tasks(tenant="acme")] == ["t1"]

        task = await client.submit(skills="cashier", parameters={"order": {"id": "A-3", "total": 500}})
        await (await review_of(client, task)).reject()
        assert await task.result(timeout=60) == "declined"

        task = await client.submit(skills="cashier", parameters={"order": {"id": "A-4", "total": 500}})
        await review_of(client, task)
        assert [await task.pause(), await task.resume(), await task.cancel("Not needed.")] == ["applied"] * 3
        with pytest.raises(jitney.TaskCancelled):
            await task.result(timeout=60)

        task = await client.submit(plan={"steps": [{"id": "a", "skills": "orders", "input": {"order_id": "none"}}]})
        with pytest.raises(jitney.TaskFailed) as failure:
            await task.result(timeout=60)
        assert (failure.value.code, failure.value.step, failure.value.partial["writes"]) == ("unknown", "a", [])
        with pytest.raises(jitney.TaskRefused):
            await (await client.submit(playbook="unheard_of")).result(timeout=60)

        assert (await client.route("I want my money back")).playbook == "pay_back"
        assert await client.tools.call("find_order", {"order_id": "A-1"}) == {"id": "A-1", "total": "120.50"}
        assert [tool.name for tool in await client.tools.find("look up a purchase", k=1)] == ["find_order"]
        id = await client.memory.remember("Ana likes tea.", tenant="acme", source="chat", metadata={"user": "ana"})
        found = await client.memory.recall("tea", tenant="acme", where={"user": "ana"}, k=1)
        assert [(memory.text, memory.metadata) for memory in found] == [("Ana likes tea.", {"user": "ana"})]
        assert await client.memory.forget(id=id, tenant="acme") == 1

        async with jitney.connect(bus=f"sqlite:///{tmp_path}", store=f"sqlite:///{tmp_path}") as elsewhere:
            assert (await elsewhere.task("t1").status()).state == "succeeded"

"""An app with no playbook, and plans for it as a model would write them."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from jitney import App, Context, Fail, Plan, TaskNotFound, ToolError
from tests.support.waiting import until

OrderId = Annotated[str, Field(pattern=r"^A-\d{4}$")]


class Shop:
    def __init__(self):
        self.app = app = App("shop")
        self.refunds, self.looked_up = [], []

        @app.tool(effect="read")
        def find_order(order_id: str) -> dict:
            """Look up an order."""
            self.looked_up.append(order_id)
            return {"order_id": order_id, "status": "sent", "total": 25}

        @app.tool(effect="read")
        def find_in_archive(order_id: str) -> dict:
            raise ToolError("The archive holds no recent order.", code="not_archived")

        @app.tool(effect="read")
        def ask_courier(order_id: str) -> dict:
            return {"order_id": order_id, "status": "lost"}

        @app.tool
        def refund(order_id: str, amount: float) -> str:
            self.refunds.append((order_id, amount))
            return "paid"

        @app.agent(skills={"reply": 1})
        async def writer(ctx: Context, words: str) -> str:
            if words == "boom":
                raise Fail("It went off.", code="bang")
            return await ctx.ask("What shall I say?") if words == "ask" else words

    def with_playbooks(self):
        @self.app.playbook(examples=["Where is order A-1001?", "When will my parcel arrive?"])
        def order_status(plan: Plan, order_id: OrderId):
            return plan.step("order", tool="find_order", input={"order_id": order_id})["order_id"]

        @self.app.playbook(examples=["Refund order A-1001", "I want my money back"])
        def refund_order(plan: Plan, order_id: OrderId, amount: float):
            return plan.step("pay", tool="refund", input={"order_id": order_id, "amount": amount})

        return self


def step(id, tool=None, input=None, **more):
    doer = {"tool": tool} if tool else {} if "skills" in more else {"skills": "reply"}
    default = {"order_id": {"$param": "order_id"}} if tool else {"words": id}
    return {"id": id, **doer, "input": input or default, "expects": "a value", "done_when": "result != null"} | more


def plan(*steps, parameters=None, **more):
    return {"parameters": parameters or {"order_id": "A-1042"}, "steps": list(steps), **more}


def pay(id="pay", amount=25, **more):
    return step(id, "refund", {"order_id": {"$param": "order_id"}, "amount": amount}, **more)


def is_review(request):
    """Whether the reflector is asking, and not the planner."""
    return request.text.startswith("You review a task")


async def recorded(task, kind):
    with suppress(TaskNotFound):  # A supervisor commits a shadow's id a moment before it publishes the task.
        return [event.data for event in await task.journal() if event.kind == kind]
    return []


async def ending(task):
    """For a task that publishes no result."""
    [ended] = await until(lambda: recorded(task, "ended"), timeout=60)
    return ended


async def reflected(task):
    [event] = await until(lambda: recorded(task, "reflected"), timeout=60)
    return event


async def open_review(client, task):
    [review] = await until(lambda: client.reviews.list(task_id=task.id))
    return review

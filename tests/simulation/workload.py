"""The app that the crew serves, and random plans for it whose outcomes are known beforehand."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from jitney import App, Context, Fail, Plan, Rejected
from jitney_core import limits
from tests.simulation import guesses, models, undo
from tests.simulation.keys import add_schedule

_LARGE = "x" * limits.RECORD_BYTES
_DEEDS = ["rest"] * 4 + ["read", "read", "write", "write", "write", "writes", "upsert", "approval", "ask", "flake"]
_DEEDS += ["think"] * 2
_DEEDS += ["hold", "hold", "run"]
_CHILD = {"deeds": ["write", "rest"]}


def build_app():
    """Every step returns the value that it was given, whatever it does on the way."""
    app, runs = App("simulated"), Counter()
    undo.add_to(app)

    @app.tool(effect="read")
    async def look(turn: int) -> int:
        await asyncio.sleep(0.05)
        return turn

    @app.tool(effect="idempotent")
    async def upsert(turn: int) -> int:
        await asyncio.sleep(0.2)
        return turn

    @app.tool(needs_approval="amount > 100")
    async def pay(turn: int, amount: int) -> int:
        await asyncio.sleep(0.6)
        return turn

    async def do(ctx, deed, turn, value):
        match deed:
            case "rest":
                await asyncio.sleep(0.7)
            case "read":
                await ctx.call(look, turn=turn)
            case "think":
                await models.think(ctx, turn)
            case "hold":
                await ctx.call("hold", turn=turn)
            case "run":
                await ctx.run("holding", deeds=["hold", "write"] if turn % 2 else ["write"])
            case "upsert":
                await ctx.call(upsert, turn=turn)
            case "write" | "approval":
                await ctx.call(pay, turn=turn, amount=1 if deed == "write" else 1_000)
            case "writes":
                calls = (ctx.call(pay, turn=turn, amount=amount) for amount in (2, 3))
                await asyncio.gather(*calls, return_exceptions=True)
            case "ask":
                await ctx.ask(f"May I go on after {turn}?", expires=8)
            case "flake":
                runs[ctx.task.id, value] += 1
                if runs[ctx.task.id, value] == 1:
                    raise ConnectionError("The line dropped.")
            case "fail" if ctx.task.id == ctx.task.labels["first"]:  # So its retry succeeds.
                raise Fail("Out of stock.", code="no_stock")
            case "hang":
                await asyncio.Event().wait()

    async def act(ctx: Context, deeds: list[str], value: str, ballast: str = ""):
        for turn, deed in enumerate(deeds):
            with suppress(Rejected):
                await do(ctx, deed, turn, value)
        if "plan" not in deeds:
            return value
        plan = Plan()
        plan.returns(plan.step("child", skills="north", input=_CHILD | {"value": value}))
        return plan

    app.agent(act, name="north", capacity=2)
    app.agent(act, name="both", skills={"north": 0.5, "south": 1}, capacity=1)

    @app.playbook
    def errand(plan: Plan, value: str):
        first = plan.step("first", skills="south", input=_CHILD | {"value": value})
        return plan.step("second", skills="north", input={"deeds": ["read"], "value": first})

    guesses.add_playbook(app)
    add_schedule(app)
    return app


@dataclass
class Order:
    steps: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    """What each step gives if it succeeds."""
    codes: set = field(default_factory=lambda: {"worker_crashed", "model_unavailable"})
    """Those with which the task may fail."""

    @property
    def plan(self):
        return {"steps": self.steps, "result": {id: {"$step": id} for id in self.values}}

    @property
    def is_large(self):
        return any("ballast" in step.get("input", ()) for step in self.steps)

    def accepts(self, result):
        def fits(step):
            found, expected = result[step["id"]], self.values[step["id"]]
            if not step.get("optional"):
                return found == expected
            if isinstance(expected, list):
                return all(one in (other, None) for one, other in zip(found, expected, strict=True))
            return found in (expected, None)

        return all(map(fits, self.steps))


def random_order(chance):
    order = Order()
    for number in range(chance.choice([1, 1, 2, 3, 4])):
        id, earlier = f"s{number}", list(order.values)
        step = {"id": id, "after": chance.sample(earlier, chance.randint(0, min(2, len(earlier))))}
        order.steps.append(step)
        order.values[id] = _fill_in(chance, step, order.codes)
    return order


def _fill_in(chance, step, codes):
    """Returns the step's value."""
    value, kind = step["id"], chance.choice(["agent"] * 6 + ["playbook", "tool"])
    step["optional"] = chance.random() < 0.15
    if kind == "tool":
        step |= {"tool": "pay", "input": {"turn": 7, "amount": chance.choice([1, 1_000])}}
        codes.update(("rejected", "expired"))
        return 7
    if kind == "playbook":
        step |= {"playbook": "errand", "input": {"value": value}}
    else:
        deeds = chance.choices(_DEEDS, k=chance.randint(0, 3))
        deeds += chance.choices([[], ["plan"], ["fail"], ["hang"]], [14, 2, 3, 1])[0]
        step |= {"skills": chance.choice(["north", "south"]), "input": {"deeds": deeds, "value": value}}
        if "think" in deeds and "flake" in deeds:  # An outage of the model may use up the retries.
            codes.add("agent_error")
        if "fail" in deeds:
            codes.add("no_stock")
        if chance.random() < 0.01:
            step["input"]["ballast"] = _LARGE
    if "hang" in step["input"].get("deeds", ()) or chance.random() < 0.1:
        step |= {"timeout": chance.uniform(1, 3), "retries": 1}
        codes.update(("timeout", "agent_error"))
    if chance.random() < 0.1:
        step["when"] = chance.choice(["1 < 2", "1 > 2"])
    if chance.random() < 0.15:
        value = [f"{value}-{index}" for index in range(chance.randint(0, 3))]
        step |= {"each": value, "concurrency": chance.choice([1, 2, 8])}
        step["input"]["value"] = {"$item": ""}
    return None if step.get("when") == "1 > 2" else value

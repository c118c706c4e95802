import asyncio
import contextvars
import functools
import sys
from datetime import date

import msgspec
import pytest
import structlog

from jitney_core import limits
from jitney_core.errors import DefinitionError, Fail, Rejected, ServiceError, ToolError
from jitney_core.plans.builder import Plan
from jitney_core.plans.model import PlanSpec
from tests.workers.rig import agent


async def test_a_step_that_starts_at_once_makes_one_report(rig):
    async def greet(ctx, day: date):
        return [day.year, ctx.task.id, ctx.task.text, ctx.task.tenant, ctx.task.labels]

    await rig.start(greet)
    task = {"text": "hello", "tenant": "acme", "labels": {"a": "b"}}
    run = await rig.assign(input={"day": "2024-03-01"}, task_id="t", task=task)
    assert await run.value() == [2024, "t", "hello", "acme", {"a": "b"}]
    assert run.kinds == ["succeeded"]
    await run.let_go()


async def test_a_returned_plan_expands_the_step(rig):
    def planner():
        plan = Plan()
        plan.step("a", skills="work")
        return plan

    await rig.start(planner)
    plan = msgspec.json.decode(await (await rig.assign()).end("expanded"), type=PlanSpec)
    assert [step.id for step in plan.steps] == ["a"]


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


ERRORS = [
    (Fail("no", code="mine"), "mine", True),
    (Rejected("no"), "rejected", True),
    (ToolError("no", code="closed"), "closed", True),
    (ToolError("no", code="busy", kind="transient"), "busy", False),
    (ServiceError("no", code="internal_error"), "internal_error", False),
    (DefinitionError("no"), "invalid_definition", True),
    (ExceptionGroup("both", [ValueError(), Fail("no", code="mine")]), "mine", True),
    (ValueError("\ud800" + "long" * 1_000_000), "agent_error", False),
    (Unprintable(), "agent_error", False),
    (StopIteration(), "agent_error", False),
    (SystemExit(3), "agent_error", False),
    (asyncio.CancelledError(), "agent_error", False),
]


@pytest.mark.parametrize("name", ["awaiting", "blocking"])
async def test_only_a_failure_that_would_recur_is_final(rig, name):
    async def awaiting(number: int):
        raise ERRORS[number][0]

    def blocking(number: int):
        raise ERRORS[number][0]

    await rig.start(awaiting, blocking)
    for number, (_, code, final) in enumerate(ERRORS):
        run = await rig.assign(name, {"number": number})
        failure = await run.failure()
        assert (failure.code, failure.final) == (code, final)
        assert run.reports[-1].ByteSize() < 16_000


async def test_an_agent_that_cancels_itself_or_exits_costs_only_its_own_step(rig):
    async def rogue(how: str):
        if how == "exit":
            sys.exit(1)
        if how == "cancel":
            asyncio.current_task().cancel()
            await asyncio.sleep(0)
        return how

    await rig.start(agent(rogue, capacity=1))
    runs = [await rig.assign(input={"how": how}) for how in ("exit", "cancel", "well")]
    assert (await runs[0].failure()).message == "SystemExit: 1"
    assert (await runs[1].failure()).message == "CancelledError"
    assert await runs[2].value() == "well"


async def test_bad_input_and_bad_results_fail_for_good(rig):
    async def make(kind: int):
        return [object(), "x" * (limits.VALUE_BYTES + 2_000), functools.reduce(lambda a, _: [a], range(99), 0)][kind]

    await rig.start(make)
    failure = await (await rig.assign(input={"kind": "many"})).failure()
    assert (failure.code, failure.final, failure.traceback) == ("invalid_input", True, "")
    assert "kind" in failure.message and "'many'" in failure.message
    for kind, words in enumerate(["no JSON form", "32 MiB", "nested"]):
        failure = await (await rig.assign(input={"kind": kind})).failure()
        assert (failure.code, failure.final) == ("invalid_result", True)
        assert words in failure.message


async def test_a_traceback_shows_only_the_users_frames(rig):
    def divide(ctx):
        try:
            ctx.once("sum", lambda: 1 / 0)
        except ZeroDivisionError as error:
            raise KeyError("lost") from error

    await rig.start(divide)
    traceback = (await (await rig.assign()).failure()).traceback
    files = [line for line in traceback.splitlines() if line.startswith("  File")]
    assert len(files) == 3 and all(__file__ in line for line in files)
    assert "ZeroDivisionError" in traceback and traceback.endswith("KeyError: 'lost'\n")


async def test_an_async_agent_under_a_plain_decorator_is_awaited(rig):
    async def inner(ctx):
        return await ctx.once("one", lambda: 1)

    await rig.start(functools.wraps(inner)(lambda ctx: inner(ctx)))
    assert await (await rig.assign()).value() == 1


async def test_logs_carry_the_steps_ids_and_nothing_of_the_step_before(rig):
    secret, go = contextvars.ContextVar("secret", default=None), asyncio.Event()

    async def look(ctx):
        seen = secret.get()
        secret.set(ctx.task.id)
        await go.wait()
        return [seen, structlog.contextvars.get_contextvars()]

    await rig.start(agent(look, capacity=1))
    await rig.assign()
    second = await rig.assign(task_id="t", task={"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"})
    await rig.presence()
    go.set()
    assert await second.value() == [None, {"task": "t", "step": "step", "trace": "a" * 32}]


async def test_large_inputs_checkpoints_and_results_travel_as_parcels_in_order(each_rig):
    async def double(ctx, text: str):
        both = await asyncio.gather(ctx.once("large", lambda: text), ctx.once("small", lambda: "!"))
        return text + "".join(both)

    await each_rig.start(double, memory=True)
    run = await each_rig.assign(input={"text": "é" * 300_000})
    assert await run.value() == "é" * 600_000 + "!"
    assert [checkpoint.name for checkpoint in run.checkpoints] == ["large", "small"]

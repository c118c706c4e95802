import asyncio
import itertools
import uuid
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import msgspec
import pydantic
import pytest

from jitney_core import limits
from jitney_core.errors import Rejected, ServiceError, ToolError
from jitney_core.tasks.calls import Note, OverBudget, Park
from jitney_workers.agents import tool_runner
from jitney_workers.calls import gate
from tests.support.waiting import until
from tests.workers.rig import tool


class Order(pydantic.BaseModel):
    placed: date
    total: Decimal
    label: bytes


async def test_a_result_has_the_tools_return_type(rig):
    order = Order(placed=date(2024, 3, 1), total=Decimal("9.90"), label=b"x")

    def find() -> list[Order]:
        return [order]

    def scan() -> bytes:
        return b"\xff\x00"

    async def clerk(ctx):
        return [await ctx.call(find) == [order], await ctx.call(scan) == b"\xff\x00", await ctx.call("lookup")]

    await rig.start(clerk, tools=[tool(find, name="lookup", effect="read"), tool(scan, effect="read")])
    run = await rig.assign()
    assert await run.value() == [True, True, [{"placed": "2024-03-01", "total": "9.90", "label": "x"}]]
    assert run.kinds == ["checkpoint"] * 3 + ["succeeded"]


async def test_the_tool_runner_returns_the_tools_value(rig):
    def add(tool: int, self: int):
        return tool + self

    await rig.start(tool_runner(), tools=[tool(add, effect="idempotent")])
    run = await rig.assign(input={"tool": "add", "arguments": {"tool": 1, "self": 2}})
    assert await run.value() == 3
    assert [(request.write, request.arguments) for request in run.gates] == [(False, {"tool": 1, "self": 2})]
    failure = await (await rig.assign(input={"tool": "ad", "arguments": {}})).failure()
    assert (failure.code, failure.final) == ("unknown_tool", True)


async def test_a_replay_makes_no_call_again_and_raises_the_same_errors(rig):
    counter, orders = itertools.count(), itertools.cycle([{"a": 1, "b": 2}, {"b": 2, "a": 1}])

    def count(a: int, b: int):
        return next(counter)

    def closed():
        raise ToolError(f"closed {next(counter)}", code="closed", kind="recoverable")

    def clerk(ctx):
        arguments = next(orders)
        seen = [ctx.call(count, **arguments), ctx.call(count, **arguments), ctx.memory.working.add("n")]
        for fails in (lambda: ctx.call(closed), lambda: ctx.memory.working.append("n", 1)):
            try:
                fails()
            except (ToolError, ServiceError) as error:
                seen.append([error.code, getattr(error, "kind", None)])
        now, id = ctx.once("now", datetime.now), ctx.once("id", uuid.uuid4)
        return [*seen, now.timestamp(), id.hex]

    await rig.start(clerk, tools=[tool(count, effect="read"), tool(closed, effect="read")], memory=True)
    first = await rig.assign()
    value = await first.value()
    assert value[:5] == [0, 1, 1, ["closed", "recoverable"], ["wrong_type", None]]
    retry = await rig.assign(task_id="another", checkpoints=msgspec.json.encode(first.checkpoints))
    assert await retry.value() == value
    assert retry.kinds == ["succeeded"] and next(counter) == 3


async def test_a_memory_update_whose_checkpoint_was_lost_is_not_made_twice(rig):
    async def tally(ctx):
        return await ctx.memory.working.add("n")

    await rig.start(tally, memory=True)
    first = await rig.assign()
    assert await first.value() == 1
    assert await (await first.again(checkpoints=b"")).value() == 1


async def test_a_question_parks_the_step_and_its_answer_resumes_it(rig):
    swallowed = []

    def asker(ctx):
        try:
            return ctx.ask("When?", returns=date, to="sales", expires=60).year
        except Exception as error:
            swallowed.append(error)

    await rig.start(asker)
    first = await rig.assign()
    assert await first.end("handed_back") == "review"
    [question] = first.questions
    assert (question.kind, question.text, question.queue, question.expires_seconds) == (
        "question",
        "When?",
        "sales",
        60,
    )
    assert question.returns == {"type": "string", "format": "date"}
    rig.answer(question, "answered", "2031-01-01")
    assert await (await first.again()).value() == 2031
    assert swallowed == []


@pytest.mark.parametrize(
    ("verdict", "outcome"),
    [
        ("approved", True),
        ("rejected", ["rejected", "ana rejected the question 'Go?': too soon"]),
        ("expired", ["expired", "Nobody answered in time about the question 'Go?'."]),
    ],
)
async def test_each_verdict_reaches_the_agent(rig, verdict, outcome):
    async def asker(ctx):
        try:
            return await ctx.ask("Go?")
        except Rejected as error:
            return [error.code, str(error)]

    await rig.start(asker)
    first = await rig.assign()
    await first.end("handed_back")
    rig.answer(first.questions[0], verdict, by="ana", comment="too soon")
    assert await (await first.again()).value() == outcome


async def test_a_parked_step_keeps_its_siblings_outcomes_and_opens_their_questions(rig):
    release, calls = asyncio.Event(), []

    async def slow():
        await release.wait()
        calls.append("slow")

    async def refund(amount: int):
        calls.append(amount)

    async def clerk(ctx):
        async def chain():
            await ctx.call(slow)
            await ctx.call(refund, amount=1)

        work = [chain(), ctx.call(refund, amount=500), ctx.call(refund, amount=5_000)]
        return [type(each).__name__ for each in await asyncio.gather(*work, return_exceptions=True)]

    await rig.start(clerk, tools=[tool(slow, effect="read"), tool(refund, needs_approval="amount > 100")])
    first = await rig.assign()
    await until(lambda: len(first.questions) == 2)
    assert await first.is_held()
    release.set()
    await first.end("handed_back")
    assert calls == ["slow"] and [checkpoint.name for checkpoint in first.checkpoints] == ["slow"]

    for question in first.questions:
        rig.answer(question, "approved" if question.arguments == {"amount": 500} else "rejected")
    assert await (await first.again()).value() == ["NoneType", "NoneType", "Rejected"]
    assert sorted(calls[1:]) == [1, 500]


async def test_an_agent_that_swallows_a_park_is_handed_back_all_the_same(rig):
    async def greedy(ctx):
        with suppress(BaseException):
            await ctx.call("pay")
        return "paid"

    await rig.start(greedy, tools=[tool(lambda: None, name="pay")])
    rig.rule = lambda *_: Park("paused")
    assert await (await rig.assign()).end("handed_back") == "paused"


async def test_a_spent_budget_fails_the_step_for_good(rig):
    await rig.start(tool_runner(), tools=[tool(lambda: None, name="pay")])
    rig.rule = lambda *_: OverBudget("money", "All spent.")
    failure = await (await rig.assign(input={"tool": "pay"})).failure()
    assert (failure.code, failure.final, failure.details) == ("over_budget", True, {"limit": "money"})


async def test_a_gate_request_is_repeated_until_it_is_answered(rig, monkeypatch):
    monkeypatch.setattr(gate, "REMINDER_SECONDS", 0.01)
    await rig.start(tool_runner(), tools=[tool(lambda: "paid", name="pay")])
    rig.rule = lambda *_: None
    run = await rig.assign(input={"tool": "pay"})
    await until(lambda: len(run.gates) >= 3)
    del rig.rule
    assert await run.value() == "paid"
    assert len({request.id for request in run.gates}) == 1


async def test_a_runaway_loop_of_calls_ends_even_if_it_catches_everything(rig, monkeypatch):
    async def runaway(ctx):
        while True:
            with suppress(Exception):
                await ctx.once("one", lambda: 1)

    monkeypatch.setattr(limits, "CALLS_PER_STEP", 5)
    await rig.start(runaway)
    run = await rig.assign()
    failure = await run.failure()
    assert (failure.code, failure.final, len(run.checkpoints)) == ("too_many_calls", True, 5)


async def test_a_note_has_the_same_id_in_every_run(rig):
    async def noting(ctx):
        for _ in range(2):
            await ctx._calls.note("thought", {"text": "hm"})

    await rig.start(noting)
    first = await rig.assign()
    await first.value()
    second = await first.again()
    await second.value()
    ids = [[msgspec.json.decode(report.note, type=Note).id for report in run.reports[:2]] for run in (first, second)]
    assert ids[0] == ids[1] and len(set(ids[0])) == 2


MISUSES = [
    (lambda ctx: ctx.call(42), "function or its name"),
    (lambda ctx: ctx.call("pay", to=object()), "no JSON form"),
    (lambda ctx: ctx.once("now", datetime.now()), "a name and a function"),
    (lambda ctx: ctx.once("outer", lambda: ctx.ask("Nested?")), "outside it"),
    (lambda ctx: ctx.ask(" "), "some words"),
    (lambda ctx: ctx.ask("Go?", expires=-1), "above zero"),
    (lambda ctx: ctx.ask("Go?", returns=asyncio.Event), "JSON form"),
]


async def test_a_misused_context_fails_the_step_for_good_and_says_why(rig):
    async def misuse(ctx, number: int):
        await MISUSES[number][0](ctx)

    await rig.start(misuse)
    for number, (_, words) in enumerate(MISUSES):
        failure = await (await rig.assign(input={"number": number})).failure()
        assert failure.final and words in failure.message

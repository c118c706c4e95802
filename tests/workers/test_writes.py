import asyncio
from contextlib import suppress

import msgspec
import pytest

from jitney_core.errors import ToolError
from jitney_core.store import Change
from jitney_core.tasks.repository.fences import Fence
from jitney_core.tasks.repository.tables import task_tables
from jitney_workers.agents import tool_runner
from tests.support.waiting import until
from tests.workers.rig import tool

PAY = {"tool": "pay", "arguments": {"amount": 5}}


class Bank:
    def __init__(self):
        self.paid, self.interrupted, self.faults, self.open = [], False, [], asyncio.Event()
        self.open.set()

    async def pay(self, amount: int) -> str:
        self.paid.append(amount)
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.interrupted = True
            raise
        if self.faults:
            raise self.faults.pop()
        return "paid"


@pytest.fixture
def bank():
    return Bank()


async def test_a_write_waits_for_the_gate_and_is_not_repeated_when_its_checkpoint_is_lost(each_rig, bank):
    await each_rig.start(tool_runner(), tools=[tool(bank.pay)])
    first = await each_rig.assign(input=PAY)
    assert await first.value() == "paid"
    assert first.kinds == ["gate_request", "checkpoint", "succeeded"]
    assert first.gates[0].write and first.gates[0].arguments == {"amount": 5} and first.checkpoints[0].wrote
    assert await (await first.again(checkpoints=b"")).value() == "paid"
    assert bank.paid == [5]


async def test_a_stop_lets_a_write_finish_and_be_recorded(rig, bank):
    bank.open.clear()
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    run = await rig.assign(input=PAY)
    await until(lambda: bank.paid)
    await run.stop()
    assert await run.is_held()
    bank.open.set()
    await run.let_go()
    await until(lambda: run.checkpoints)
    assert run.kinds == ["gate_request", "checkpoint"] and not bank.interrupted


async def test_a_stop_can_interrupt_a_write(rig, bank):
    bank.open.clear()
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    run = await rig.assign(input=PAY)
    await until(lambda: bank.paid)
    await run.stop()
    await run.stop(interrupt_writes=True)
    await until(lambda: bank.interrupted)
    await run.let_go()
    assert run.checkpoints == []


async def test_a_stopping_worker_records_a_write_before_it_hands_the_step_back(rig, bank):
    bank.open.clear()
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    run = await rig.assign(input=PAY)
    await until(lambda: bank.paid)
    leaving = asyncio.create_task(rig.working.aclose())
    assert await run.is_held()
    bank.open.set()
    await leaving
    await run.end("handed_back")
    assert run.kinds == ["gate_request", "checkpoint", "handed_back"]


async def test_a_write_that_the_agent_gave_up_on_is_recorded_before_the_step_ends(rig, bank):
    gave_up = asyncio.Event()

    async def impatient(ctx):
        payment = asyncio.create_task(ctx.call("pay", amount=5))
        await until(lambda: bank.paid)
        payment.cancel()
        with suppress(asyncio.CancelledError):
            await payment
        gave_up.set()

    bank.open.clear()
    await rig.start(impatient, tools=[tool(bank.pay)])
    run = await rig.assign()
    await gave_up.wait()
    bank.open.set()
    await run.value()
    assert run.kinds == ["gate_request", "checkpoint", "succeeded"]


@pytest.mark.parametrize("fault", [None, ConnectionResetError()], ids=["paid", "in doubt"])
async def test_calling_again_after_a_timeout_takes_over_the_write_under_way(rig, bank, fault):
    async def impatient(ctx):
        for _ in range(3):
            payment = asyncio.create_task(ctx.call("pay", amount=5))
            await until(lambda: bank.paid)
            payment.cancel()
            with suppress(asyncio.CancelledError):
                await payment
        bank.open.set()
        await ctx.call("pay", amount=5)
        once = list(bank.paid)
        await ctx.call("pay", amount=5)
        return once

    bank.open.clear()
    bank.faults = [fault] if fault else []
    await rig.start(impatient, tools=[tool(bank.pay)])
    run = await rig.assign()
    if fault:
        await run.end("handed_back")
        assert [question.kind for question in run.questions] == ["in_doubt"] and bank.paid == [5]
    else:
        assert await run.value() == [5] and bank.paid == [5, 5]


@pytest.mark.parametrize(
    ("verdict", "outcome", "payments"), [("approved", "paid", 2), ("answered", "by hand", 1), ("rejected", None, 1)]
)
async def test_a_write_in_doubt_goes_to_a_person(rig, bank, verdict, outcome, payments):
    bank.faults = [ConnectionResetError()]
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    first = await rig.assign(input=PAY)
    await first.end("handed_back")
    [question] = first.questions
    assert question.kind == "in_doubt"
    rig.answer(question, verdict, "by hand")
    second = await first.again()
    if outcome:
        assert await second.value() == outcome
    else:
        assert (await second.failure()).code == "rejected"
    assert len(bank.paid) == payments and second.checkpoints[0].wrote


async def test_each_rerun_of_a_write_in_doubt_needs_its_own_answer(rig, bank):
    bank.faults = [ConnectionResetError(), ConnectionResetError()]
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    run = await rig.assign(input=PAY)
    for payments in (1, 2):
        await run.end("handed_back")
        run = await run.again()
        await run.end("handed_back")
        assert len(bank.paid) == payments
        rig.answer(run.questions[-1], "approved")
        run = await run.again()
    assert await run.value() == "paid" and len(bank.paid) == 3


@pytest.mark.parametrize(("verdict", "outcome"), [("approved", "paid"), ("answered", "fixed"), ("rejected", None)])
async def test_a_result_under_review_is_recorded_before_the_question(rig, bank, verdict, outcome):
    await rig.start(tool_runner(), tools=[tool(bank.pay, review=True)])
    first = await rig.assign(input=PAY)
    await first.end("handed_back")
    assert first.kinds == ["gate_request", "checkpoint", "gate_request", "handed_back"]
    [question] = first.questions
    assert (question.kind, question.result, first.checkpoints[0].wrote) == ("result", "paid", True)
    rig.answer(question, verdict, "fixed")
    second = await first.again()
    if outcome:
        assert await second.value() == outcome
    else:
        assert (await second.failure()).code == "rejected"
    assert second.questions == [question] and bank.paid == [5]


async def test_a_reworded_write_becomes_a_question_that_shows_both(rig, bank):
    amounts = [5, 6, 6]

    async def drifting(ctx):
        return await ctx.call("pay", amount=amounts.pop(0))

    await rig.start(drifting, tools=[tool(bank.pay)])
    first = await rig.assign()
    await first.value()
    second = await first.again()
    await second.end("handed_back")
    [question] = second.questions
    assert question.kind == "strayed" and 'pay({"amount":5})' in question.text and 'pay({"amount":6})' in question.text
    assert bank.paid == [5]
    rig.answer(question, "approved")
    await (await second.again()).value()
    assert bank.paid == [5, 6]


async def test_a_new_write_after_the_earlier_ones_is_no_stray(rig, bank):
    rounds = [[5], [5, 6]]

    async def growing(ctx):
        return await asyncio.gather(*(ctx.call("pay", amount=amount) for amount in reversed(rounds.pop(0))))

    await rig.start(growing, tools=[tool(bank.pay)])
    first = await rig.assign()
    await first.value()
    second = await first.again()
    await second.value()
    assert second.questions == [] and bank.paid == [5, 6]


async def test_the_ledgers_refusal_of_a_stale_attempt_is_not_recorded(rig, bank):
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    tables = task_tables("t", rig.bus.partitions)
    await rig.store.commit(Change(tables.shard).put(tables.fences, "t", msgspec.json.encode(Fence({"step": 1}))))
    allow = rig.rule
    rig.rule = lambda task_id, request: allow(task_id, request) if request.write else None
    run = await rig.assign(input=PAY, task_id="t")
    await until(lambda: len(run.gates) == 2)
    await run.stop()
    await run.let_go()
    assert run.checkpoints == [] and bank.paid == []


async def test_a_tools_own_error_is_recorded_whatever_its_code(rig, bank):
    bank.faults = [ToolError("The card was revoked.", code="revoked")]
    await rig.start(tool_runner(), tools=[tool(bank.pay)])
    run = await rig.assign(input=PAY)
    assert (await run.failure()).message == "The card was revoked."
    assert not run.checkpoints[0].wrote

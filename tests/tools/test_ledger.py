import asyncio
import threading
from decimal import Decimal

import pytest
from msgspec.structs import replace

from jitney_core.errors import ToolError
from jitney_core.services.tools import InDoubt, Permit, Returned
from jitney_core.tasks.reviews import Gap
from jitney_tools.contracts.tool import ToolContext
from jitney_tools.ledger.entries import DIRECT, DIRECT_STARTS
from jitney_tools.protection.instance_leases import LEASES
from tests.support.waiting import until
from tests.tools.rig import call, start


def till(*failures):
    """A write that raises each of these in turn and then works, and the list of its runs."""
    runs = []

    async def refund(order_id: str | None = "A-1", amount: Decimal = Decimal(5)):
        runs.append(order_id)
        number = len(runs)
        await asyncio.sleep(0)
        if number <= len(failures):
            raise failures[number - 1]
        return f"receipt {number}"

    return refund, runs


def approving(*doubts):
    return Permit(again=tuple(doubt.question.id for doubt in doubts))


async def test_repeats_on_any_instance_share_one_run(each_rig):
    refund, runs = till()
    services = [await each_rig.serve(refund) for _ in range(3)]
    replies = await asyncio.gather(*(call(service) for service in services * 3))
    assert replies == [Returned("receipt 1", "write")] * 9
    assert await call(services[0], attempt=2) == replies[0]
    assert len(runs) == 1
    assert (await call(services[0], task="t2")).value == "receipt 2"


async def test_a_revoked_attempt_starts_no_write(rig):
    refund, runs = till()
    service = await rig.serve(refund)
    await rig.revoke()
    assert ((await call(service)).code, runs) == ("revoked", [])
    assert (await call(service, attempt=2)).value == "receipt 1"


async def test_a_cancel_between_tries_stops_the_next(rig):
    runs = []

    async def refund():
        runs.append(1)
        await rig.revoke()
        raise ToolError("busy", kind="transient")

    assert ((await call(await rig.serve(refund))).code, runs) == ("revoked", [1])


async def test_a_write_that_did_nothing_may_run_later(rig):
    service = await rig.serve(till(ToolError("closed", code="closed"))[0], once="order_id")
    assert (await call(service)).code == "closed"
    assert (await call(service)).value == "receipt 2"


async def test_a_write_in_doubt_runs_again_only_once_for_each_time_a_person_says_so(rig):
    refund, runs = till(OSError("reset"), ToolError("closed"), OSError("reset"))
    service = await rig.serve(refund, once="order_id")
    first = await call(service)
    assert (first.question.kind, "reset" in first.question.text) == ("in_doubt", True)
    assert await call(service, attempt=2) == first

    failed = await call(service, permit=approving(first))
    assert (failed.code, failed.may_have_acted) == ("tool_error", True)
    assert await call(service) == first  # The failed rerun did not settle the first run.
    second = await call(service, permit=approving(first))
    assert second.question.id != first.question.id
    assert await call(service, permit=approving(first)) == second
    assert len(runs) == 3

    for _ in range(2):
        assert (await call(service, permit=approving(first, second))).value == "receipt 4"
    assert await rig.doubts() == [first.question, second.question]


async def test_the_supervisor_hears_of_a_write_that_was_cancelled_midway(rig):
    started = asyncio.Event()

    async def send(body: str):
        started.set()
        await asyncio.Future()

    service = await rig.serve(send)
    running = start(service, {"body": "x" * 300_000})
    await started.wait()
    running.cancel()
    [question] = await until(rig.doubts)
    assert len(question.arguments) < 3_000
    assert await call(service, {"body": "x" * 300_000}) == InDoubt(question)


async def test_a_sync_write_that_is_interrupted_but_returns_is_not_in_doubt(rig):
    contexts, release = [], threading.Event()

    def send(call: ToolContext):
        contexts.append(call)
        return release.wait(20)

    service = await rig.serve(send)
    running = start(service)
    await until(lambda: contexts)
    running.cancel()
    await until(lambda: contexts[0].cancelled)
    release.set()
    assert (await call(service, attempt=2)).value is True
    assert (len(contexts), await rig.doubts()) == (1, [])


async def test_a_write_that_times_out_is_in_doubt_until_it_returns(rig):
    release = threading.Event()
    service = await rig.serve(lambda: release.wait(20), name="send", timeout=0.05)
    assert "timed out after 0.05 s" in (await call(service)).question.text
    release.set()

    async def settled():
        return await call(service) == Returned(True, "write")

    await until(settled)


async def test_a_stopping_service_reports_the_write_that_it_cannot_wait_for(rig):
    started, release = threading.Event(), threading.Event()
    async with rig.service(lambda: (started.set(), release.wait(20)), name="send", lease_seconds=0.5) as service:
        running = start(service)
        await until(started.is_set)
        running.cancel()
    release.set()
    assert len(await until(rig.doubts)) == 1


async def test_once_allows_one_write_per_tenant_and_value_across_tasks(each_rig):
    refund, runs = till()
    services = [await each_rig.serve(refund, once="order_id") for _ in range(2)]
    spellings = [{}, {"amount": 5.0}, {"amount": "5.00", "order_id": "A-1"}] * 2
    replies = await asyncio.gather(*(call(services[n % 2], given, task=f"t{n}") for n, given in enumerate(spellings)))
    assert ({reply.value for reply in replies}, runs) == ({"receipt 1"}, ["A-1"])

    refused = await call(services[0], {"amount": 6}, task="other")
    assert (refused.code, '"A-1"' in refused.message) == ("once_conflict", True)
    assert (await call(services[0], task="theirs", tenant="globex")).value == "receipt 2"
    assert (await call(services[0], {"order_id": "A-2"}, id="c2")).value == "receipt 3"


async def test_once_holds_other_tasks_back_while_the_first_write_is_in_doubt(rig):
    service = await rig.serve(till(OSError())[0], once="order_id")
    doubts = {task: await call(service, task=task) for task in ("t1", "t2")}
    assert "may have run already, in task 't1'" in doubts["t2"].question.text
    assert (await call(service, task="")).code == "once_in_doubt"
    for task in ("t2", "t1"):  # Even if a person approves both.
        assert (await call(service, task=task, permit=approving(doubts[task]))).value == "receipt 2"


@pytest.mark.parametrize(
    ("first", "second", "payments"),
    [
        (1042, "1042", 1),
        ("1042", 1042.0, 1),
        ("-2.5", -2.5, 1),
        (1000, "1000", 1),
        ("01042", 1042, 2),
        ("1.10", "1.1", 2),
    ],
)
async def test_once_takes_a_number_and_its_plain_text_for_one_value(rig, first, second, payments):
    runs = []

    async def refund(order: int | float | str):
        runs.append(order)
        return len(runs)

    service = await rig.serve(refund, once="order")
    await call(service, {"order": first})
    assert (await call(service, {"order": second}, task="t2")).value == len(runs) == payments


async def test_a_gap_puts_a_write_in_doubt_afresh_so_that_no_earlier_approval_covers_it(rig):
    refund, runs = till(OSError())
    service = await rig.serve(refund, once="order_id")
    doubts = [await call(service)]
    for loss in ("first", "second"):
        permit = replace(approving(*doubts), gap=Gap(loss, "The store lost data."))
        doubts.append(await call(service, permit=permit))
        assert await call(service, permit=permit) == doubts[-1]
    assert (len({doubt.question.id for doubt in doubts}), len(runs)) == (3, 1)
    assert (await call(service, permit=replace(approving(*doubts), gap=permit.gap))).value == "receipt 2"
    assert (await call(service, permit=Permit(gap=Gap("third", "")))).value == "receipt 2"


async def test_once_does_not_tie_together_calls_that_have_no_value(rig):
    service = await rig.serve(till()[0], once="order_id")
    replies = [await call(service, {"order_id": None}, task=task) for task in ("t1", "t2")]
    assert [reply.value for reply in replies] == ["receipt 1", "receipt 2"]


async def test_a_clients_repeated_request_runs_once(rig):
    service = await rig.serve(till()[0])
    assert await call(service, task="") == await call(service, task="") == Returned("receipt 1", "write")


async def test_an_idle_service_keeps_no_lease_and_no_expired_client_call(rig):
    service = await rig.serve(till()[0], lease_seconds=0.1, retention_seconds=0.05)
    assert isinstance(await call(service, task=""), Returned)

    async def nothing_is_left():
        return await rig.store.rows([LEASES, DIRECT, DIRECT_STARTS]) == [{}, {}, {}]

    await until(nothing_is_left)

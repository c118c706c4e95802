import asyncio
import threading
from decimal import Decimal

import pytest

from jitney_core.errors import ServiceError, ToolError
from jitney_core.plans.manifest import Manifest, ToolSpec
from jitney_core.services.operations import UNAVAILABLE
from jitney_core.services.tools import NeedsPermit, Permit, Returned
from jitney_core.store import Change
from jitney_core.tasks.repository.tables import MANIFESTS
from jitney_tools.contracts.tool import ToolContext
from tests.support.waiting import until
from tests.tools.rig import FaultyStore, call, start


def refund(amount: Decimal = Decimal(500)):
    return amount


async def test_a_read_needs_neither_a_permit_nor_the_store(rig):
    def count(items: int):
        return items

    store = FaultyStore(rig.store)
    service = await rig.serve(count, effect="read", store=store)
    store.down = True
    reply = await call(service, {"items": "3"}, permit=None)
    assert reply == Returned(3, "read", details={"repairs": ['items: "3" read as 3']})


@pytest.mark.parametrize("arguments", ['{"city": "Par', [], {}, {"city": 5}, {"city": "Paris", "call": 1}])
async def test_malformed_arguments_never_reach_the_tool(rig, arguments):
    def weather(call: ToolContext, city: str):
        raise AssertionError

    reply = await call(await rig.serve(weather, effect="read"), arguments)
    assert (reply.code, reply.kind) == ("invalid_arguments", "fatal")


@pytest.mark.parametrize("effect", ["idempotent", "write"])
async def test_anything_but_a_read_waits_for_a_permit(rig, effect):
    service = await rig.serve(refund, effect=effect)
    assert await call(service, permit=None) == NeedsPermit(effect)
    assert await call(service) == Returned("500", effect)


@pytest.mark.parametrize("arguments", [{"amount": 101}, {"amount": "100.01"}, {}, {"amount": None}])
async def test_an_approval_rule_sees_what_the_tool_will_see(rig, arguments):
    service = await rig.serve(refund, effect="read", needs_approval="amount > 100")
    asked = await call(service, arguments, permit=None)
    assert (asked.approval.kind, asked.approval.call_id, asked.approval.tool) == ("approval", "c1", "refund")
    assert "because amount > 100" in asked.approval.text
    assert await call(service, arguments, permit=Permit()) == asked
    assert isinstance(await call(service, arguments, permit=Permit(approved=True)), Returned)
    assert (await call(service, {"amount": 100}, permit=None)).value == "100"


async def test_a_rule_that_cannot_be_decided_asks_a_person(rig):
    def pay(order: dict): ...

    reply = await call(await rig.serve(pay, needs_approval="order.total > 100"), {"order": {}})
    assert "could not be decided" in reply.approval.text


async def test_a_client_needs_no_permit_and_cannot_approve_its_own_call(rig):
    service = await rig.serve(refund, needs_approval="amount > 100")
    assert (await call(service, {"amount": 5}, task="", permit=None)).value == "5"
    assert (await call(service, task="", id="c2", permit=Permit(approved=True))).code == "needs_approval"


async def test_a_result_that_meets_the_review_rule_comes_with_its_question_every_time(rig):
    def classify(confidence: Decimal):
        return {"confidence": confidence}

    service = await rig.serve(classify, review="result.confidence < 0.85")
    unsure = await call(service, {"confidence": 0.5})
    assert (unsure.review.kind, unsure.review.result) == ("result", {"confidence": "0.5"})
    assert await call(service, {"confidence": 0.5}) == unsure
    assert (await call(service, {"confidence": 0.9}, id="c2")).review is None


async def test_the_contexts_id_differs_between_tasks_and_not_between_attempts(rig):
    def who(call: ToolContext):
        return [call.id, call.tenant, call.user, call.cancelled]

    service = await rig.serve(who, effect="read")
    first = (await call(service)).value
    assert first[1:] == ["acme", "ana", False]
    assert (await call(service, attempt=2)).value == first
    assert (await call(service, task="t2")).value[0] != first[0]


@pytest.mark.parametrize(
    ("effect", "error", "tries", "code"),
    [
        ("read", ToolError("busy", code="busy", kind="transient"), 3, "busy"),
        ("read", ToolError("gone", code="gone"), 1, "gone"),
        ("read", ToolError("stale", code="stale", kind="recoverable"), 1, "stale"),
        ("read", ConnectionResetError(), 3, "tool_exception"),
        ("read", SystemExit(1), 3, "tool_exception"),
        ("idempotent", ConnectionResetError(), 3, "tool_exception"),
        ("write", ToolError("busy", code="busy", kind="transient"), 3, "busy"),
    ],
)
async def test_only_transient_errors_are_tried_again(rig, effect, error, tries, code):
    runs = []

    async def flaky():
        runs.append(1)
        raise error

    reply = await call(await rig.serve(flaky, effect=effect))
    assert (reply.code, len(runs), reply.details.get("tries", 1)) == (code, tries, tries)


async def test_a_read_that_times_out_is_told_so_and_tried_again(rig):
    contexts = []

    async def slow_at_first(call: ToolContext):
        contexts.append(call)
        if len(contexts) == 1:
            await asyncio.Future()

    reply = await call(await rig.serve(slow_at_first, effect="read", timeout=0.05, retries=10))
    assert isinstance(reply, Returned)
    assert (contexts[0].cancelled, contexts[-1].cancelled) == (True, False)


async def test_a_cancel_reaches_a_read_and_lets_it_clean_up(rig):
    stages = []

    async def search():
        try:
            stages.append("started")
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            stages.append("cleaned")

    running = start(await rig.serve(search, effect="read"))
    await until(lambda: stages)
    running.cancel()
    await until(lambda: "cleaned" in stages)


async def test_blocked_sync_tools_hold_up_no_other(rig):
    together = threading.Barrier(40, timeout=20)
    service = await rig.serve(lambda: together.wait(), name="meet", effect="read")
    replies = await asyncio.gather(*(call(service) for _ in range(40)))
    assert sorted(reply.value for reply in replies) == list(range(40))


async def test_a_result_with_no_json_form_fails_a_read_but_not_a_write(rig):
    assert (await call(await rig.serve(lambda: object(), name="odd", effect="read"))).code == "bad_result"
    written = await call(await rig.serve(lambda: object(), name="odd"))
    assert "took effect" in written.review.text


async def test_an_unknown_tool_gets_the_nearest_names_unless_its_service_is_only_away(rig):
    service = await rig.serve(refund)
    for app, tool in [("depot", "ship"), ("desk", "retired")]:
        packed = Manifest(app, "0", "tools", tools=[ToolSpec(tool, "write")]).pack()
        await rig.store.commit(Change(MANIFESTS.shard).put(MANIFESTS, f"{app}/tools", packed))
    assert "Nearest: refund" in (await call(service, tool="refnud")).message
    assert (await call(service, tool="retired")).code == "unknown_tool"
    with pytest.raises(ServiceError, match="depot") as refusal:
        await call(service, tool="ship")
    assert refusal.value.code == UNAVAILABLE

"""Timeouts, retries and cancels."""

import asyncio
import itertools
import os
import random
from contextlib import suppress

import pytest
from mcp import MCPError

from jitney.client.direct import DirectTransport, open_back_ends
from jitney.web.mcp import calls, records, server
from jitney.web.mcp.records import CallRecord, CallRecords
from jitney_core.settings import load_settings
from jitney_core.tasks.status import Summary, TaskState
from tests.support.waiting import until
from tests.web.mcp.rig import MODES, abandon, call, model, only_task
from tests.web.rig import TOKENS, web_role


@pytest.mark.parametrize("mode", MODES)
async def test_a_timeout_stops_the_writes_and_its_retry_resumes_the_same_task(url, direct, desk, mode):
    async with model(url, mode=mode) as client:
        with pytest.raises(MCPError, match="timed out"):
            await client.call_tool("check_then_pay", {"amount": 7}, read_timeout_seconds=0.6)
        task = await only_task(direct, "paused")
        retry = await client.call_tool("check_then_pay", {"amount": 7}, read_timeout_seconds=5)
        assert (retry.structured_content["task_id"], retry.is_error) == (task.id, False)
        assert "jitney_follow" in retry.structured_content["note"]
        desk.release.set()
        done = await call(client, "jitney_follow", task_id=task.id, wait_seconds=30)
    assert (done["result"], desk.paid, desk.starts, len(await direct.tasks())) == ("paid 7", [("", 7)], 1, 1)


async def test_a_retry_at_another_process_joins_the_task(desk, backend, tmp_path):
    async with (
        desk.app.embedded(tmp_path, **backend) as direct,
        web_role(backend, tokens=TOKENS) as first,
        web_role(backend, tokens=TOKENS) as second,
        model(first) as one,
        model(second) as other,
    ):
        racing = [asyncio.create_task(call(it, "pay_then_check", amount=7)) for it in (one, other) * 3]
        await until(lambda: desk.starts)
        desk.release.set()
        results = await asyncio.gather(*racing)
        assert {(it["task_id"], it["result"]) for it in results} == {((await direct.tasks())[0].id, "sent")}
    assert desk.paid == [("", 7)]


@pytest.mark.parametrize("mode", MODES)
async def test_a_cancel_with_no_retry_cancels_the_task_before_it_writes(url, direct, desk, mode, monkeypatch):
    monkeypatch.setattr(calls, "GRACE_SECONDS", 0.5)
    async with model(url, mode=mode) as client:
        await abandon(client, "check_then_pay", {"amount": 7}, once=lambda: desk.starts)
        task = await until(direct.tasks)
        await until(lambda: _has_event(direct.task(task[0].id), "paused"))
        desk.release.set()
        task = await only_task(direct, "cancelled")
    assert desk.paid == []
    assert [it.data["by"] for it in await task.journal() if it.kind == "cancel_requested"] == ["sender"]


async def _has_event(task, kind):
    return any(event.kind == kind for event in await task.journal())


async def test_a_retry_after_the_cancel_does_not_repeat_a_write(url, direct, desk, monkeypatch):
    monkeypatch.setattr(calls, "GRACE_SECONDS", 0)
    async with model(url) as client:
        await abandon(client, "pay_then_check", {"amount": 7}, once=lambda: desk.starts)
        await only_task(direct, "cancelled")
        desk.release.set()
        handle = (await call(client, "pay_then_check", amount=7))["task_id"]
        assert (await call(client, "jitney_follow", task_id=handle, wait_seconds=30))["result"] == "sent"
    assert desk.paid == [("", 7)]


async def test_a_cancel_spares_a_task_that_another_call_awaits_or_whose_handle_was_given(url, direct, desk):
    async with model(url, mode="legacy") as one, model(url, mode="legacy") as other:  # Their request ids are alike.
        heard = []

        async def progress(*told):
            heard.append(told)

        staying = asyncio.create_task(one.call_tool("check_then_pay", {"amount": 7}, progress_callback=progress))
        await until(lambda: desk.starts)
        with pytest.raises(MCPError, match="timed out"):
            await other.call_tool("check_then_pay", {"amount": 7}, read_timeout_seconds=0.3)
        task = direct.task((await call(other, "check_then_pay", amount=7))["task_id"])
        with pytest.raises(MCPError, match="timed out"):
            await other.call_tool("jitney_follow", {"task_id": task.id, "wait_seconds": 9}, read_timeout_seconds=0.2)
        desk.release.set()
        assert (await staying).structured_content["result"] == "paid 7"
    assert not await _has_event(task, "paused")
    numbers, _, messages = zip(*heard, strict=True)
    assert list(numbers) == sorted(set(numbers))
    assert {"check: started", 'check: {"progress":0.4}', "check: Checking the receipt", "pay: done"} <= set(messages)


async def test_a_retry_does_not_lift_an_operators_pause(url, direct, desk):
    async with model(url) as client:

        async def is_held():
            return desk.starts and await direct.task((await direct.tasks())[0].id).pause("Looking into it.")

        await abandon(client, "check_then_pay", {"amount": 7}, once=is_held)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(server, "WAIT_SECONDS", 0.2)
            assert (await call(client, "check_then_pay", amount=7))["state"] == "paused"


async def test_a_read_runs_afresh_and_a_write_only_when_the_caller_names_the_earlier_task(url, desk):
    async with model(url) as client, model(url, "ana") as another:
        assert [(await call(client, "order_status", order_id="A"))["result"]["lookups"] for _ in range(2)] == [1, 2]
        first, repeat = [await call(client, "pay_back", amount=7) for _ in range(2)]
        assert (repeat["task_id"], repeat["result"], repeat["is_error"]) == (first["task_id"], "paid 7", True)
        assert (await call(client, "pay_back", amount=7, jitney_again_after="made-up"))["is_error"]
        assert desk.paid == [("", 7)]
        again, retried = [await call(client, "pay_back", amount=7, jitney_again_after=first["task_id"]) for _ in "12"]
        assert first["task_id"] != again["task_id"] == retried["task_id"]
        assert desk.paid == [("", 7)] * 2
        assert not (await call(another, "pay_back", amount=7))["is_error"]


async def test_a_retry_is_known_however_its_values_are_spelt(url, desk):
    same = [{"total": "39.90"}, {"total": 39.9, "parts": None}, {"total": "39.9", "parts": 2.0, "code": "1.0"}]
    same += [{"total": 39.9, "parts": "2"}]
    others = [{"total": 399}, {"total": 39.9, "code": "1"}, {"total": 39.9, "code": None}]
    async with model(url) as client:
        results = [await call(client, "pay_in_parts", **arguments) for arguments in same + others]
    assert [it["result"] for it in results] == ["paid 2"] * 7
    assert [it["is_error"] for it in results] == [False, True, True, True, False, False, False]
    assert len(desk.paid) == 4


async def test_calling_again_after_a_failure_goes_on_from_the_failed_step(url, desk):
    desk.release.set()
    desk.post_is_closed = True
    async with model(url, "acme") as client:
        for _ in range(2):
            failed = await call(client, "pay_then_check", amount=7)
            assert (failed["is_error"], failed["state"], failed["error"]["code"]) == (True, "failed", "closed")
        desk.post_is_closed = False
        assert (await call(client, "pay_then_check", amount=7))["result"] == "sent"
        assert (await call(client, "pay_then_check", amount=7))["is_error"]
    assert desk.paid == [("acme", 7)]


async def test_a_stopping_server_leaves_no_task_paused_and_lets_the_others_go_on(direct, desk, sqlite_backend):
    stopped = asyncio.Event()

    async def serve(address):
        async with web_role(sqlite_backend, tokens=TOKENS) as url:
            address.set_result(url)
            await stopped.wait()

    serving = asyncio.create_task(serve(address := asyncio.Future()))
    async with model(await address) as client:
        await abandon(client, "check_then_pay", {"amount": 1}, once=lambda: desk.starts)
        await only_task(direct, "paused")
        waiting = asyncio.create_task(call(client, "check_then_pay", amount=2))
        await until(lambda: desk.starts == 2)
        stopped.set()
        assert "goes on: use jitney_follow" in (await waiting)["text"]
    await serving
    await only_task(direct, "cancelled")
    desk.release.set()
    await only_task(direct, "succeeded")
    assert desk.paid == [("", 2)]


def test_no_history_starts_a_recent_write_afresh_unasked():
    states = [state for state in TaskState if state is not TaskState.ERASED]
    for state, told, withdrawn_at, age in itertools.product(
        states, ("nothing", "handle", "outcome"), (None, 1), (1, 9e4)
    ):
        record = CallRecord("t", 0, told=told, withdrawn_at=withdrawn_at)
        task = Summary("t", state, ended_at=1e6 - age if state.final else None)
        way = calls.way_for(record, task, wrote=True, asked_again=False, now=1e6)
        assert way != "start" or (state.final and told == "outcome" and age > calls.RECENT_SECONDS), (record, task)


async def test_a_record_outlasts_its_open_task_and_then_expires(direct, desk, sqlite_backend, monkeypatch):
    settings = load_settings(**sqlite_backend)
    task = await direct.submit(skills="hold")
    async with open_back_ends(settings) as (bus, store), DirectTransport(bus, store, settings) as transport:
        kept = CallRecords(transport.lookup)
        assert await kept.swap("open", None, CallRecord(task.id, 1.0))
        assert await kept.swap("never submitted", None, CallRecord("t", 1.0))
        monkeypatch.setattr(records, "_KEPT_SECONDS", 0)
        await kept.expire()
        assert await kept.get("open") and not await kept.get("never submitted")
        desk.release.set()
        await task.result()
        await kept.expire()
        assert not await kept.get("open")


@pytest.mark.parametrize("seed", range(12 if os.environ.get("JITNEY_TEST_FULL_SIZE") else 1))
async def test_timeouts_at_any_moment_pay_each_refund_once(url, direct, desk, sqlite_backend, seed, monkeypatch):
    monkeypatch.setattr(calls, "GRACE_SECONDS", 0.15)
    desk.release.set()

    async def insist(clients, amount):
        chance = random.Random(f"{seed} {amount}")
        for attempt in range(40):
            timeout = chance.uniform(0.001, 0.05) * 1.6**attempt
            with suppress(MCPError):
                result = await chance.choice(clients).call_tool("pay_then_check", {"amount": amount}, timeout)
                if result.structured_content.get("result") == "sent":
                    return
            await asyncio.sleep(chance.choice([0, 0, 0.1, 0.3]))
        pytest.fail(f"The refund of {amount} never ended.")

    async with web_role(sqlite_backend, tokens=TOKENS) as other, model(url) as new, model(other, mode="legacy") as old:
        await asyncio.gather(*(insist([new, old], amount) for amount in range(8)))
    assert sorted(amount for _, amount in desk.paid) == list(range(8))
    assert all(task.state.final for task in await direct.tasks())

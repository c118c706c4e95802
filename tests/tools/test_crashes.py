import asyncio
import json
import sys
from pathlib import Path

import pytest

from jitney_core.errors import Unreachable
from jitney_core.services.tools import InDoubt, Permit, Returned
from jitney_core.store import Change
from jitney_tools.protection.instance_leases import LEASES, LeaseWatch
from tests.support.waiting import until
from tests.tools.rig import FaultyStore, call, start

# A write with `once` commits its lease, the start in two places, and the result in two places.
EVERY_POINT = pytest.mark.parametrize(("commit", "applied"), [(n, applied) for n in range(1, 6) for applied in (0, 1)])

KILLED_MID_WRITE = """
import asyncio, json, os, signal, sys
from tests.tools.rig import Rig, call

def refund():
    os.kill(os.getpid(), signal.SIGKILL)

async def main():
    async with Rig(json.loads(sys.argv[1])) as rig:
        await call(await rig.serve(refund, lease_seconds=0.2))

asyncio.run(main())
"""


async def test_a_restarted_service_reports_the_write_that_was_killed_though_nobody_asks(each_rig):
    root = Path(__file__).parents[2]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", KILLED_MID_WRITE, json.dumps(each_rig.backend), cwd=root
    )
    assert await process.wait() == -9
    service = await each_rig.serve(lambda: "paid", name="refund", lease_seconds=0.2)
    [question] = await until(each_rig.doubts)
    assert await call(service, attempt=2) == InDoubt(question)
    assert (await call(service, attempt=2, permit=Permit(again=(question.id,)))).value == "paid"


@EVERY_POINT
async def test_an_instance_lost_at_any_point_never_lets_a_write_run_twice(rig, commit, applied):
    runs = []

    async def refund(order_id: str = "A-1"):
        runs.append(order_id)

    store = FaultyStore(rig.store, cut_at_commit=commit, after_applying=applied, for_good=True)
    async with rig.service(refund, once="order_id", store=store, lease_seconds=0.05) as lost:
        running = start(lost)
        await until(lambda: store.down)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)

    survivor = await rig.serve(refund, once="order_id", lease_seconds=0.05)
    repeat = await call(survivor, attempt=2)
    if isinstance(repeat, InDoubt):
        assert repeat.question in await until(rig.doubts)
    else:
        assert (repeat, runs) == (Returned(None, "write"), ["A-1"])
    await call(survivor, task="t2")
    assert len(runs) <= 1


@EVERY_POINT
async def test_a_commit_with_no_answer_leaves_nothing_in_doubt(rig, commit, applied):
    runs = []

    async def refund(order_id: str = "A-1"):
        runs.append(order_id)

    store = FaultyStore(rig.store, cut_at_commit=commit, after_applying=applied)
    service = await rig.serve(refund, once="order_id", store=store)
    try:
        await call(service)
    except Unreachable:
        assert not runs
    assert await call(service) == Returned(None, "write")
    assert await call(service, task="t2") == Returned(None, "write", details={"reused": "t1"})
    assert (len(runs), store.refused, await rig.doubts()) == (1, 1, [])


async def test_an_idempotent_call_that_never_finished_runs_again(rig):
    store = FaultyStore(rig.store)

    async def cut_off():
        store.down = True

    async with rig.service(cut_off, effect="idempotent", store=store, lease_seconds=0.05) as lost:
        running = start(lost)
        await until(lambda: store.down)
        running.cancel()
    survivor = await rig.serve(lambda: "again", name="cut_off", effect="idempotent", lease_seconds=0.05)
    assert ((await call(survivor)).value, await rig.doubts()) == ("again", [])


async def test_a_result_is_recorded_when_the_store_comes_back(rig):
    store = FaultyStore(rig.store)

    async def refund():
        store.down = True
        return "paid"

    running = start(await rig.serve(refund, store=store))
    await until(lambda: store.refused >= 2)
    store.down = False
    assert (await running).value == "paid"
    assert (await call(await rig.serve(lambda: "twice", name="refund"))).value == "paid"


async def test_a_call_that_outlasts_the_lease_is_waited_for(rig):
    started, release = asyncio.Event(), asyncio.Event()

    async def refund():
        started.set()
        return await release.wait()

    first = start(await rig.serve(refund, lease_seconds=1))
    await started.wait()
    repeat = start(await rig.serve(refund, lease_seconds=1))

    async def renewed_for_longer_than_a_lease():
        [leases] = await rig.store.rows([LEASES])
        return any(json.loads(row)["count"] > 6 for row in leases.values())

    await until(renewed_for_longer_than_a_lease)
    release.set()
    assert await first == await repeat == Returned(True, "write")


async def test_an_outage_does_not_count_against_a_lease(rig):
    await rig.store.commit(Change(LEASES.shard).put(LEASES, "other", b'{"count": 0, "lease_seconds": 2}'))
    store = FaultyStore(rig.store)
    watch = LeaseWatch(store, interval_seconds=1)
    assert [await watch.lapsed(), await watch.lapsed()] == [{}, {}]
    store.down = True
    with pytest.raises(Unreachable):
        await watch.lapsed()
    store.down = False
    assert [list(await watch.lapsed()) for _ in range(3)] == [[], [], ["other"]]

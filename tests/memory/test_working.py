import asyncio

import msgspec
import pytest

from jitney_core.errors import ServiceError
from jitney_core.process import clock
from jitney_core.store import Change
from jitney_core.tasks.repository.fences import Fence
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.status import Summary, TaskState
from jitney_memory.working import LINGER_SECONDS, Working
from tests.memory.rig import PARTITIONS, running

TABLES = task_tables("t1", PARTITIONS)


async def put(store, table, value):
    await store.commit(Change(TABLES.shard).put(table, "t1", msgspec.json.encode(value)))


async def test_steps_share_keys_that_no_other_task_or_tenant_sees(rig):
    await rig.agent(step="a").working.set("order", {"id": "A-1"})
    sibling = rig.agent(step="b").working
    assert await sibling.setdefault("order", "late") == {"id": "A-1"}
    assert await sibling.items() == [("order", {"id": "A-1"})]
    assert await rig.agent("t2").working.get("order", "absent") == "absent"
    assert await rig.agent(tenant="other").working.items() == []
    assert [await sibling.delete("order"), await sibling.delete("order")] == [True, False]


async def test_updates_through_two_replicas_are_atomic(rig, place):
    async with running(place) as other:
        pads = [replica.agent().working for replica in (rig, other)] * 10
        sums = await asyncio.gather(*(pad.add("count") for pad in pads))
        await asyncio.gather(*(pad.append("seen", number) for number, pad in enumerate(pads)))
    assert sorted(sums) == list(range(1, 21))
    assert sorted(await pads[0].get("seen")) == list(range(20))


async def test_a_repeated_update_happens_once(rig):
    pad = rig.agent(call_id="same").working
    assert [await pad.add("count", 5), await pad.add("count", 5), await pad.get("count")] == [5, 5, 5]


async def test_an_update_of_the_wrong_type_is_refused_and_changes_nothing(rig):
    pad = rig.agent().working
    await pad.set("name", "Ana")
    for update in (pad.add, pad.append):
        with pytest.raises(ServiceError, match="holds 'Ana' under 'name'"):
            await update("name", 1)
    assert await pad.get("name") == "Ana"


async def test_a_superseded_attempt_cannot_write(rig):
    await put(rig.store, TABLES.fences, Fence({"s": 1}))
    late = rig.agent(attempt=1)
    for write in (late.working.set("k", 1), late.remember("stale news"), late.forget(scope="")):
        with pytest.raises(ServiceError, match="superseded"):
            await write
    assert await rig.agent(attempt=2).working.add("k") == 1


async def test_working_memory_lasts_as_long_as_its_task_and_an_hour_more(rig, monkeypatch):
    pad, month_later = rig.agent().working, clock.now() + 30 * 86_400

    async def held_at(moment):
        monkeypatch.setattr(clock, "now", lambda: moment)
        await Working(rig.store, PARTITIONS).expire()
        return await pad.get("k")

    await put(rig.store, TABLES.summaries, Summary("t1", TaskState.REVIEW))
    await pad.set("k", "v")
    assert await held_at(month_later) == "v"
    await put(rig.store, TABLES.summaries, Summary("t1", TaskState.SUCCEEDED, ended_at=month_later + 3_000))
    assert await held_at(month_later + 3_000 + LINGER_SECONDS - 1) == "v"
    assert await held_at(month_later + 3_000 + LINGER_SECONDS + 600) is None

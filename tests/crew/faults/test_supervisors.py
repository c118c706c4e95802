"""Supervisors that join, leave and freeze."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage, ControlSignal
from tests.crew.faults.rig import (
    check_each_was_posted_once,
    eventually,
    owners,
    post,
    yard_in,
)


async def shared_among(yard, count):
    async def is_shared():
        return len(await owners(yard)) == count

    await eventually(is_shared)


@pytest.mark.slow
async def test_supervisors_join_freeze_and_leave_under_load_and_no_step_runs_twice(backend, tmp_path):
    async with yard_in(tmp_path, backend) as yard:
        crew, ids = yard.crew, []
        # The worker's long lease keeps this test to the supervisors, however busy the machine is.
        first, _ = await asyncio.gather(crew.serve("supervisor"), crew.serve("worker", "tools", lease_seconds=10))

        async def keep_submitting():
            while True:
                ids.append(f"parcel-{len(ids)}")
                await asyncio.shield(post(yard, ids[-1]))
                await asyncio.sleep(0.05)

        load = asyncio.create_task(keep_submitting())
        await crew.serve("supervisor")
        await shared_among(yard, 2)

        if backend["bus"].startswith("kafka"):  # On SQLite it could be frozen with the file's lock in its hand.
            first.freeze()
            await shared_among(yard, 1)
            first.thaw()
            await eventually(lambda: "another supervisor has taken over" in first.output())
            await shared_among(yard, 2)

        assert await first.terminate() == 0
        await shared_among(yard, 1)
        load.cancel()

        await check_each_was_posted_once(yard, ids)
        assert [id for id in ids if len(yard.notes(id)) > 1] == []


async def test_a_transactional_cancel_that_waited_on_the_bus_is_read_before_its_task_starts(yard):
    """A transaction leaves offsets that hold no record, and a new supervisor must not wait for those."""
    namespace, brokers = yard.crew.settings["namespace"], yard.crew.settings["bus"].removeprefix("kafka://")
    request = AgentMessage(task_id="doomed", task_request=Request(skills="post").to_wire())
    cancel = AgentMessage(task_id="doomed", control=ControlSignal(type=ControlSignal.CANCEL))
    worker = yard.crew.launch("worker", "tools")
    producer = AIOKafkaProducer(bootstrap_servers=brokers, transactional_id=namespace)
    async with producer, producer.transaction():
        for partition in range(yard.bus.partitions):
            await producer.send(f"{namespace}.tasks", request.SerializeToString(), partition=partition)
            await producer.send(f"{namespace}.control", cancel.SerializeToString(), partition=partition)
    await post(yard, "spared")
    await worker.ready()

    supervisor = await yard.crew.serve("supervisor")
    await check_each_was_posted_once(yard, ["spared"])
    assert (await yard.outcome("doomed")).state == "cancelled"
    assert not yard.notes("doomed")
    assert "going on without reading" not in supervisor.output()

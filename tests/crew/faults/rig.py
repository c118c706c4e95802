"""A crew that serves the yard, with short leases."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient

from jitney_core.bus import SUPERVISED, Topic
from jitney_core.bus.layout import lanes_of
from jitney_core.tasks.repository.ownership import OWNER, decode_ownership
from jitney_core.tasks.repository.tables import partition_tables
from tests.crew.rig import scene_of
from tests.support.crew import Crew, messages_on
from tests.support.waiting import until

YARD = Path(__file__).with_name("yard.py")
LEASE_SECONDS = 1.5
TIMEOUT_SECONDS = 90
FULL_SIZE = bool(os.environ.get("JITNEY_TEST_FULL_SIZE"))
"""`make faults` sets it, for the sizes and durations that take too long in every run of the tests."""


@asynccontextmanager
async def yard_in(folder, settings):
    with Crew(folder, {"lease_seconds": LEASE_SECONDS, **settings}, app=YARD) as crew:
        async with scene_of(crew) as scene:
            yield scene
        print(crew.logs())


async def eventually(condition):
    __tracebackhide__ = True
    return await until(condition, TIMEOUT_SECONDS)


async def outlast_the_lease(leases=2):
    """The length of a fault, not a wait for its effect."""
    await asyncio.sleep(leases * LEASE_SECONDS)


async def post(yard, task_id, **gates):
    return await yard.client.submit(skills="post", parameters=gates, task_id=task_id)


async def started(yard, *task_ids):
    await eventually(lambda: all(yard.notes(id) for id in task_ids))


async def check_each_was_posted_once(yard, task_ids):
    """One outcome, one ending in a whole journal, and one write."""

    async def all_results():
        results = [it for it in await messages_on(yard.bus, Topic.RESULTS) if it.task_id in task_ids]
        return {it.task_id for it in results} == set(task_ids) and results

    first = {}
    for message in await eventually(all_results):
        assert message.task_result.success, message
        assert first.setdefault(message.task_id, message) == message
    for id in task_ids:
        assert len(await yard.journal(id, "ended")) == 1
        assert yard.notes("stamps").count(id) == 1
    return {id: json.loads(message.task_result.result_data) for id, message in first.items()}


async def owners(yard):
    """The supervisors that own a partition, according to the store."""
    rows = await yard.store.get([(partition_tables(it).ownership, OWNER) for it in range(yard.bus.partitions)])
    return {decode_ownership(row).owner for row in rows if row}


@asynccontextmanager
async def administering(yard):
    admin = AIOKafkaAdminClient(bootstrap_servers=yard.crew.settings["bus"].removeprefix("kafka://"))
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def lag_is_gone(yard):
    """As Kafka's own tools see it."""
    namespace = yard.crew.settings["namespace"]

    async def is_gone():
        marks = await admin.list_consumer_group_offsets(f"{namespace}.supervisors")
        extents = await yard.bus.extents(lanes_of(yard.bus.partitions, SUPERVISED))
        ends = {(f"{namespace}.{lane.topic}", lane.partition): kept.stop for lane, kept in extents.items()}
        return {tuple(lane): mark.offset for lane, mark in marks.items()} == ends

    async with administering(yard) as admin:
        await eventually(is_gone)

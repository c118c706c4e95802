"""A supervisor's batch is bounded in bytes, counting what its parcels will hold when they are opened."""

import asyncio

from jitney_core import limits
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.process.background import Background
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage, Parcel
from jitney_supervisor.shell.feed import Prefetcher
from tests.support.waiting import until


async def test_large_parcels_are_taken_a_few_at_a_time_and_in_order(sqlite_backend):
    bus, lane = await open_bus(Settings(**sqlite_backend)), Lane(Topic.REPORTS, 0)
    feed = Prefetcher(await bus.reader(), 2_000, asyncio.Event(), Background())
    chunks = limits.VALUE_BYTES // 2 // (180 * 1024) + 1
    half = AgentMessage(parcel=Parcel(blob=f"id-{chunks}")).SerializeToString()
    try:
        await bus.publish([Outgoing(lane, None, value) for value in [half] * 5 + [b"small"] * 100])
        await feed.follow({lane: 0})
        batches = [await until(feed.take) for _ in range(3)]
    finally:
        await feed.close()
        await bus.close()
    assert [len(batch) for batch in batches] == [2, 2, 101]
    assert [record.offset for batch in batches for record in batch] == list(range(105))

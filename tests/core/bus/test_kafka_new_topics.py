from aiokafka.errors import NotLeaderForPartitionError

from jitney_core.bus import open_bus
from jitney_core.bus.kafka.cluster import Cluster, check
from jitney_core.bus.layout import lanes_of
from jitney_core.settings import Settings


async def test_a_new_namespace_opens_only_once_its_partitions_answer(kafka_backend, monkeypatch):
    refusals, positions_at = [NotLeaderForPartitionError.errno] * 3, Cluster.positions_at

    async def slow_to_make_logs(cluster, times):
        check(refusals.pop() if refusals else 0)
        return await positions_at(cluster, times)

    monkeypatch.setattr(Cluster, "positions_at", slow_to_make_logs)
    bus = await open_bus(Settings(**kafka_backend))
    try:
        assert not refusals
        assert not any((await bus.extents(lanes_of(bus.partitions))).values())
    finally:
        await bus.close()

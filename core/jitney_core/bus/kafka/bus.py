"""Opening the connection to a cluster, and the parts that share it."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Self
from weakref import WeakSet

from jitney_core.bus.contract import Lane, Membership, Outgoing, Reader
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.membership import KafkaMembership
from jitney_core.bus.kafka.pace import Pace
from jitney_core.bus.kafka.publisher import Publisher
from jitney_core.bus.kafka.reader import KafkaReader
from jitney_core.bus.kafka.topics import check_counts, ensure_topics
from jitney_core.bus.layout import check_lanes, check_records
from jitney_core.settings import Settings


class KafkaBus:
    def __init__(self, settings: Settings, cluster: Cluster, partitions: int) -> None:
        self.partitions = partitions
        self._settings = settings
        self._cluster = cluster
        self._publisher = Publisher(cluster)
        self._readers: WeakSet[KafkaReader] = WeakSet()
        self._memberships: WeakSet[KafkaMembership] = WeakSet()

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        cluster = Cluster(settings.bus, settings.namespace, settings.kafka)
        try:
            return cls(settings, cluster, await ensure_topics(cluster, settings))
        except BaseException:
            await cluster.close()
            raise

    async def publish(self, records: Sequence[Outgoing]) -> None:
        if records:
            check_records(records, self.partitions)
            await self._publisher.publish(records)

    async def extents(self, lanes: Collection[Lane]) -> dict[Lane, range]:
        check_lanes(lanes, self.partitions)
        return await self._cluster.retry_briefly(lambda: self._cluster.extents(lanes))

    async def check_layout(self) -> None:
        await check_counts(self._cluster, self.partitions)
        for reader in self._readers:
            reader.raise_if_stopped()

    async def reader(self) -> Reader:
        reader = KafkaReader(self._cluster, self.partitions, Pace(self._settings.lease_seconds))
        self._readers.add(reader)
        return reader

    async def join(self, member_id: str) -> Membership:
        await self._cluster.retry_briefly(self._cluster.refresh)
        group = f"{self._settings.namespace}.supervisors"
        membership = KafkaMembership(self._cluster, group, member_id, self.partitions, self._settings.lease_seconds)
        self._memberships.add(membership)
        return membership

    async def close(self) -> None:
        try:
            await asyncio.gather(
                self._publisher.close(),
                *(reader.close() for reader in self._readers),
                *(membership.leave() for membership in self._memberships),
            )
        finally:
            await self._cluster.close()

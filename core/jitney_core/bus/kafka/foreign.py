"""A topic of some other system, which Jitney reads and never creates."""

from collections.abc import Iterable

from aiokafka.errors import UnknownTopicOrPartitionError

from jitney_core.bus.contract import Lane, Membership, Reader, Topic
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.membership import KafkaMembership
from jitney_core.bus.kafka.reader import KafkaReader
from jitney_core.bus.kafka.request_errors import name_of
from jitney_core.errors import SettingsError
from jitney_core.settings import Settings


class ForeignTopic:
    """The topic takes the place of `tasks` in a `Cluster` of its own, so its lanes are named `Topic.TASKS`."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._name = name
        self._lease_seconds = settings.lease_seconds
        self._cluster = Cluster(settings.bus, settings.namespace, settings.kafka, {Topic.TASKS: name})

    @staticmethod
    def lanes(partitions: Iterable[int]) -> list[Lane]:
        return [Lane(Topic.TASKS, partition) for partition in partitions]

    async def extents(self) -> list[range]:
        """By partition. There are none if the topic does not exist."""
        code, count = (await self._cluster.retry_briefly(self._cluster.refresh))[Topic.TASKS]
        if not count and code != UnknownTopicOrPartitionError.errno:
            raise SettingsError(f"Kafka at {self._cluster.where} withholds the topic {self._name}: {name_of(code)}.")
        lanes = self.lanes(range(count))
        extents = await self._cluster.retry_briefly(lambda: self._cluster.extents(lanes))
        return [extents[lane] for lane in lanes]

    def reader(self, partitions: int) -> Reader:
        return KafkaReader(self._cluster, partitions)

    def join(self, group: str, member_id: str, partitions: int) -> Membership:
        return KafkaMembership(self._cluster, group, member_id, partitions, self._lease_seconds)

    async def close(self) -> None:
        await self._cluster.close()

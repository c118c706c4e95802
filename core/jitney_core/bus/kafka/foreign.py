"""A topic of some other system, which Jitney reads and never creates."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aiokafka.errors import UnknownTopicOrPartitionError
from aiokafka.protocol.offset import OffsetResetStrategy

from jitney_core.bus.contract import Lane, Membership, Topic
from jitney_core.bus.kafka.cluster import Cluster, Position
from jitney_core.bus.kafka.membership import KafkaMembership
from jitney_core.bus.kafka.reader import KafkaReader
from jitney_core.bus.kafka.request_errors import name_of
from jitney_core.errors import SettingsError
from jitney_core.settings import Settings


class Shape(NamedTuple):
    id: bytes
    """Empty if the topic does not exist, or the cluster gives topics no ids."""
    partitions: int


class ForeignReader(KafkaReader):
    """Reads on after a lane is cut short. It stops at a topic that was made again, which may hold copied history."""

    def resume(self, topic_id: bytes, positions: Mapping[Lane, Position]) -> None:
        """As `follow`, for positions that may have been reached long ago, under other leaders."""
        self.follow({})
        self.follow({lane: position.offset for lane, position in positions.items()})
        for lane, cursor in self._cursors.items():
            cursor.topic_id, cursor.epoch = topic_id or None, positions[lane].epoch

    def reached(self, lane: Lane) -> Position:
        return Position(self.position(lane), self._cursors[lane].epoch)

    def _stops(self, lane: Lane, offset: int, *, recreated: bool) -> bool:
        return recreated


class ForeignTopic:
    """The topic takes the place of `tasks` in a `Cluster` of its own, so its lanes are named `Topic.TASKS`."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._name = name
        self._lease_seconds = settings.lease_seconds
        self._cluster = Cluster(settings.bus, settings.namespace, settings.kafka, {Topic.TASKS: name})

    @staticmethod
    def lanes(partitions: Iterable[int]) -> list[Lane]:
        return [Lane(Topic.TASKS, partition) for partition in partitions]

    async def shape(self) -> Shape:
        code, count = (await self._cluster.retry_briefly(self._cluster.refresh))[Topic.TASKS]
        if not count and code != UnknownTopicOrPartitionError.errno:
            raise SettingsError(f"Kafka at {self._cluster.where} withholds the topic {self._name}: {name_of(code)}.")
        return Shape(self._cluster.metadata.ids.get(Topic.TASKS, b"") if count else b"", count)

    async def starts(self, lanes: Iterable[Lane]) -> dict[Lane, Position]:
        return await self._positions_at(dict.fromkeys(lanes, OffsetResetStrategy.EARLIEST))

    async def ends(self, lanes: Iterable[Lane]) -> dict[Lane, Position]:
        return await self._positions_at(dict.fromkeys(lanes, OffsetResetStrategy.LATEST))

    async def first_after(self, times: Mapping[Lane, float]) -> dict[Lane, Position]:
        """In each lane, the first record with a later time than this, or else the end."""
        ends = await self.ends(times)  # First, so that a record which is written meanwhile is not passed over.
        return ends | await self._positions_at({lane: round(at * 1000) + 1 for lane, at in times.items()})

    def reader(self, partitions: int) -> ForeignReader:
        return ForeignReader(self._cluster, partitions)

    def join(self, group: str, member_id: str, partitions: int) -> Membership:
        return KafkaMembership(self._cluster, group, member_id, partitions, self._lease_seconds)

    async def close(self) -> None:
        await self._cluster.close()

    async def _positions_at(self, times: Mapping[Lane, int]) -> dict[Lane, Position]:
        return await self._cluster.retry_briefly(lambda: self._cluster.positions_at(times))

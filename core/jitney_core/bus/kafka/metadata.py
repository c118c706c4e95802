"""What the brokers say of topics and their leaders, and which of their answers to believe.

A broker that has lost its controller goes on answering with what it last knew. Every change of leader raises the
partition's epoch (KIP-320), and a topic that is made again gets a new id (KIP-516), which shows up such an answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, NamedTuple, Self

from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema

from jitney_core.bus.contract import Lane, Topic
from jitney_core.bus.kafka.channel import BrokerAddress, Versions, supports

NO_EPOCH = -1
"""Kafka's value for an epoch that is not known. A request that carries it is never fenced."""

_NO_ID = bytes(16)


class TopicState(NamedTuple):
    error_code: int
    partitions: int


@dataclass
class Metadata:
    """One broker's answer, or all that has been believed so far. Before Kafka 2.8 there are no ids or epochs."""

    brokers: dict[int, BrokerAddress] = field(default_factory=dict)
    topics: dict[Topic, TopicState] = field(default_factory=dict)
    ids: dict[Topic, bytes] = field(default_factory=dict)
    leaders: dict[Lane, BrokerAddress] = field(default_factory=dict)
    epochs: dict[Lane, int] = field(default_factory=dict)
    former_ids: set[bytes] = field(default_factory=set)

    @classmethod
    def parse(cls, response: Any, topics: Mapping[str, Topic]) -> Self:
        answer = cls({node: BrokerAddress(host, port) for node, host, port, _ in response.brokers})
        is_modern = isinstance(response, _Response)
        for code, name, *rest in response.topics:
            topic, topic_id, partitions = topics[name], rest[0] if is_modern else _NO_ID, rest[2 if is_modern else 1]
            answer.topics[topic] = TopicState(code, len(partitions))
            if topic_id != _NO_ID:
                answer.ids[topic] = topic_id
            for _, partition, leader, epoch, *_ in partitions:
                if is_modern:
                    answer.epochs[Lane(topic, partition)] = epoch
                if leader in answer.brokers:
                    answer.leaders[Lane(topic, partition)] = answer.brokers[leader]
        return answer

    def is_newer_than(self, answer: "Metadata") -> bool:
        """Brokers replay one log of changes, so an answer that is behind in one place is behind as a whole."""
        return not self.former_ids.isdisjoint(answer.ids.values()) or any(
            answer.epochs.get(lane, NO_EPOCH) < epoch
            for lane, epoch in self.epochs.items()
            if lane.topic in answer.ids and answer.ids[lane.topic] == self.ids.get(lane.topic)
        )

    def updated_by(self, answer: "Metadata") -> "Metadata":
        """A topic that the answer lacks keeps its id and epochs: the broker may not have heard of it yet."""
        ids = self.ids | answer.ids
        epochs = {lane: epoch for lane, epoch in self.epochs.items() if lane.topic not in answer.ids} | answer.epochs
        former_ids = self.former_ids | (set(self.ids.values()) - set(ids.values()))
        return Metadata(answer.brokers, answer.topics, ids, answer.leaders, epochs, former_ids)


class DescribeTopics:
    """The metadata request. aiokafka's stops at version 5, and ids come with version 10."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def prepare(self, versions: Versions) -> Any:
        if supports(versions, _Request):
            return _Request([(_NO_ID, name) for name in self._names], False, False, False)
        return MetadataRequest(self._names, allow_auto_topic_creation=False).prepare(versions)


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(stream: BytesIO) -> bytes:
        return stream.read(len(_NO_ID))


_TEXT = CompactString("utf-8")
_BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), tagged_fields=())
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("in_sync_replicas", CompactArray(Int32)),
    ("offline_replicas", CompactArray(Int32)),
    tagged_fields=(),
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("name", _TEXT),
    ("id", _Uuid),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("authorized_operations", Int32),
    tagged_fields=(),
)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("authorized_operations", Int32),
        tagged_fields=(),
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), tagged_fields=())),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        tagged_fields=(),
    )

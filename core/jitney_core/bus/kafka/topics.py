"""Creating a namespace's topics, or checking those that are there."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

import structlog
from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from jitney_core.bus.contract import SINGLE, Topic
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.request_errors import name_of
from jitney_core.bus.layout import check_partitions, lanes_of, retention_of, width
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings

DEFAULT_PARTITIONS = 12

_USUAL_REPLICAS = 3
_BROKER_RESOURCE = 4
_APPEAR_SECONDS = 30
_CREATE_MILLISECONDS = 4_000
_SHORTEST_SEGMENT_SECONDS = 60
_LONGEST_SEGMENT_SECONDS = 86_400
_MAY_YET_APPEAR = {
    errors.NoError.errno,
    errors.TopicAlreadyExistsError.errno,
    errors.RequestTimedOutError.errno,
    errors.NotControllerError.errno,
}
_REFUSED_CONFIG = {errors.InvalidConfigurationError.errno, errors.PolicyViolationError.errno}
_DISPENSABLE = ("segment.ms", "message.timestamp.type", "cleanup.policy", "retention.ms", "min.insync.replicas")
"""The settings of a topic, in the order in which they are given up."""


async def ensure_topics(cluster: Cluster, settings: Settings) -> int:
    """Returns the namespace's number of partitions."""
    deadline, are_new = time.monotonic() + _APPEAR_SECONDS, False
    while True:
        described = await cluster.retry_briefly(cluster.refresh)
        counts = {topic: count for topic, (_, count) in described.items() if count}
        found = _agreed_count(cluster, counts)
        if found:
            check_partitions(settings, found)
        missing = [topic for topic in Topic if topic not in counts]
        if found and not missing:
            if are_new:  # A busy broker is named as a new partition's leader many seconds before it has made the log.
                await cluster.retry_briefly(partial(cluster.extents, lanes_of(found)), _APPEAR_SECONDS)
            return found
        are_new = True
        if time.monotonic() > deadline:
            reasons = ", ".join(f"{cluster.names[topic]} ({name_of(described[topic][0])})" for topic in missing)
            raise Unreachable(f"Kafka at {cluster.where} has not made these topics: {reasons}. Check its controller.")
        partitions = found or settings.partitions or DEFAULT_PARTITIONS
        # One topic goes first and fixes the count, so processes that start at once cannot mix their settings.
        wanted = missing if found else [Topic.TASKS]
        if refusal := await _create(cluster, wanted, partitions, settings):
            needed = ", ".join(f"{cluster.names[topic]} ({width(topic, partitions)})" for topic in missing)
            raise SettingsError(
                f"Kafka at {cluster.where} lacks topics that Jitney needs, and would not create them: {refusal} "
                f"Have these made, with the partitions shown, and allow access to them: {needed}."
            )
        await asyncio.sleep(0.02)  # Brokers hear of new topics a moment after the controller.


async def check_counts(cluster: Cluster, partitions: int) -> None:
    for topic, (_, count) in (await cluster.retry_briefly(cluster.refresh)).items():
        if topic not in SINGLE and count not in (0, partitions):
            raise SettingsError(
                f"Topic {cluster.names[topic]} now has {count} partitions, and its namespace was made with "
                f"{partitions}. The count decides where each task lives: make the topic again with {partitions}, or "
                "use a new namespace."
            )


def _agreed_count(cluster: Cluster, counts: Mapping[Topic, int]) -> int | None:
    shared = {topic: count for topic, count in counts.items() if topic not in SINGLE}
    if len(set(shared.values())) > 1:
        listed = ", ".join(f"{cluster.names[topic]} has {count}" for topic, count in sorted(shared.items()))
        raise SettingsError(
            f"These topics must have the same number of partitions, but {listed}. The count decides where each task "
            "lives: make the odd topics again with the count that the namespace began with, or use a new namespace."
        )
    return next(iter(shared.values()), None)


async def _create(cluster: Cluster, topics: Sequence[Topic], partitions: int, settings: Settings) -> str | None:
    """Returns the reason if the cluster refuses."""
    copies = settings.kafka.replicas or _USUAL_REPLICAS
    while refusal := await _create_with(cluster, topics, partitions, copies, settings.retention_seconds):
        code, reason = refusal
        if code != errors.InvalidReplicationFactorError.errno:
            return reason
        if settings.kafka.replicas or copies <= await _fewest_replicas(cluster):
            return f"{reason} Start the other brokers, or set kafka.replicas."
        copies -= 1
    return None


async def _fewest_replicas(cluster: Cluster) -> int:
    """As many as the cluster is configured to keep of its own offsets, which says what size it is meant to have.

    The number of brokers does not: some may be down, and the topics would then have too few copies for good.
    """

    async def describe() -> int:
        node, address = next(iter(cluster.metadata.brokers.items()))
        request = DescribeConfigsRequest([(_BROKER_RESOURCE, str(node), ["offsets.topic.replication.factor"])])
        [(code, *_, entries)] = (await cluster.ask(address, request)).resources
        return int(entries[0][1]) if entries and not code else _USUAL_REPLICAS

    return await cluster.retry_briefly(describe)


async def _create_with(
    cluster: Cluster, topics: Sequence[Topic], partitions: int, copies: int, retention_seconds: float
) -> tuple[int, str] | None:
    """Leave out as few settings as the cluster demands. Its refusal need not name them, so they are found by trial."""
    left = {cluster.names[topic]: topic for topic in topics}
    for omitted in _omissions():
        entries: list[tuple[object, ...]] = [
            (name, width(topic, partitions), copies, [], _config(topic, copies, retention_seconds, omitted))
            for name, topic in left.items()
        ]
        request = CreateTopicsRequest(entries, _CREATE_MILLISECONDS, validate_only=False)
        response = await cluster.retry_briefly(partial(cluster.ask_any, request))
        refusal, made = None, []
        for name, code, message in response.topic_errors:
            if code in _MAY_YET_APPEAR:
                del left[name]
                made += [] if code else [name]
            elif not refusal or code not in _REFUSED_CONFIG:
                refusal = code, f"{(message or name_of(code)).rstrip('.')}."
        if omitted and made:
            structlog.get_logger().warning(
                "Kafka refuses these topic settings, so its own apply.", settings=list(omitted), topics=made
            )
        if not refusal or refusal[0] not in _REFUSED_CONFIG:
            break
    return refusal


def _omissions() -> Iterator[tuple[str, ...]]:
    for count in range(len(_DISPENSABLE) + 1):
        yield from combinations(_DISPENSABLE, count)


def _config(topic: Topic, copies: int, retention_seconds: float, omitted: Sequence[str]) -> list[tuple[str, str]]:
    seconds = retention_of(topic, retention_seconds)
    segment_seconds = min(max(seconds, _SHORTEST_SEGMENT_SECONDS), _LONGEST_SEGMENT_SECONDS)
    config = {
        "cleanup.policy": "delete",
        "retention.ms": int(min(seconds * 1000, 2**62)),
        "segment.ms": int(segment_seconds * 1000),  # Only whole segments expire.
        "min.insync.replicas": max(1, copies - 1),
        "message.timestamp.type": "LogAppendTime",  # Or a producer with a slow clock has its tasks expire unread.
    }
    return [(key, str(value)) for key, value in config.items() if key not in omitted]

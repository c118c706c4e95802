"""Creating a namespace's topics, or checking those that are there."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest

from jitney_core.bus.contract import SINGLE, Topic
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.request_errors import name_of
from jitney_core.bus.layout import check_partitions, retention_of, width
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings

DEFAULT_PARTITIONS = 12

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


async def ensure_topics(cluster: Cluster, settings: Settings) -> int:
    """Returns the namespace's number of partitions."""
    deadline = time.monotonic() + _APPEAR_SECONDS
    while True:
        described = await cluster.retry_briefly(cluster.refresh)
        counts = {topic: count for topic, (_, count) in described.items() if count}
        found = _agreed_count(cluster, counts)
        if found:
            check_partitions(settings, found)
        missing = [topic for topic in Topic if topic not in counts]
        if found and not missing:
            return found
        if time.monotonic() > deadline:
            reasons = ", ".join(f"{cluster.names[topic]} ({name_of(described[topic][0])})" for topic in missing)
            raise Unreachable(f"Kafka at {cluster.where} has not made these topics: {reasons}. Check its controller.")
        partitions = found or settings.partitions or DEFAULT_PARTITIONS
        # One topic goes first and fixes the count, so processes that start at once cannot mix their settings.
        wanted = missing if found else [Topic.TASKS]
        if refusal := await _create(cluster, wanted, partitions, settings.retention_seconds):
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


async def _create(cluster: Cluster, topics: Sequence[Topic], partitions: int, retention_seconds: float) -> str | None:
    """Returns the reason if the cluster refuses."""
    copies = min(3, len(cluster.brokers))
    entries: list[tuple[object, ...]] = [
        (cluster.names[topic], width(topic, partitions), copies, [], _config(topic, copies, retention_seconds))
        for topic in topics
    ]
    request = CreateTopicsRequest(entries, _CREATE_MILLISECONDS, validate_only=False)
    response = await cluster.retry_briefly(lambda: cluster.ask_any(request))
    for _, code, message in response.topic_errors:
        if code not in _MAY_YET_APPEAR:
            return f"{(message or name_of(code)).rstrip('.')}."
    return None


def _config(topic: Topic, copies: int, retention_seconds: float) -> list[tuple[str, str]]:
    seconds = retention_of(topic, retention_seconds)
    segment_seconds = min(max(seconds, _SHORTEST_SEGMENT_SECONDS), _LONGEST_SEGMENT_SECONDS)
    config = {
        "cleanup.policy": "delete",
        "retention.ms": int(min(seconds * 1000, 2**62)),
        "segment.ms": int(segment_seconds * 1000),  # Only whole segments expire.
        "min.insync.replicas": max(1, copies - 1),
        "message.timestamp.type": "LogAppendTime",  # Or a producer with a slow clock has its tasks expire unread.
    }
    return [(key, str(value)) for key, value in config.items()]

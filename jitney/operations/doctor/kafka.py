"""Whether a namespace's topics keep what they are given. Someone else may have made them, or changed them since."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest

from jitney.operations.doctor.check import Check
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.layout import LARGEST_RECORD_BYTES, SHORT_LIVED, retention_of
from jitney_core.errors import Unreachable
from jitney_core.settings import Settings

_TOPIC_RESOURCE = 2


async def examine_topics(settings: Settings) -> list[Check]:
    cluster = Cluster(settings.bus, settings.namespace, settings.kafka)
    names = [name for topic, name in cluster.names.items() if topic not in SHORT_LIVED]
    layout_request = MetadataRequest(names, allow_auto_topic_creation=False)
    config_request = DescribeConfigsRequest([(_TOPIC_RESOURCE, name, None) for name in names])
    try:
        layout = await cluster.retry_briefly(lambda: cluster.ask_any(layout_request))
        configs = await cluster.retry_briefly(lambda: cluster.ask_any(config_request))
    except Unreachable as error:
        return [Check("topics", "fault", str(error), "Check the brokers.")]
    finally:
        await cluster.close()
    partitions = {name: found for _, name, _, found in layout.topics}
    retentions = {name: retention_of(topic, settings.retention_seconds) for topic, name in cluster.names.items()}
    troubled: dict[tuple[Any, str, str], list[str]] = defaultdict(list)
    for code, _, _, name, entries in configs.resources:
        config = {} if code else {key: value for key, value, *_ in entries}
        for trouble in (*_of_copies(partitions[name], config), *_of_config(config, retentions[name])):
            troubled[trouble].append(name.removeprefix(f"{settings.namespace}."))
    checks = [
        Check("topics", status, f"{'All' if len(topics) == len(names) else ', '.join(topics)}: {finding}", remedy)
        for (status, finding, remedy), topics in troubled.items()
    ]
    return checks or [Check("topics", "ok", "They are replicated, in sync, and kept long enough.")]


def _of_copies(partitions: list[Any], config: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    needed = int(config.get("min.insync.replicas", 1))
    if any(leader < 0 or len(synced) < min(needed, len(copies)) for _, _, leader, copies, synced, *_ in partitions):
        yield "fault", "too few copies are in sync to take a write.", "Bring the missing brokers back."
    elif any(len(synced) < len(copies) for _, _, _, copies, synced, *_ in partitions):
        yield "warning", "some copies are out of sync.", "Bring the missing brokers back."
    if any(len(copies) == 1 for _, _, _, copies, *_ in partitions):
        yield "warning", "there is one copy, so a lost disk loses tasks.", "Use three brokers, and three replicas."
    elif config and needed < 2:
        yield "warning", "a write is confirmed with one copy.", _set("min.insync.replicas=2")


def _of_config(config: dict[str, str], retention_seconds: float) -> Iterator[tuple[str, str, str]]:
    if not config:
        yield "warning", "the configuration cannot be read.", "Allow DescribeConfigs on it."
        return
    wanted_milliseconds = int(min(retention_seconds * 1000, 2**62))
    if "compact" in config["cleanup.policy"]:
        yield "fault", "compaction drops all but a task's last record.", _set("cleanup.policy=delete")
    if 0 <= int(config["retention.ms"]) < wanted_milliseconds:
        yield "warning", "records expire before retention_seconds.", _set(f"retention.ms={wanted_milliseconds}")
    if int(config["retention.bytes"]) >= 0:
        yield "warning", "a backlog past retention.bytes is dropped unread.", _set("retention.bytes=-1")
    if int(config["max.message.bytes"]) < LARGEST_RECORD_BYTES:
        yield "fault", "Jitney's largest records would be refused.", _set("max.message.bytes=1048588")
    if config.get("unclean.leader.election.enable") == "true":
        yield "fault", "a stale copy may become the leader.", _set("unclean.leader.election.enable=false")


def _set(config: str) -> str:
    return f"For each: kafka-configs.sh --bootstrap-server HOST --alter --topic TOPIC --add-config {config}"

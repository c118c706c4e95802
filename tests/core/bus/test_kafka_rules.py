"""Topics that are made again, and clusters that are older, stricter or busier than the usual one."""

import re
import struct
import time
from contextlib import asynccontextmanager

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from structlog.testing import capture_logs

from jitney_core.bus import Lane, Topic
from jitney_core.bus.contract import LaneRewritten
from jitney_core.bus.kafka import topics
from jitney_core.errors import SettingsError
from tests.core.bus.rig import CONTROL, TASKS, following, numbered, numbers_in, opened, take
from tests.core.bus.test_kafka_bus import administrator, make_topics
from tests.support.servers.proxy import Link
from tests.support.waiting import until

INBOX = Lane(Topic.INBOX, 0)
PRODUCE, LIST_OFFSETS, METADATA, API_VERSIONS, DESCRIBE_CONFIGS = 0, 2, 3, 18, 32


@asynccontextmanager
async def altered(backend, kind, change):
    """The back end, seen through a proxy that changes the replies to one kind of request."""

    class Altering(Link):
        def alter(self, request, reply):
            return change(reply) if int.from_bytes(request[:2]) == kind else super().alter(request, reply)

    async with Altering(backend["bus"]) as link:
        yield backend | {"bus": link.url}


async def test_a_recreated_inbox_is_read_from_its_start_and_a_supervised_lane_stops(kafka_backend):
    async with opened(kafka_backend, partitions=1) as bus, administrator(kafka_backend) as admin:
        reader = await following(bus, INBOX, TASKS, CONTROL)
        await bus.publish(numbered([0, 1], INBOX) + numbered([0, 1], TASKS))
        await take(reader, 4)
        await admin.delete_topics([f"{kafka_backend['namespace']}.{topic}" for topic in ("inbox", "tasks")])
        await bus.publish(numbered([2], CONTROL))
        assert numbers_in(await take(reader, 1)) == [2]  # The missing topics hold up no other lane.

        await make_topics(kafka_backend, {Topic.INBOX: 1, Topic.TASKS: 1})
        await bus.publish(numbered([3, 4, 5], INBOX) + numbered([6, 7, 8], TASKS))  # Each is now past the position.

        async def refusal():
            try:
                await bus.check_layout()
            except LaneRewritten as error:
                return error

        assert (await until(refusal)).lane == TASKS
        read = []

        async def has_the_new_inbox():
            read.extend(numbers_in(await reader.read(10, 0.1)))
            return {3, 4, 5} <= set(read)

        await until(has_the_new_inbox)
        assert not {6, 7} & set(read)


async def test_a_position_past_the_end_goes_on_from_the_end_and_not_from_the_start(kafka_backend):
    async with opened(kafka_backend, partitions=1) as bus:
        await bus.publish(numbered(range(3), INBOX))
        reader = await bus.reader()
        reader.follow({INBOX: 10})
        await until(lambda: reader.position(INBOX) == 3)
        await bus.publish(numbered([3], INBOX))
        assert numbers_in(await take(reader, 1)) == [3]


async def test_a_throttled_publisher_sends_nothing_until_its_time_is_up(kafka_backend):
    answered_at = []

    def throttle(reply):
        answered_at.append(time.monotonic())
        return reply[:-4] + (300).to_bytes(4)

    async with altered(kafka_backend, PRODUCE, throttle) as backend, opened(backend, partitions=1) as bus:
        for number in range(2):
            await bus.publish(numbered([number]))
    assert answered_at[-1] - answered_at[-2] >= 0.29


async def test_a_broker_without_epochs_or_topic_ids_is_still_used(kafka_backend):
    def age(reply):
        newest = {METADATA: 5, LIST_OFFSETS: 3}
        end = 10 + 6 * int.from_bytes(reply[6:10])
        ranges = struct.iter_unpack(">hhh", reply[10:end])
        older = b"".join(struct.pack(">hhh", kind, low, newest.get(kind, high)) for kind, low, high in ranges)
        return reply[:10] + older + reply[end:]

    async with altered(kafka_backend, API_VERSIONS, age) as backend, opened(backend, partitions=1) as bus:
        await bus.publish(numbered(range(2)))
        assert numbers_in(await take(await following(bus, TASKS), 2)) == [0, 1]
        assert await bus.extents([TASKS]) == {TASKS: range(2)}
        assert not bus._cluster.metadata.ids


async def test_topics_never_get_fewer_replicas_because_brokers_are_missing(kafka_backend):
    def claim_three(reply):
        return re.sub(rb"(replication\.factor\x00\x01)1", rb"\g<1>3", reply)

    with pytest.raises(SettingsError, match=r"replication factor of 2.*set kafka\.replicas"):
        async with opened(kafka_backend, kafka={"replicas": 2}):
            pass
    async with altered(kafka_backend, DESCRIBE_CONFIGS, claim_three) as backend:
        with pytest.raises(SettingsError, match=r"replication factor of 3.*Start the other brokers"):
            async with opened(backend):
                pass


async def test_a_topic_setting_that_the_cluster_refuses_is_done_without_and_the_others_are_kept(
    kafka_backend, monkeypatch
):
    def with_a_refused_value(*arguments, config=topics._config):
        return [(key, "refused" if key == "message.timestamp.type" else value) for key, value in config(*arguments)]

    monkeypatch.setattr(topics, "_config", with_a_refused_value)
    with capture_logs() as logs:
        async with opened(kafka_backend, partitions=1, retention_seconds=7_200), administrator(kafka_backend) as admin:
            resource = ConfigResource(ConfigResourceType.TOPIC, f"{kafka_backend['namespace']}.tasks")
            [response] = await admin.describe_configs([resource])
    config = {key: value for key, value, *_ in response.resources[0][-1]}
    assert config["retention.ms"] == config["segment.ms"] == "7200000"
    assert {tuple(log["settings"]) for log in logs} == {("message.timestamp.type",)}

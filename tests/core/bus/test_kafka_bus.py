import asyncio
import gc
import os
import socket
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from structlog.testing import capture_logs

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.kafka import cluster
from jitney_core.bus.kafka.channel import addresses_in
from jitney_core.bus.kafka.foreign import ForeignTopic
from jitney_core.bus.layout import width
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings
from tests.core.bus.rig import CONTROL, TASKS, following, numbered, numbers_in, opened, share_of_size, take
from tests.support.servers import KafkaCluster, free_port
from tests.support.waiting import until

RESULTS = Lane(Topic.RESULTS, 0)


def outsider(backend, **options):
    return AIOKafkaProducer(bootstrap_servers=backend["bus"].removeprefix("kafka://"), **options)


@asynccontextmanager
async def administrator(backend):
    admin = AIOKafkaAdminClient(bootstrap_servers=backend["bus"].removeprefix("kafka://"))
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def make_topics(backend, counts, **options):
    topics = [NewTopic(f"{backend['namespace']}.{topic}", count, 1, **options) for topic, count in counts.items()]
    async with administrator(backend) as admin:
        await admin.create_topics(topics)

        async def listed():
            return {topic.name for topic in topics} <= set(await admin.list_topics())

        await until(listed)


@pytest.mark.parametrize(
    ("url", "addresses"),
    [
        ("kafka://a", ["a:9092"]),
        ("kafka://a:1, b.example:2/", ["a:1", "b.example:2"]),
        ("kafka://[::1]:1,kafka://b:2", ["[::1]:1", "b:2"]),
    ],
)
def test_a_url_lists_brokers(url, addresses):
    assert list(map(str, addresses_in(url))) == addresses


@pytest.mark.parametrize("url", ["kafka://", "kafka://a:0", "kafka://a:65536", "kafka://a/b", "kafka://me:secret@a"])
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(SettingsError, match="Write kafka://host:9092") as raised:
        addresses_in(url)
    assert "secret" not in str(raised.value)


async def test_a_broker_that_is_absent_or_silent_is_named_and_nothing_is_logged(monkeypatch):
    monkeypatch.setattr(cluster, "_FIRST_CONTACT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent, capture_logs() as logs:
        for port, reason in [(free_port(), "connection refused"), (silent.getsockname()[1], "no answer")]:
            with pytest.raises(Unreachable, match=f"Kafka at 127.0.0.1:{port} cannot be reached: {reason}"):
                async with opened({"bus": f"kafka://127.0.0.1:{port}"}):
                    pass
    gc.collect()
    assert logs == []


async def test_topics_made_by_others_are_used_and_a_lower_size_limit_is_respected(kafka_backend):
    counts = {topic: width(topic, 2) for topic in Topic}
    await make_topics(kafka_backend, counts, topic_configs={"max.message.bytes": "2000"})
    async with opened(kafka_backend, partitions=None) as bus:
        assert bus.partitions == 2
        await bus.publish(numbered(range(1_000)))
        with pytest.raises(SettingsError, match=r"refused .* bytes for .*\.tasks"):
            await bus.publish([Outgoing(TASKS, None, os.urandom(3_000))])
        assert numbers_in(await take(await following(bus, TASKS), 1_000)) == list(range(1_000))


async def test_topics_that_disagree_on_partitions_are_refused(kafka_backend):
    await make_topics(kafka_backend, {Topic.TASKS: 4, Topic.CONTROL: 2})
    with pytest.raises(SettingsError, match=r"control has 2, .*tasks has 4"):
        async with opened(kafka_backend):
            pass


async def test_topics_that_the_cluster_will_not_create_are_listed(kafka_backend):
    # Kafka takes "." and "_" for the same character, and refuses a name that collides.
    namespace = kafka_backend["namespace"]
    await make_topics(kafka_backend, {"a.tasks": 1})
    with pytest.raises(SettingsError, match=rf"would not create them.*{namespace}_a.tasks \(4\).*presence \(1\)"):
        async with opened(kafka_backend, namespace=f"{namespace}_a"):
            pass


async def test_records_of_an_aborted_transaction_are_never_read(kafka_backend):
    topic = f"{kafka_backend['namespace']}.tasks"
    async with opened(kafka_backend) as bus, outsider(kafka_backend, transactional_id=topic) as producer:
        reader = await following(bus, TASKS)
        await producer.begin_transaction()
        await producer.send_and_wait(topic, b"1", partition=0)
        assert await reader.read(10, 0.1) == []
        await producer.abort_transaction()
        async with producer.transaction():
            await producer.send_and_wait(topic, b"2", partition=0)
        await bus.publish(numbered([3]))
        assert numbers_in(await take(reader, 2)) == [2, 3]


async def test_records_are_read_whatever_their_compression_and_headers(kafka_backend):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    async with opened(kafka_backend) as bus:
        for codec in codecs:
            async with outsider(kafka_backend, compression_type=codec) as producer:
                topic = f"{kafka_backend['namespace']}.tasks"
                await producer.send_and_wait(topic, codec.encode() * 500, partition=0, headers=[("null", None)])
        records = await take(await following(bus, TASKS), 4)
    assert [record.value for record in records] == [codec.encode() * 500 for codec in codecs]
    assert list(records[0].headers) == [("null", b"")]


async def test_reading_goes_on_after_removed_records_and_says_so(kafka_backend):
    async with opened(kafka_backend) as bus, administrator(kafka_backend) as admin:
        await bus.publish(numbered(range(5)))
        await admin.delete_records({TopicPartition(f"{kafka_backend['namespace']}.tasks", 0): RecordsToDelete(3)})
        assert await bus.extents([TASKS]) == {TASKS: range(3, 5)}
        with capture_logs() as logs:
            assert numbers_in(await take(await following(bus, TASKS), 2)) == [3, 4]
    assert [(log["log_level"], log["resumed_at_offset"]) for log in logs] == [("error", 3)]


@pytest.mark.slow
async def test_a_restart_of_the_broker_loses_only_a_torn_record_and_repeats_none(monkeypatch):
    with KafkaCluster() as kafka:
        backend = {"bus": kafka.url, "partitions": 2}
        async with opened(backend) as bus:
            reader, member = await following(bus, TASKS), await bus.join("a")
            await share_of_size(member, 2)
            await bus.publish(numbered(range(10)))
            for number in range(3):
                await bus.publish(numbered([number], RESULTS))
            behind = await following(bus, RESULTS)
            await take(behind, 3)
            source = ForeignTopic(Settings(**backend), "jitney.results")
            shape, stored = await source.shape(), await source.ends([TASKS])

            kafka.brokers[0].kill()
            [segment] = (kafka.brokers[0].folder / "data/jitney.results-0").glob("*.log")
            segment.write_bytes(segment.read_bytes()[:-10])
            during = [asyncio.create_task(bus.publish(numbered([number]))) for number in range(10, 20)]
            with monkeypatch.context() as patch, pytest.raises(Unreachable):
                patch.setattr(cluster, "_RETRY_FOR_SECONDS", 0.5)
                await bus.extents([CONTROL])
            assert not any(call.done() for call in during)
            await asyncio.to_thread(kafka.restart)

            await asyncio.gather(*during)
            assert numbers_in(await take(reader, 20)) == list(range(20))
            joiner = await bus.join("b")
            assert await share_of_size(member, 1) | await share_of_size(joiner, 1) == {0, 1}

            # The lane grows past its old end, so only the epochs show that offset 2 now holds another record.
            await bus.publish(numbered([3, 4], RESULTS))
            resumed = source.reader(2)
            resumed.resume(shape.id, stored)
            assert numbers_in(await take(resumed, 2)) == numbers_in(await take(behind, 2)) == [3, 4]
            await resumed.close()
            await source.close()

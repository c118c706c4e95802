import random
from itertools import pairwise

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.kafka import batches
from jitney_core.bus.kafka.channel import Channel
from tests.core.bus.rig import CONTROL, TASKS, following, numbered, numbers_in, opened, take


def batch_of(values, first=0):
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**20)
    for offset, value in enumerate(values):
        builder.append(offset, 1_000, b"key", value, [("name", b"value")])
    return first.to_bytes(8) + bytes(builder.build())[8:]


def is_compressed(batch):
    return bool(DefaultRecordBatch(batch).attributes & 0b111)


@pytest.mark.parametrize("topic", [Topic.EVENTS, Topic.INBOX])
@pytest.mark.parametrize("seed", range(20))
def test_a_batch_reads_the_same_and_never_grows(seed, topic):
    chance = random.Random(seed)
    values = [chance.randbytes(chance.randrange(300)) * chance.choice([1, 1, 9]) for _ in range(chance.randint(1, 30))]
    plain = batch_of(values)
    packed = batches.compress(plain, topic)
    assert len(packed) <= len(plain) and DefaultRecordBatch(packed).validate_crc()
    assert batches.unpack(TASKS, "t", packed, [], 0) == batches.unpack(TASKS, "t", plain, [], 0)


def test_small_batches_and_large_values_are_left_alone():
    sizes = ([300], [300] * 10, [200_000])
    packed = [batches.compress(batch_of(map(bytes, it)), Topic.EVENTS) for it in sizes]
    assert list(map(is_compressed, packed)) == [False, True, False]


@pytest.mark.parametrize("topic", ["tasks", "control", "reviews", "results", "events", "dead-letters"])
def test_what_others_read_needs_no_codec_but_gzip(topic):
    packed = batches.compress(batch_of([bytes(300)] * 10), Topic(topic))
    assert DefaultRecordBatch(packed).compression_type == DefaultRecordBatch.CODEC_GZIP


def test_a_small_fetch_that_grows_a_thousandfold_is_unpacked_in_parts():
    log = [batches.compress(batch_of([bytes(30_000)] * 30, first), Topic.TASKS) for first in range(0, 600, 30)]
    ends, offsets = [0], []
    while ends[-1] < 600 and len(ends) < 20:
        data = b"".join(log[ends[-1] // 30 :])  # A broker starts with the batch that holds the offset.
        records, end = batches.unpack(TASKS, "t", data, [], ends[-1])
        ends.append(end)
        offsets += [record.offset for record in records]
    assert offsets == list(range(600))
    assert max(stop - start for start, stop in pairwise(ends)) * 30_000 < 5_000_000


@pytest.fixture
def sent(monkeypatch):
    """The batches of every produce request."""
    found, ask = [], Channel.ask

    async def noting(channel, request, *more, **options):
        if isinstance(request, ProduceRequest):
            found.extend(batch for _, lanes in request._topics for _, batch in lanes)
        return await ask(channel, request, *more, **options)

    monkeypatch.setattr(Channel, "ask", noting)
    return found


async def test_an_upstream_consumer_reads_compressed_results(kafka_backend, sent):
    values = [b"result %d " % number * 20 for number in range(50)]
    async with opened(kafka_backend) as bus:
        sent.clear()
        await bus.publish([Outgoing(Lane(Topic.RESULTS, 0), b"task", value) for value in values])
    assert sum(map(len, sent)) < sum(map(len, values)) / 4
    servers = kafka_backend["bus"].removeprefix("kafka://")
    async with AIOKafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(f"{kafka_backend['namespace']}.results", 0)])
        assert [(await consumer.getone()).value for _ in values] == values


async def test_a_broker_takes_the_codec_of_jitneys_own_traffic(kafka_backend, sent):
    lane = Lane(Topic.REPORTS, 0)
    async with opened(kafka_backend) as bus:
        await bus.publish(numbered([10**50] * 2_000, lane))
        assert is_compressed(sent[-1])
        assert numbers_in(await take(await following(bus, lane), 2_000)) == [10**50] * 2_000


async def test_a_service_that_takes_no_compression_gets_none(kafka_backend, monkeypatch):
    ask, refusals = Channel.ask, []

    class Refusal:
        def __init__(self, request):
            code = errors.UnsupportedForMessageFormatError.errno
            self.topics = [(name, [(number, code) for number, _ in lanes]) for name, lanes in request._topics]

    async def refusing(channel, request, *more, **options):
        if isinstance(request, ProduceRequest) and any(is_compressed(it[0][1]) for _, it in request._topics):
            refusals.append(request)
            return Refusal(request)
        return await ask(channel, request, *more, **options)

    monkeypatch.setattr(Channel, "ask", refusing)
    async with opened(kafka_backend) as bus:
        await bus.publish(numbered(range(300)) + numbered(range(300), CONTROL))
        await bus.publish(numbered(range(300, 600)))
        assert numbers_in(await take(await following(bus, TASKS), 600)) == list(range(600))
    assert len(refusals) == 1

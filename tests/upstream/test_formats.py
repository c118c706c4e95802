import gzip
import random
import struct
from contextlib import suppress

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from google.protobuf.json_format import MessageToJson

import jitney
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.contract import refusal_of
from jitney_core.bus.kafka import reader
from jitney_core.bus.kafka.batches import unpack
from jitney_core.errors import InputError
from jitney_core.settings import Settings
from jitney_core.store import Change
from jitney_core.tasks.repository.ownership import OUTBOX, pack_outbox
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.wire import AgentMessage, TaskRequest
from jitney_core.wire.formats import decode_message
from tests.core.bus.rig import CONTROL, TASKS, following, numbered, opened, take
from tests.support.stores import opened_store
from tests.upstream.rig import Counter, dead_letters, result_of

FRAME = b"\0\0\0\1\x7b"
FORMS = {
    "binary": lambda message: message.SerializeToString(),
    "json": lambda message: MessageToJson(message).encode(),
    "json with proto names": lambda message: MessageToJson(message, preserving_proto_field_name=True).encode(),
    "json from an editor": lambda message: f"\ufeff\r\n {MessageToJson(message, ensure_ascii=False)}\r\n".encode(),
    "json after a newline": lambda message: f"\n{MessageToJson(message)}".encode(),
    "framed, the first message": lambda message: FRAME + b"\0" + message.SerializeToString(),
    "framed, a nested message": lambda message: FRAME + b"\4\x80\1\2" + message.SerializeToString(),
    "framed json": lambda message: FRAME + MessageToJson(message).encode(),
}


def task(task_id):
    request = TaskRequest(task_description="Grüße", parameters={"jitney.skills": "serve", "word": task_id})
    return AgentMessage(task_id=task_id, priority=-3, task_request=request)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_message(form):
    # The length of an id is the message's second byte, so some of these begin with white space and a brace.
    for length in range(1, 201):
        message = task("{" * length)
        assert decode_message(FORMS[form](message)) == message


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"task_id": "a", "control": {"typ": "PAUSE"}}', '"typ"'),
        (b'{"task_id": "a", "control": {"type": "PAUS"}}', "PAUS"),
        (b'{"task_id": "a", "task_id": "b"}', "duplicate key"),
        (b'{"task_id": "a", "task_request": {"parameters": {"amount": 5}}}', "parameters"),
        (b'{"task_id": "a"', "JSON"),
        (b'{"task_id": "\xff"}', "utf-8"),
        (b'{"task_id": "\\ud800"}', "surrogate"),
        pytest.param(b'{"a":' * 100_000, "JSON", id="deep"),
        (FRAME, "framing"),
        (FRAME + b"\x10\2", "framing"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(value, cause):
    with pytest.raises(InputError, match=cause):
        decode_message(value)


def test_a_damaged_value_raises_nothing_but_a_refusal():
    chance = random.Random(1)
    values = [form(task("t1")) for form in FORMS.values()]
    for _ in range(3_000):
        value = bytearray(chance.choice(values))
        start = chance.randrange(len(value))
        value[start : start + chance.randrange(4)] = chance.randbytes(chance.randrange(3))
        with suppress(InputError):
            assert isinstance(decode_message(bytes(value)), AgentMessage)


async def test_a_crew_takes_every_form_and_a_misspelt_signal_cancels_nothing(backend):
    async with Counter().running(backend) as client, opened(backend) as bus:
        signal = b'{"task_id": "json", "control": {"typ": "PAUSE"}}'
        await bus.publish([Outgoing(Lane(Topic.CONTROL, 0), None, signal)])
        (letter,) = await dead_letters(client, 1)
        assert (letter.code, letter.value) == ("not_an_envelope", signal)
        await bus.publish([Outgoing(TASKS, None, form(task(name))) for name, form in FORMS.items()])
        assert [await result_of(client, name) for name in FORMS] == list(FORMS)


async def test_a_task_in_any_form_is_found_before_a_supervisor_has_read_it(sqlite_backend):
    values = {f'{name} é/"': form(task(f'{name} é/"')) for name, form in FORMS.items()}
    stray = AgentMessage(task_id="stray", control={}).SerializeToString()
    async with opened(sqlite_backend) as bus, jitney.connect(**sqlite_backend) as client:
        await bus.publish([Outgoing(TASKS, None, value) for value in (b"\\", stray, *values.values())])
        for task_id in values:
            assert (await client.task(task_id).status()).text == "Grüße"
        with pytest.raises(jitney.TaskNotFound):
            await client.task("stray").status()


async def test_a_task_is_found_while_it_moves_to_its_own_partition(sqlite_backend):
    tables, moving = partition_tables(0), Outgoing(Lane(Topic.TASKS, 1), None, task("t").SerializeToString())
    async with opened_store(Settings(**sqlite_backend)) as store, jitney.connect(**sqlite_backend) as client:
        await store.commit(Change(tables.shard).put(tables.ownership, OUTBOX, pack_outbox([moving])))
        assert (await client.task("t").status()).state == "waiting"


async def test_a_dead_letter_in_json_can_be_resent_under_another_id(sqlite_backend):
    async with Counter().running(sqlite_backend) as client, opened(sqlite_backend) as bus:
        nameless = task("found")
        nameless.ClearField("task_id")
        await bus.publish([Outgoing(TASKS, None, FORMS["framed json"](nameless))])
        (letter,) = await dead_letters(client, 1)
        await client.dead_letters.resend(letter.id, task_id="named")
        assert await result_of(client, "named") == "found"


def batch(first, count, *, damage=bytes, compress=False):
    """Record n holds n, and a header that is named after it."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 20)
    for delta in range(count):
        builder.append(delta, 1_000 + delta, None, b"%d" % (first + delta), [(f"name{first + delta}", b"x")])
    data = builder.build()
    header, body = data[:61], damage(gzip.compress(data[61:]) if compress else bytes(data[61:]))
    return sealed(first, header, body, compress)


def sealed(first, header, body, compress):
    struct.pack_into(">qi", header, 0, first, len(header) + len(body) - 12)
    struct.pack_into(">h", header, 21, compress)
    struct.pack_into(">I", header, 17, calc_crc32c(bytes(header[21:]) + body))
    return bytes(header) + body


def read_all(data, offset, end):
    found = []
    while offset < end:
        # A broker starts its answer with the batch that holds the offset.
        records, offset = unpack(TASKS, "tasks", b"".join(it for last, it in data if last >= offset), None, offset)
        found += records
    return found


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("start", range(8))
def test_a_header_that_is_not_text_costs_no_record(compress, start):
    def misname(body):
        plain = (gzip.decompress(body) if compress else body).replace(b"name3", b"\xffame3")
        return gzip.compress(plain) if compress else plain

    data = [(1, batch(0, 2)), (5, batch(2, 4, damage=misname, compress=compress)), (7, batch(6, 2))]
    sound = [(1, batch(0, 2)), (5, batch(2, 4)), (7, batch(6, 2))]
    found, expected = read_all(data, start, 8), read_all(sound, start, 8)
    assert [record.value for record in found] == [b"%d" % offset for offset in range(start, 8)]
    assert [(record.offset, record.at) for record in found] == [(record.offset, record.at) for record in expected]


def test_each_record_of_a_batch_that_cannot_be_decompressed_is_refused_by_name():
    data = [(2, batch(0, 3, damage=lambda body: body[:-9], compress=True)), (3, batch(3, 1))]
    *bad, good = read_all(data, 0, 4)
    assert [(record.offset, refusal_of(record)[0]) for record in bad] == [(n, "undecodable") for n in range(3)]
    assert good.value == b"3"


def test_a_batch_with_a_malformed_record_costs_no_other_batch():
    data = [(0, batch(0, 1)), (3, batch(1, 3, damage=lambda body: body[:-4])), (4, batch(4, 1))]
    assert [record.value for record in read_all(data, 0, 5)] == [b"0", b"1", b"2", None, b"4"]


@pytest.mark.parametrize(("bad_fetches", "expected"), [(2, [b"1111111", b"2"]), (1_000, [None, None])])
async def test_a_damaged_batch_is_fetched_again_and_at_worst_costs_itself(
    kafka_backend, monkeypatch, bad_fetches, expected
):
    luck = iter(range(bad_fetches))

    def unpack_damaged(lane, topic, data, *rest):
        if b"1111111" in data and next(luck, None) is not None:
            data = data.replace(b"1111111", b"1111911")
        return unpack(lane, topic, data, *rest)

    monkeypatch.setattr(reader, "unpack", unpack_damaged)
    monkeypatch.setattr(reader, "_TRIES_OF_A_DAMAGED_BATCH", 3)
    async with opened(kafka_backend) as bus:
        for records in (numbered([0]), numbered([1111111, 2]), numbered([3]), numbered([4], CONTROL)):
            await bus.publish(records)
        found = await take(await following(bus, TASKS, CONTROL), 5)
    assert [record.value for record in found if record.lane == TASKS] == [b"0", *expected, b"3"]
    assert all(refusal_of(record)[0] == "undecodable" for record in found if record.value is None)

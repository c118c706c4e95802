import json
import re
import time
import tomllib

import pytest
from aiokafka.admin import NewPartitions
from structlog.testing import capture_logs

from jitney_core.bus import Lane, Record, Topic
from jitney_core.bus.contract import refusal_of
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings, load_settings
from jitney_core.settings.sources import SourceSettings
from jitney_core.store import Change, Table
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from jitney_supervisor.shell.sources.positions import Positions
from jitney_supervisor.shell.sources.translation import Translator
from tests.core.bus.rig import opened
from tests.support.crew import messages_on
from tests.support.stores import opened_store
from tests.support.waiting import until
from tests.upstream.rig import ROOT, Counter, administrator, dead_letters, make_topic, outsider, result_of

(DOCUMENTED,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.DOTALL)
REFUND = {"id": "e-17", "type": "refund_requested", "order": {"id": "00123", "total": 9.5}}


def translate(event, *, offset=7, at=1.5, key=None, **changes):
    source = tomllib.loads(DOCUMENTED)["sources"]["refunds"] | changes
    translator = Translator("refunds", Settings(sources={"refunds": source}).sources["refunds"], 4)
    value = json.dumps(event).encode() if isinstance(event, dict | list) else event
    return translator.translate(Record(Lane(Topic.TASKS, 5), offset, at, key, value, [("x-shop", b"acme")]))


def message_for(event, **options):
    record = translate(event, **options)
    assert refusal_of(record) is None
    return AgentMessage.FromString(record.value)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\0\0\0\0\1"])
def test_the_documented_source_makes_its_task(start):
    message = message_for(start + json.dumps(REFUND).encode())
    assert message.task_id == "refunds.e-17"
    assert Request.from_wire(message.task_request) == Request(
        playbook="refund",
        parameters={"order_id": "00123", "channel": "kafka"},
        tenant="acme",
        labels={"source": "refunds"},
    )


def test_events_with_one_record_key_become_tasks_of_one_key_in_one_partition():
    translator = Translator("debits", SourceSettings(topic="debits", playbook="debit", key="key", on_busy="refuse"), 4)
    tasks = [translator.translate(Record(Lane(Topic.TASKS, 5), offset, 1.5, b"a-7", b"{}")) for offset in range(8)]
    assert len({(task.lane, task.key) for task in tasks}) == 1
    request = Request.from_wire(AgentMessage.FromString(tasks[0].value).task_request)
    assert (request.key, request.on_busy) == ("a-7", "refuse")


def test_paths_and_constants_keep_their_types():
    event = REFUND | {"lines": [{"odd key": 0}, False], "rank": 1e6}
    parameters = {
        "a": "event.lines[0]['odd key']",
        "b": "event.lines[1]",
        "c": "event.lines[2].x?",
        "d": [1],
        "e": "event",
    }
    message = message_for(event, key=b"k", parameters=parameters, priority="event.rank", user="key")
    request = Request.from_wire(message.task_request)
    assert request.parameters == {"a": 0, "b": False, "d": [1], "e": event}
    assert (message.priority, request.user) == (100, "k")


def test_without_an_id_only_the_very_same_record_is_the_same_task():
    others = [{}, {"offset": 8}, {"at": 2.5}]
    ids = {message_for(REFUND, id=None, **other).task_id for other in others}
    assert len(ids) == 3
    assert "refunds.5-7-30e661ba" in ids  # If this changes, an upgrade turns redelivered events into second tasks.


def test_a_tombstone_and_an_event_that_the_rule_rejects_are_passed_over():
    assert translate(None) is None
    assert translate({"type": "order_placed"}) is None


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff", "not JSON"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        ([REFUND], "rule"),
        ({"kind": "other"}, "has()"),
        (REFUND | {"id": None}, "has no event.id"),
        (REFUND | {"id": " "}, "event.id is empty"),
        (REFUND | {"id": {"n": 1}}, "text or a whole number"),
        (REFUND | {"id": "x" * 200}, "limit is 200"),
        (REFUND | {"order": {"total": 1}}, "has no event.order.id"),
        (REFUND | {"note": "x" * 1_000_000}, "too large"),
    ],
)
def test_a_bad_event_is_refused_with_its_place_and_cause(event, cause):
    code, reason = refusal_of(translate(event))
    assert code == "bad_event"
    assert "offset 7 of partition 5 of shop.orders" in reason
    assert cause in reason


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('tenant = "acme"', "single quotes"),
        ('parameters = { a = "order.id" }', "event.order.id"),
        ("id = \"'same'\"", "write a path"),
        ('id = "event.id?"', "every event"),
        ("when = \"kind == 'a'\"", "Try event.kind"),
        ('when = "event.a =="', "not valid CEL"),
    ],
)
def test_a_mistake_in_a_source_is_found_at_the_start(tmp_path, monkeypatch, line, advice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jitney.toml").write_text(f'[sources.a]\ntopic = "t"\nplaybook = "p"\n{line}\n')
    with pytest.raises(SettingsError, match=f"line 4: .*{advice}"):
        load_settings()


async def test_a_crew_on_sqlite_runs_and_says_that_it_reads_no_source(sqlite_backend):
    with capture_logs() as logs:
        async with Counter().running(sqlite_backend, sources={"a": {"topic": "t", "playbook": "serve"}}):
            assert [log["source"] for log in logs if "not Kafka" in log["event"]] == ["a"]


class Shop:
    """An upstream system with a topic of its own, and a crew that has a source for it."""

    def __init__(self, backend):
        self.backend = backend
        self.topic = f"{backend['namespace']}-orders"
        self.counter = Counter()

    def crew(self, roles=("supervisor", "worker"), **changes):
        source = {"topic": self.topic, "playbook": "serve", "parameters": {"word": "event.word"}, **changes}
        return self.counter.running(self.backend, roles, sources={"shop": source}, lease_seconds=2)

    async def publish(self, *events, partition=0, at=None):
        async with outsider(self.backend) as producer:
            for event in events:
                value = json.dumps({"word": event}).encode() if isinstance(event, str) else event
                await producer.send_and_wait(self.topic, value, b"key", partition, at and int(at * 1000))

    async def served(self, *words):
        await until(lambda: set(words) <= set(self.counter.served), 60)

    async def lag_is_gone(self, end):
        async with administrator(self.backend) as admin:

            async def marked():
                marks = await admin.list_consumer_group_offsets(f"{self.backend['namespace']}.sources.shop")
                return sum(mark.offset for mark in marks.values()) == end

            await until(marked)


@pytest.fixture
def shop(kafka_backend):
    return Shop(kafka_backend)


async def test_a_source_skips_history_moves_past_bad_events_and_misses_nothing_while_away(shop):
    await make_topic(shop.backend, shop.topic, 2)
    await shop.publish("history")
    options = {"id": "event.word", "when": "event.word != 'unwanted'"}
    async with shop.crew(**options) as client:
        await shop.publish("a", b"{oops", "unwanted", "a", None, "b")
        assert [await result_of(client, f"shop.{word}") for word in "ab"] == ["a", "b"]
        (letter,) = await dead_letters(client, 1)
        assert (letter.code, letter.value) == ("bad_event", b"{oops")
        assert f"offset 2 of partition 0 of {shop.topic}" in letter.reason
        await shop.lag_is_gone(7)
    await shop.publish("c", partition=1)
    async with shop.crew(**options) as client:
        await shop.served("c")
        assert len(await client.dead_letters.list()) == 1
    assert sorted(shop.counter.served) == ["a", "b", "c"]


async def test_a_source_sends_its_events_to_a_task_as_signals(shop):
    await make_topic(shop.backend, shop.topic, 1)
    await shop.publish("a", "a", "b")
    source = {"signal": "word", "task": "key", "id": "event.word", "value": "event.word", "start": "earliest"}
    async with shop.crew(("supervisor",), playbook="", parameters={}, **source) as client:
        step = {"id": "words", "wait_for": "word", "each": [1, 2], "concurrency": 1}
        assert await (await client.submit(task_id="key", plan={"steps": [step]})).result(60) == ["a", "b"]


async def test_events_that_are_delivered_again_make_no_second_task(shop, monkeypatch):
    save, failures = Positions.save, [Unreachable("The store is down.")]

    async def fail_once_after_publishing(stored, positions):
        if failures and any(position.offset for position in positions.values()):
            raise failures.pop()
        await save(stored, positions)

    monkeypatch.setattr(Positions, "save", fail_once_after_publishing)
    await make_topic(shop.backend, shop.topic, 1)
    await shop.publish("a", "a", "b")
    async with shop.crew(start="earliest") as client, opened(shop.backend) as bus:
        await shop.lag_is_gone(3)
        ids = [message.task_id for message in await messages_on(bus, Topic.TASKS)]
        assert len(ids) > len(set(ids)) == 3
        for task_id in ids:
            await result_of(client, task_id)
        assert await client.dead_letters.list() == []
    assert sorted(shop.counter.served) == ["a", "a", "b"]


async def test_two_supervisors_follow_a_topic_that_comes_late_grows_and_is_made_anew(shop):
    async with shop.crew(), shop.crew(["supervisor"]), administrator(shop.backend) as admin:
        await make_topic(shop.backend, shop.topic, 1)
        await shop.publish("early", "second")
        await shop.served("early", "second")

        await admin.create_partitions({shop.topic: NewPartitions(2)})

        async def has_grown():
            return len((await admin.describe_topics([shop.topic]))[0]["partitions"]) == 2

        await until(has_grown)
        await shop.publish("wide", partition=1)
        await shop.served("wide")

        await admin.delete_topics([shop.topic])
        await make_topic(shop.backend, shop.topic, 2)
        await shop.publish("anew")
        await shop.served("anew")
    assert shop.counter.served.count("early") == 1


async def test_history_that_is_copied_into_a_recreated_topic_is_not_acted_on(shop):
    await make_topic(shop.backend, shop.topic, 1)
    await shop.publish("history", at=(long_ago := time.time() - 3_600))
    async with shop.crew(), administrator(shop.backend) as admin:
        await shop.publish("before")
        await shop.served("before")
        await admin.delete_topics([shop.topic])
    await make_topic(shop.backend, shop.topic, 1)
    await shop.publish("history", "more history", "yet more", at=long_ago)
    await shop.publish("after")
    async with shop.crew():
        await shop.served("after")
    assert shop.counter.served == ["before", "after"]


async def test_the_first_releases_positions_hold_and_one_past_the_end_replays_nothing(shop):
    await make_topic(shop.backend, shop.topic, 2)
    await shop.publish("read", "unread")
    await shop.publish("old", partition=1)
    table = Table("source-shop", f"positions:{shop.topic}")
    async with opened_store(Settings(**shop.backend)) as store:
        await store.commit(Change(table.shard).put(table, "begun", b"").put(table, "0", b"1").put(table, "1", b"5"))
    async with shop.crew():
        await shop.lag_is_gone(3)
        await shop.publish("new", partition=1)
        await shop.served("unread", "new")
    assert sorted(shop.counter.served) == ["new", "unread"]

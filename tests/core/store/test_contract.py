"""Every back end is held to the same promises."""

import asyncio
import random
import uuid
from contextlib import AsyncExitStack

import pytest

from jitney_core import limits
from jitney_core.errors import Unreachable
from jitney_core.settings import Settings
from jitney_core.store import Change, Table, open_store
from tests.support.servers.redis_groups import command, redis_cluster
from tests.support.stores import opened_store

PLAIN = Table("a", "plain")
ORDERED = Table("a", "ordered", ordered=True)
ELSEWHERE = Table("b", "plain")
AWKWARD = ["", "a", "a\0", "a\0b", "B", "(", "[a", "+", "-", "*", "{b}", ":", "1", "01", "é", "\ud800", "\uffff", "😀"]


@pytest.fixture(scope="module")
def cluster():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        stack = AsyncExitStack()
        yield runner.run(stack.enter_async_context(redis_cluster()))
        runner.run(stack.aclose())


@pytest.fixture(params=["sqlite", "redis", "cluster", "postgres"])
def settings(request, tmp_path):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}"
    elif request.param != "cluster":
        url = request.getfixturevalue(f"{request.param}_url")
    else:
        url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in request.getfixturevalue("cluster"))
    return fresh(url)


def fresh(url):
    return Settings(store=url, namespace=f"test-{uuid.uuid4().hex[:12]}")


@pytest.fixture
async def store(settings):
    async with opened_store(settings) as store:
        yield store
        await store.commit(Change("a").drop(PLAIN).drop(ORDERED), Change("b").drop(ELSEWHERE))


async def test_a_wrong_expectation_stops_all_of_its_change_and_no_other(store):
    assert await store.commit(
        Change("a").expect(PLAIN, "k", None).put(PLAIN, "k", b"1"),
        Change("a").expect(PLAIN, "k", None).drop(PLAIN).put(ORDERED, "lost", b"x"),
        Change("a").expect(PLAIN, "k", b"1").put(PLAIN, "k", b"2"),
        Change("b").put(ELSEWHERE, "k", b"3"),
    ) == [True, False, True, True]
    assert await store.rows([PLAIN, ELSEWHERE, ORDERED]) == [{"k": b"2"}, {"k": b"3"}, {}]


async def test_an_empty_value_is_not_a_missing_row(store):
    await store.commit(Change("a").put(PLAIN, "empty", b""))
    assert await store.get([(PLAIN, "empty"), (PLAIN, "missing")]) == [b"", None]
    expectations = [("empty", b""), ("empty", None), ("missing", b""), ("missing", None)]
    changes = [Change("a").expect(PLAIN, key, value) for key, value in expectations]
    assert await store.commit(*changes) == [True, False, False, True]


async def test_calls_about_nothing_are_answered(store):
    assert await store.get([]) == await store.rows([]) == await store.commit() == []
    assert await store.commit(Change("a")) == [True]


async def test_any_text_names_a_table_of_its_own(store):
    tables = [Table("a", name, ordered=True) for name in [*AWKWARD, "order:a", "rows:a"]]
    await store.commit(*(Change("a").put(table, table.name, b"") for table in tables))
    assert await store.rows(tables) == [{table.name: b""} for table in tables]


async def test_namespaces_do_not_see_each_other(store, settings):
    await store.commit(Change("a").put(PLAIN, "k", b"1"))
    async with opened_store(fresh(settings.store)) as other:
        assert await other.count(PLAIN) == 0


async def test_one_change_can_hold_tens_of_thousands_of_rows(store):
    keys = [f"{i:05}" for i in range(20_001)]
    write, delete = Change("a"), Change("a")
    for key in keys:
        write.put(ORDERED, key, key.encode())
    for key in keys[1:-1]:
        delete.expect(ORDERED, key, key.encode()).delete(ORDERED, key)
    await store.commit(write)
    assert await store.scan(ORDERED, limit=30_000) == [(key, key.encode()) for key in keys]
    assert await store.commit(delete) == [True]
    assert await store.scan(ORDERED, limit=5) == [("00000", b"00000"), ("20000", b"20000")]


async def test_the_largest_value_comes_back_whole(store):
    value = random.Random(0).randbytes(limits.VALUE_BYTES)
    await store.commit(Change("a").put(PLAIN, "k", value))
    assert (await store.get([(PLAIN, "k")]) == [value]) is True


async def test_of_many_rivals_exactly_one_wins(store, settings):
    async with opened_store(settings) as other:
        claims = [Change("a").expect(PLAIN, "k", None).put(PLAIN, "k", b"%d" % i) for i in range(500)]
        outcomes = await asyncio.gather(*((store, other)[i % 2].commit(claim) for i, claim in enumerate(claims)))
    assert outcomes.count([True]) == 1
    assert await store.get([(PLAIN, "k")]) == [b"%d" % outcomes.index([True])]


async def test_cancelled_calls_disturb_no_other_call(store):
    async def write_and_read(key):
        await store.commit(Change("a").put(PLAIN, key, key.encode()).put(ORDERED, key, key.encode()))
        return await store.get([(PLAIN, key)])

    calls = {str(i): asyncio.create_task(write_and_read(str(i))) for i in range(200)}
    for key in list(calls)[::2]:
        await asyncio.sleep(0)
        calls.pop(key).cancel()
    assert await asyncio.gather(*calls.values()) == [[key.encode()] for key in calls]
    plain, ordered = await store.rows([PLAIN, ORDERED])
    assert plain == ordered


async def test_closing_finishes_commits_and_then_refuses_them(store, settings):
    other = await open_store(settings)
    commit = asyncio.create_task(other.commit(Change("a").put(PLAIN, "k", b"1")))
    await asyncio.sleep(0)
    await other.close()
    assert await commit == [True]
    assert await store.get([(PLAIN, "k")]) == [b"1"]
    with pytest.raises(Unreachable, match="closed"):
        await other.commit(Change("a").delete(PLAIN, "k"))


@pytest.mark.parametrize("seed", range(3))
async def test_random_histories_agree_with_a_dictionary(store, seed):
    rng = random.Random(seed)
    model = {PLAIN: {}, ORDERED: {}, ELSEWHERE: {}}
    for _ in range(60):
        changes = [random_change(rng, model) for _ in range(rng.randint(1, 4))]
        assert await store.commit(*changes) == [apply(change, model) for change in changes]

        assert await store.rows(list(model)) == list(model.values())
        assert await store.count(ORDERED) == len(model[ORDERED])
        keys = [(rng.choice(list(model)), rng.choice(AWKWARD)) for _ in range(5)]
        assert await store.get(keys) == [model[table].get(key) for table, key in keys]
        after, limit, reverse = rng.choice([None, None, *AWKWARD]), rng.randint(0, 8), rng.random() < 0.5
        rows = sorted(model[ORDERED].items(), reverse=reverse)
        beyond = [row for row in rows if after is None or (row[0] < after if reverse else row[0] > after)]
        assert await store.scan(ORDERED, after=after, limit=limit, reverse=reverse) == beyond[:limit]


def random_change(rng, model):
    change = Change(rng.choice("aab"))
    for _ in range(rng.randint(0, 10)):
        table = rng.choice([table for table in model if table.shard == change.shard])
        key, value, roll = rng.choice(AWKWARD), rng.choice([b"", b"0", b"1", b"\xff\0"]), rng.random()
        if roll < 0.03:
            change.drop(table)
        elif roll < 0.2:
            change.expect(table, key, rng.choice([model[table].get(key), value, None]))
        elif roll < 0.4:
            change.delete(table, key)
        else:
            change.put(table, key, value)
    return change


def apply(change, model):
    if any(model[table].get(key) != value for table, key, value in change.expected):
        return False
    for table in change.dropped:
        model[table].clear()
    for table, key, value in change.rows:
        if value is None:
            model[table].pop(key, None)
        else:
            model[table][key] = value
    return True


async def test_a_cluster_behind_a_plain_url_is_used_whole(cluster):
    settings = fresh(cluster[0].url)
    tables = [Table(str(shard), "t") for shard in range(12)]
    async with opened_store(settings) as store:
        await store.commit(*(Change(table.shard).put(table, "k", table.shard.encode()) for table in tables))
        assert await store.rows(tables) == [{"k": table.shard.encode()} for table in tables]
    assert all(command(node, "KEYS", f"{settings.namespace}:{{*") for node in cluster)


async def test_a_shard_that_moves_to_another_node_is_followed(cluster):
    table = Table("moving", "t")
    slot = command(cluster[0], "CLUSTER", "KEYSLOT", table.shard)
    async with opened_store(fresh(cluster[0].url)) as store:
        for owner in cluster:
            for node in cluster:
                command(node, "CLUSTER", "SETSLOT", slot, "NODE", command(owner, "CLUSTER", "MYID"))
            command(owner, "CLUSTER", "BUMPEPOCH")
            assert await store.commit(Change("moving").expect(table, "k", None).put(table, "k", b"1")) == [True]
            assert command(owner, "CLUSTER", "COUNTKEYSINSLOT", slot) == 1
            await store.commit(Change("moving").drop(table))


async def test_tables_of_large_and_small_rows_come_back_whole(store):
    tables = [Table("a", "first"), Table("a", "second"), Table("b", "third")]
    rows = {str(size): bytes([size % 251]) * size for size in (0, 10, 40_000, 3_000_000, 5_000_000, 9_000_000)}
    for table in tables:
        change = Change(table.shard)
        for key, value in rows.items():
            change.put(table, key, value)
        await store.commit(change)
    assert [found == rows for found in await store.rows(tables)] == [True] * 3


async def test_a_dump_has_every_row_of_its_namespace_in_batches_of_bounded_size(store, settings):
    tables = [PLAIN, Table("b", "}:order:{*"), Table("b", "long " * 400)]
    rows = {(table, key): key.encode(errors="replace") for table in tables for key in [*AWKWARD, "long " * 400]}
    rows |= {(ELSEWHERE, str(number)): bytes(3_000_000 if number < 7 else 1) for number in range(1_100)}
    await store.commit(*(Change(table.shard).put(table, key, value) for (table, key), value in rows.items()))
    async with opened_store(settings.model_copy(update={"namespace": f"{settings.namespace}x"})) as neighbour:
        assert [batch async for batch in neighbour.dump()] == []
        await neighbour.commit(Change("a").put(PLAIN, "theirs", b""))
        batches = [batch async for batch in store.dump()]
    assert {(table, key): value for batch in batches for table, key, value in batch} == rows
    assert all(0 < len(batch) <= 1_000 and sum(len(it[2]) for it in batch) < 13_000_000 for batch in batches)


async def test_rows_that_were_written_as_unordered_are_scanned_too(store):
    keys = [f"{number:04}" for number in range(700)]
    await store.commit(Change("a", rows=[(ORDERED._replace(ordered=False), key, b"") for key in keys[1:]]))
    await store.commit(Change("a").put(ORDERED, keys[0], b""))
    assert [key for key, _ in await store.scan(ORDERED, limit=1_000)] == keys

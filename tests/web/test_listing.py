import random
from collections import Counter
from functools import partial

import pytest

from benchmarks.contenders.jitney_crew import app as diamond
from benchmarks.contenders.jitney_crew import run_task
from benchmarks.diamond import run_tasks
from benchmarks.listing import index_tasks, made_up_tasks, store_tasks
from jitney.web.activity import activity_of
from jitney_core.process import clock
from jitney_core.settings import load_settings
from jitney_core.store import Change, time_key
from jitney_core.tasks.repository import TaskFilter, TaskRepository
from jitney_core.tasks.repository.index import IndexBuilder, OpenTasks
from jitney_core.tasks.repository.index.segments import key_of, read_catalogues, read_keys, read_slices, summaries_at
from jitney_core.tasks.repository.index.signatures import slices_of
from jitney_core.tasks.repository.tables import partition_tables, task_tables
from jitney_core.tasks.status import Summary, TaskState, encode_summary
from tests.api.shop import HELD
from tests.support.stores import opened_store
from tests.support.waiting import until
from tests.web.rig import http

TASKS = list(made_up_tasks(2_700, seconds=7_200, open_tasks=60))


@pytest.fixture
async def tasks(sqlite_backend):
    """As a release without the index left them."""
    async with opened_store(load_settings(**sqlite_backend)) as store:
        await store_tasks(store, 2, TASKS)
        yield TaskRepository(store, 2)


@pytest.fixture(params=["not indexed", "partly indexed", "indexed"])
async def stored(request, tasks):
    if request.param == "indexed":
        await index_tasks(tasks)
        assert {it.size for it in (await read_catalogues(tasks.store, [0]))[0].segments} == {128, 1_024}
    for _ in range(3 * (request.param == "partly indexed")):
        await IndexBuilder(tasks, 0).advance()
    return tasks


def expiry_of(expired):
    for task in expired:
        tables, key = task_tables(task.id, 2), time_key(task.admitted_at, task.id)
        change = Change(tables.shard).delete(tables.summaries, task.id).delete(tables.arrivals, key)
        yield change.delete(tables.unindexed, key)


async def test_pages_hold_exactly_the_matching_tasks_newest_first(stored):
    chance = random.Random(1)
    for _ in range(25):
        like = chance.choice(TASKS)
        states = chance.choice([(), [like.state], [TaskState.FAILED, TaskState.RUNNING], [TaskState.RUNNING]])
        tenant, playbook = chance.choice([None, like.tenant]), chance.choice([None, None, like.playbook])
        labels = chance.choice([{}, like.labels])
        start = chance.randrange(28)
        word = chance.choice(["", like.text.split()[-1].upper(), like.id[start : start + chance.randint(1, 4)]])
        expected = [
            task
            for task in reversed(TASKS)
            if task.state in (states or TaskState)
            and tenant in (None, task.tenant)
            and playbook in (None, task.playbook)
            and labels.items() <= task.labels.items()
            and word.lower()
            in f"{task.id} {task.text} {task.tenant} {task.playbook} batch={task.labels['batch']}".lower()
        ]
        query = TaskFilter(states, tenant, playbook, [f"{key}={value}" for key, value in labels.items()], [word])
        found, limit = [], len(expected) // 4 + 1
        while page := await stored.page(query, limit, found[-1] if found else None):
            assert len(page) == limit or page[-1] == expected[-1]
            found += page
        assert found == expected, query


async def test_the_index_forgets_what_erased_tasks_said(tasks):
    await index_tasks(tasks)
    erased = [task for task in TASKS if task.state.final][::400]
    for task in erased:
        tables = task_tables(task.id, 2)
        bare = Summary(
            task.id, TaskState.ERASED, tenant=task.tenant, admitted_at=task.admitted_at, ended_at=task.ended_at
        )
        change = Change(tables.shard).put(tables.summaries, task.id, encode_summary(bare))
        await tasks.store.commit(change.put(tables.index_stale, key_of(task), b""))
    await index_tasks(tasks)
    assert [it.id for it in await tasks.page(TaskFilter([TaskState.ERASED]), 50)] == [it.id for it in erased[::-1]]
    for segment in (await read_catalogues(tasks.store, [0]))[0].segments:
        chunks = await IndexBuilder(tasks, 0)._chunks([segment])
        keys = [key for row in await read_keys(tasks.store, [(0, it.number) for it in chunks]) for key in row]
        assert (await read_slices(tasks.store, segment) == slices_of(await summaries_at(tasks, keys))).all()


async def test_a_rare_filter_reads_few_summaries(tasks, monkeypatch):
    await index_tasks(tasks)
    asked, read = [], tasks.summaries
    monkeypatch.setattr(tasks, "summaries", lambda ids: asked.extend(ids) or read(ids))
    oldest = next(task for task in TASKS if task.ended_at)
    assert await tasks.page(TaskFilter([oldest.state], words=[oldest.id]), 10) == [oldest]
    assert len(asked) < 2 * 128 + 10


@pytest.mark.parametrize("wanted", [TaskFilter(), TaskFilter([TaskState.SUCCEEDED], words=["hello"])])
async def test_a_task_that_has_expired_leaves_no_hole_in_a_page(tasks, wanted):
    await index_tasks(tasks)
    whole = await tasks.page(wanted, 11, TASKS[500])
    await tasks.store.commit(*expiry_of(whole[:1]))
    assert await tasks.page(wanted, 10, TASKS[500]) == whole[1:]


async def test_expired_tasks_leave_the_counts_and_then_the_index(tasks):
    await index_tasks(tasks)
    finished = [task for task in TASKS if task.ended_at]
    for gone, left in ((finished[1:1_500], finished[:1] + finished[1_500:]), (finished, [])):
        await tasks.store.commit(*expiry_of(gone))
        for partition in range(2):
            await IndexBuilder(tasks, partition).forget_expired(clock.now())
        states = (await activity_of(tasks, OpenTasks(tasks), None, 60)).states
        assert states == Counter(task.state for task in left) + Counter(running=len(TASKS) - len(finished))
    tables = partition_tables(0)
    assert [await tasks.store.count(it) for it in (tables.index_chunks, tables.index_catalogue)] == [0, 1]


@pytest.mark.parametrize("tenant", [None, "tenant-3"])
async def test_the_charts_agree_with_the_tasks(stored, tenant):
    activity = await activity_of(stored, OpenTasks(stored), tenant, 3_600)
    start, own = activity.intervals[0].at, [task for task in TASKS if tenant in (None, task.tenant)]
    assert activity.states == Counter(task.state for task in own)
    seconds = sorted(task.ended_at - task.admitted_at for task in own if (task.ended_at or 0) >= start)
    assert activity.p95_seconds == pytest.approx(seconds[-1 - len(seconds) // 20], rel=0.03)
    assert start + 3_540 <= clock.now()
    for interval in activity.intervals:
        end = interval.at + activity.interval_seconds
        ended = [task.state for task in own if interval.at <= (task.ended_at or 0) < end]
        assert (interval.succeeded, interval.failed) == (ended.count("succeeded"), ended.count("failed"))
        assert interval.open == sum(task.admitted_at < end <= (task.ended_at or end) for task in own)


async def test_a_supervisor_indexes_the_tasks_that_it_ends(tmp_path):
    settings = {"bus": f"sqlite:///{tmp_path}", "store": f"sqlite:///{tmp_path}", "partitions": 1}
    async with diamond.embedded(tmp_path, **settings) as client, opened_store(load_settings(**settings)) as store:

        async def is_indexed(count):
            [catalogue] = await read_catalogues(store, [0])
            return catalogue.head.caught_up_to is None and len(catalogue.segments) == count

        await until(lambda: is_indexed(0))
        await run_tasks(partial(run_task, client), 130, 130)
        await until(lambda: is_indexed(1))
        assert len(await client.tasks(state="succeeded", playbook="diamond", limit=200)) == 130


async def test_the_list_follows_tasks_that_never_touch_the_api(url, direct, shop):
    async with http(url, "viewer") as api:

        async def ids(**query):
            return [task["id"] for task in (await api.get("/tasks", params=query)).json()]

        assert await ids(state="running") == []
        await direct.submit("100% of\0 STRASSE_9, [注文*]", task_id="t", labels={"batch": "12"}, **HELD)
        await until(lambda: ids(state="running"))
        shop.release.set()
        await until(lambda: ids(state="succeeded"))
        assert await ids(search="straße_9 100% [注文*]") == await ids(label="batch=12") == ["t"]
        assert await ids(search="1 0 % o f s t r a e _ 9 , z") == []
        for nothing in ({"state": "running"}, {"search": "1*f"}, {"search": "' OR 1 --"}, {"label": "batch=1"}):
            assert await ids(**nothing) == []

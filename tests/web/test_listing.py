import random

import pytest

from benchmarks.listing import made_up_tasks, store_tasks
from jitney.web.activity import activity_of
from jitney.web.live_index import LiveIndex
from jitney.web.sqlite_index import SqliteIndex
from jitney_core.bus import open_bus
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.settings import load_settings
from jitney_core.store import Change, open_store
from jitney_core.tasks.repository import TaskFilter, TaskRepository
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.status import TaskState
from tests.api.shop import HELD
from tests.support.waiting import until
from tests.web.rig import http

TASKS = made_up_tasks(1_500, seconds=7_200)


@pytest.fixture
async def stored(backend):
    settings, background, index = load_settings(**backend), Background(), SqliteIndex()
    bus, store = await open_bus(settings), await open_store(settings)
    await store_tasks(store, bus.partitions, TASKS)
    tasks = TaskRepository(store, bus.partitions)
    live = LiveIndex(bus, tasks, index, settings.retention_seconds)
    background.spawn(live.run())
    yield tasks, live
    for it in (background, index, bus, store):
        await it.close()


@pytest.mark.parametrize("indexed", [True, False])
async def test_pages_hold_exactly_the_matching_tasks_newest_first(stored, indexed):
    tasks, index, chance = stored[0], stored[1] if indexed else None, random.Random(1)
    for _ in range(25):
        like = chance.choice(TASKS)
        states = chance.choice([(), [like.state], [TaskState.FAILED, TaskState.RUNNING]])
        tenant, playbook = chance.choice([None, like.tenant]), chance.choice([None, None, like.playbook])
        labels = chance.choice([{}, like.labels])
        word = chance.choice(["", like.text.split()[-1].upper()])
        expected = [
            task
            for task in reversed(TASKS)
            if task.state in (states or TaskState)
            and tenant in (None, task.tenant)
            and playbook in (None, task.playbook)
            and labels.items() <= task.labels.items()
            and word.lower() in task.text.lower()
        ]
        query = TaskFilter(states, tenant, playbook, [f"{key}={value}" for key, value in labels.items()], [word])
        found = []
        while page := await tasks.page(query, 200, found[-1] if found else None, index):
            found += page
        assert found == expected, query


@pytest.mark.parametrize("wanted", [TaskFilter(), TaskFilter(words=["hello"])])
async def test_a_task_that_has_expired_leaves_no_hole_in_a_page(stored, wanted):
    tasks, index = stored
    first = await tasks.page(wanted, 10, None, index)
    tables = task_tables(first[0].id, 4)
    await tasks.store.commit(Change(tables.shard).delete(tables.summaries, first[0].id))
    assert await tasks.page(wanted, 10, None, index) == TASKS[-2:-12:-1]


async def test_the_charts_agree_with_the_tasks(stored):
    activity = await activity_of(stored[1], None, 3_600)
    start = activity.intervals[0].at
    seconds = sorted(task.ended_at - task.admitted_at for task in TASKS if (task.ended_at or 0) >= start)
    assert activity.p95_seconds == pytest.approx(seconds[-1 - len(seconds) // 20], rel=0.03)
    assert start + 3_540 <= clock.now()
    for interval in activity.intervals:
        end = interval.at + activity.interval_seconds
        ended = [task.state for task in TASKS if interval.at <= (task.ended_at or 0) < end]
        assert (interval.succeeded, interval.failed) == (ended.count("succeeded"), ended.count("failed"))
        assert interval.open == sum(task.admitted_at < end <= (task.ended_at or end) for task in TASKS)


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

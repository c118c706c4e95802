import asyncio

import pytest

from benchmarks.contenders import jitney_crew, parcel
from jitney import TaskFailed
from jitney_core.process import clock
from jitney_core.tasks import chain
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.expiry import expired
from jitney_core.tasks.repository.packing import Packer
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import open_desk


def rows_by_table(crew):
    counts = {}
    for table, rows in crew.database.tables.items():
        counts[name] = counts.get(name := table.name.partition(":")[0], 0) + len(rows)
    return counts


@simulated
async def test_a_packed_task_is_listed_retried_and_given_feedback(crew):
    desk = await open_desk(crew)
    task = await desk.client.submit(skills="fragile", task_id="t", labels={"team": "a"})
    with pytest.raises(TaskFailed):
        await task.result()
    before = await task.status(), await task.journal(), await desk.client.tasks()
    assert "packed" not in rows_by_table(crew), "Its result waited for the packing."
    await asyncio.sleep(10)
    assert rows_by_table(crew)["packed"] == 1 and "journal" not in rows_by_table(crew)
    assert (await task.status(), await task.journal(), await desk.client.tasks()) == before

    assert await task.feedback(0.9, "late") == "applied"
    desk.broken = False
    assert (await (await task.retry()).result(), desk.paid) == ("after", ["before", "after"])
    await asyncio.sleep(10)
    journal = await TaskRepository(crew.upstream.store, crew.broker.partitions).journal("t")
    assert chain.first_fault("t", journal) is None and journal[-1].kind == "feedback_given"


@simulated
async def test_the_rows_of_a_finished_diamond_leave_half_of_1500_bytes_to_the_store(crew):
    client = await crew.open(audit={"key": "sixteen characters or more"})
    crew.broker.watch = crew.database.watch = lambda *_: None  # The simulator expects journals without a key.
    await crew.worker(jitney_crew.app)
    await crew.supervisor()
    await (task := await client.submit(playbook="diamond", parameters={"parcel": parcel(1234)})).result()
    await asyncio.sleep(10)
    rows = [(table.name + key, row) for table, rows in crew.database.tables.items() for key, row in rows.items()]
    assert 400 < sum(len(row) for place, row in rows if task.id in place) < 750


@simulated
async def test_the_next_supervisor_packs_what_a_dead_one_left_and_all_of_it_expires(crew):
    desk = await open_desk(crew, capacity=8, partitions=1, retention_seconds=200)
    tasks = [await desk.work(f"t{number}") for number in range(120)]
    await asyncio.gather(*(task.result() for task in tasks))
    crew.staying("supervisor")[0].kill()
    await crew.supervisor()
    await asyncio.sleep(60)
    rows = rows_by_table(crew)
    assert rows["packed"] == 120 and "journal" not in rows and rows["endings"] < 10
    assert len(await TaskRepository(crew.upstream.store, 1).tasks_of("")) == 120
    await asyncio.sleep(120)
    assert rows_by_table(crew)["packed"] == 120
    await asyncio.sleep(80)
    assert not rows_by_table(crew).keys() & {"packed", "summaries", "arrivals", "endings", "unindexed"}


@simulated
async def test_a_journal_that_expires_while_it_is_packed_stays_gone(crew):
    desk = await open_desk(crew, partitions=1)
    await (await desk.work("t")).result()
    crew.staying("supervisor")[0].kill()
    store, later = crew.upstream.store, clock.now() + 100
    expiry, _ = await expired(tasks := TaskRepository(store, 1), 0, later, 0)
    apply = crew.database.apply
    crew.database.apply = lambda change, process: apply(expiry, process) and apply(change, process)
    packer = Packer(tasks)
    packer.wanted.add(0)
    await packer.pack_some([0], later, 0)
    crew.database.apply = apply
    assert not rows_by_table(crew).keys() & {"packed", "journal", "summaries"}


@pytest.mark.parametrize("first", ["expiry", "packer"])
@simulated
async def test_the_packers_cursor_does_not_outlast_the_task_that_it_names(crew, first):
    desk = await open_desk(crew, partitions=1)
    await desk.client.task("never-came").cancel()
    await asyncio.sleep(1)
    crew.staying("supervisor")[0].kill()
    store, later, apply = crew.upstream.store, clock.now() + 100, crew.database.apply
    expiry, _ = await expired(tasks := TaskRepository(store, 1), 0, later, 0)
    if first == "expiry":
        crew.database.apply = lambda change, process: apply(expiry, process) and apply(change, process)
    packer = Packer(tasks)
    packer.wanted.add(0)
    await packer.pack_some([0], later, 0)
    crew.database.apply = apply
    await store.commit(expiry)
    await store.commit((await expired(tasks, 0, later, 0))[0])
    assert expiry.rows and "never-came" not in repr(crew.database.tables)

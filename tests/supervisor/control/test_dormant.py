import asyncio
from datetime import timedelta

import msgspec
import pytest

from jitney import TaskRefused
from jitney_core.process import clock
from jitney_core.tasks import events
from jitney_core.tasks.repository.ownership import OWNER, decode_ownership
from jitney_core.tasks.repository.reading import TaskReader
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import is_cancelled, open_desk, reaches


def after(first):
    return {"steps": [{"id": "wait", **first}, {"id": "work", "skills": "work", "after": ["wait"]}]}


async def asleep(desk, id, seconds=100, **options):
    await reaches(task := await desk.client.submit(plan=after({"sleep": seconds}), task_id=id, **options), "waiting")
    return task


async def held(crew):
    """How many tasks are in memory, dormant, and open."""
    driver = crew.staying("supervisor")[-1].role.driver
    census = await driver.census()
    return driver.decision.tasks_held, census.dormant_tasks, census.open_tasks


async def replace_supervisor(crew):
    crew.staying("supervisor")[0].kill()
    await crew.supervisor()
    await asyncio.sleep(15)


@simulated
async def test_waiting_tasks_leave_memory_and_room_for_others_and_still_wake_on_time(crew):
    desk = await open_desk(crew, max_open_tasks=2)
    sleeper = await asleep(desk, "sleeper", key="k")
    behind = await desk.work("behind", key="k")
    late = await desk.work("late", start_at=timedelta(seconds=60))
    listener = await desk.client.submit(plan=after({"wait_for": "go"}), task_id="listener")
    await (await desk.work("busy")).result(timeout=5)
    await asyncio.sleep(1)
    assert await held(crew) == (0, 4, 4)

    await listener.send("go")
    await listener.result(timeout=1)
    await asyncio.gather(sleeper.result(), behind.result(), late.result())
    assert desk.started == ["busy", "listener", "late", "sleeper", "behind"]
    began_at = next(it.at for it in crew.promises.journals["sleeper"] if it.kind == "wait_began")
    assert 0 <= desk.started_at["sleeper"] - began_at - 100 < 0.1
    assert await held(crew) == (0, 0, 0)


@simulated
async def test_a_takeover_reads_no_journal_of_a_dormant_task(crew, monkeypatch):
    desk = await open_desk(crew)
    task = await asleep(desk, "t")
    with monkeypatch.context() as patched:
        patched.delattr(TaskReader, "journals")
        await replace_supervisor(crew)
        assert await held(crew) == (0, 1, 1)
    assert await task.result() == "t"


@simulated
async def test_more_tasks_than_fit_in_memory_may_fall_due_at_once(crew):
    desk = await open_desk(crew, max_open_tasks=2)
    start_at = clock.now() + 30
    tasks = [await desk.work(f"t{number}", seconds=1, start_at=start_at) for number in range(12)]
    await asyncio.sleep(31)
    assert await held(crew) == (4, pytest.approx(7.5, abs=1), pytest.approx(11.5, abs=1))
    await asyncio.gather(*(task.result() for task in tasks))


@simulated
async def test_a_bulk_signal_reaches_and_counts_exactly_the_dormant_tasks_that_match(crew):
    desk = await open_desk(crew)
    chosen = await asleep(desk, "chosen", tenant="acme", labels={"run": "1", "kind": "a"})
    spared = [await asleep(desk, "label", tenant="acme", labels={"run": "2"}), await asleep(desk, "tenant")]
    await replace_supervisor(crew)
    assert await desk.client.cancel_all(tenant="acme", labels={"run": "1"}) == 1
    await asyncio.wait_for(is_cancelled(chosen), 1)
    assert [await task.result() for task in spared] == ["label", "tenant"]


@simulated
async def test_a_bulk_signal_outlasts_a_takeover_that_comes_before_its_tasks_are_loaded(crew):
    desk = await open_desk(crew, max_open_tasks=1)
    task = await asleep(desk, "t", seconds=10_000, tenant="acme")
    for id in "ab":  # They leave no room to load another.
        await desk.work(id, seconds=60, start_at=timedelta(seconds=15))
    await asyncio.sleep(20)
    assert await desk.client.cancel_all(tenant="acme") == 1
    await replace_supervisor(crew)
    await asyncio.wait_for(is_cancelled(task), 200)


@simulated
async def test_a_dormant_task_counts_for_its_tenants_limit(crew):
    desk = await open_desk(crew, max_open_tasks_per_tenant=1)
    first = await asleep(desk, "first", tenant="acme")
    await replace_supervisor(crew)
    with pytest.raises(TaskRefused, match="max_open_tasks_per_tenant"):
        await (await desk.work("second", tenant="acme")).result()
    await first.result()
    await (await desk.work("third", tenant="acme")).result()


@simulated
async def test_a_task_learns_of_a_loss_of_data_that_was_found_while_it_was_dormant(crew):
    desk = await open_desk(crew)
    task = await asleep(desk, "t")
    crew.staying("supervisor")[0].kill()
    await asyncio.sleep(1)
    for table, rows in crew.database.tables.items():
        if table.name == "ownership":
            found = msgspec.structs.replace(decode_ownership(rows[OWNER]), lost_at=clock.now(), loss_pending=True)
            rows[OWNER] = msgspec.json.encode(found)
    await crew.supervisor()
    await task.result()
    assert len(crew.promises.events("t", events.HistoryLost)) == 1


@pytest.mark.parametrize("selected", ["chore", "desk.chore"])
@simulated
async def test_either_name_of_a_playbook_reaches_tasks_that_are_not_planned_yet(crew, selected):
    desk = await open_desk(crew)
    await asleep(desk, "holder", key="k")
    waits = [{"key": "k"}, {"start_at": timedelta(days=1)}]
    tasks = [await desk.client.submit(playbook=name, **wait) for name in ("chore", "desk.chore") for wait in waits]
    await asyncio.sleep(1)
    assert await desk.client.cancel_all(playbook="other.chore") == 0
    assert await desk.client.cancel_all(playbook=selected) == 4
    await asyncio.gather(*map(is_cancelled, tasks))

"""A new owner serves while it loads the tasks that were waiting, and decides as if it had them all."""

import asyncio

import pytest

from jitney import TaskFailed, TaskRefused
from jitney_core.tasks import events
from jitney_core.tasks.repository.reading import TaskReader
from jitney_supervisor.decisions import dormancy, state
from tests.simulation.crew import simulated
from tests.simulation.loop import current_process
from tests.supervisor.control.desk import is_cancelled, open_desk

WAITING = 30


@pytest.fixture(autouse=True)
def slow_loading(monkeypatch):
    """Thirty tasks then take as many turns, of a second each."""
    journals = TaskReader.journals

    async def slowly(self, ids):
        await asyncio.sleep(1)
        return await journals(self, ids)

    monkeypatch.setattr(dormancy, "_TAKEN_AT_ONCE", 1)
    monkeypatch.setattr(TaskReader, "journals", slowly)


async def backlog(desk, count=WAITING, **options):
    """They wait behind a task that holds the only slot for the first 5 s."""
    await desk.work("first", seconds=5)
    tasks = []
    for number in range(count):
        await asyncio.sleep(0.05)
        tasks.append(await desk.work(f"t{number}", **options))
    await asyncio.sleep(0.1)
    return tasks


async def take_over(crew):
    crew.staying("supervisor")[0].kill()
    await asyncio.sleep(7)  # Until the group has missed it, so that the next one gets every partition at once.
    driver = (await crew.supervisor()).role.driver
    while not driver.decision.loading:
        await asyncio.sleep(0.01)
    return driver


@simulated
async def test_other_work_ends_while_waiting_tasks_are_still_being_loaded(crew):
    desk = await open_desk(crew)
    tasks = await backlog(desk)
    driver = await take_over(crew)
    desk.broken = False
    assert await (await desk.client.submit(skills="fragile")).result() == "after"
    assert driver.decision.loading
    await asyncio.gather(*(task.result() for task in tasks))


@simulated
async def test_unloaded_tasks_keep_their_priority_and_their_age(crew):
    desk = await open_desk(crew, ageing_seconds=1_000)
    tasks = [*await backlog(desk, 10), await desk.work("low", priority=-1), await desk.work("high", priority=2)]
    await asyncio.sleep(0.1)
    await take_over(crew)
    tasks += [await desk.work("new"), await desk.work("raised", priority=1)]
    await asyncio.gather(*(task.result() for task in tasks))
    assert desk.started[:2] == ["first", "high"]
    assert desk.started.index("raised") < 5
    assert [id for id in desk.started[2:] if id != "raised"] == [*(f"t{it}" for it in range(10)), "new", "low"]


@simulated
async def test_another_tenant_does_not_wait_for_the_loading(crew):
    desk = await open_desk(crew)
    await backlog(desk, tenant="acme")
    driver = await take_over(crew)
    await (await desk.work("other", tenant="zenith")).result()
    assert driver.decision.loading


@simulated
async def test_signals_reach_unloaded_tasks(crew):
    desk = await open_desk(crew, ageing_seconds=1_000)
    *others, named = await backlog(desk, 10)
    doomed = [await desk.work(f"doomed{number}", tenant="gone") for number in range(3)]
    raised = await desk.work("raised", priority=-5, labels={"rush": "yes"})
    await asyncio.sleep(0.1)
    crew.staying("supervisor")[0].kill()
    await asyncio.sleep(7)
    signals = asyncio.gather(
        named.cancel(), desk.client.cancel_all(tenant="gone"), desk.client.set_priority_all(9, labels={"rush": "yes"})
    )
    await crew.supervisor()
    assert (await signals)[1:] == [3, 1]
    await asyncio.gather(*map(is_cancelled, [named, *doomed]), *(task.result() for task in [raised, *others]))
    assert desk.started == ["first", "raised", *(task.id for task in others)]


@simulated
async def test_an_unloaded_task_keeps_its_key(crew):
    desk = await open_desk(crew, ageing_seconds=1_000)
    await backlog(desk, 10)
    holder, next_in_line = [await desk.work(id, key="account", priority=-9) for id in ("holder", "next")]
    await asyncio.sleep(0.1)
    await take_over(crew)
    late = await desk.work("late", key="account", priority=9)
    with pytest.raises(TaskRefused, match="'holder' has the key"):
        await (await desk.work("impatient", key="account", on_busy="refuse")).result()
    await asyncio.gather(holder.result(), next_in_line.result(), late.result())
    assert desk.started[-3:] == ["holder", "next", "late"]


@simulated
async def test_a_bulk_cancel_of_unloaded_tasks_outlives_a_second_takeover_and_spares_later_ones(crew):
    desk = await open_desk(crew)
    await backlog(desk, 10, seconds=1)
    doomed = [await desk.work(f"doomed{it}", tenant="gone", priority=-1, key=f"key{it % 2}") for it in range(6)]
    await asyncio.sleep(0.1)
    await take_over(crew)
    await desk.client.cancel_all(tenant="gone")
    later = await desk.work("later", tenant="gone", key="key0")
    await take_over(crew)
    await asyncio.gather(*map(is_cancelled, doomed), later.result())
    assert not [id for id in desk.started if id.startswith("doomed")]


@simulated
async def test_unloaded_tasks_count_towards_their_tenants_limit(crew):
    desk = await open_desk(crew, max_open_tasks_per_tenant=WAITING)
    await backlog(desk, tenant="acme", seconds=100)
    driver = await take_over(crew)
    with pytest.raises(TaskRefused, match="max_open_tasks_per_tenant"):
        await (await desk.work("more", tenant="acme")).result()
    census = await driver.census()
    assert driver.decision.loading
    assert (driver.decision.tasks_held, census.open_tasks, census.dormant_tasks) == (WAITING, WAITING, 0)


@simulated
async def test_a_deadline_does_not_wait_for_its_tasks_turn_to_be_loaded(crew):
    desk = await open_desk(crew)
    await backlog(desk, seconds=100)
    hurried = await desk.work("hurried", priority=-9, deadline=20)
    await asyncio.sleep(0.1)
    driver = await take_over(crew)
    with pytest.raises(TaskFailed, match="deadline"):
        await hurried.result()
    assert driver.decision.loading


@simulated
async def test_a_task_that_kills_supervisors_is_set_aside_although_it_is_loaded_late(crew, monkeypatch):
    fold, loop = state.fold, asyncio.get_running_loop()

    async def at_once(function, *arguments):
        return function(*arguments)

    def fold_or_die(task, event, at):
        if task.id == "poison" and isinstance(event, events.StepAssigned):
            current_process().kill()
        fold(task, event, at)

    async def restart():
        while True:
            await asyncio.sleep(1)
            if not crew.staying("supervisor"):
                crew.supervisor()

    monkeypatch.setattr(state, "fold", fold_or_die)
    monkeypatch.setattr(loop, "run_in_executor", lambda _, *call: loop.create_task(at_once(*call)))
    desk = await open_desk(crew, partitions=1)
    await desk.work("first", seconds=5)
    await asyncio.sleep(0.1)
    poison = await desk.work("poison")
    crew.beside(restart())
    with pytest.raises(TaskFailed, match="set aside"):
        await poison.result()

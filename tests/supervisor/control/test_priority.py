import asyncio

import pytest

from jitney_core.process import clock
from jitney_core.tasks import events
from jitney_core.wire.partitioning import partition_of
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, open_desk, reaches
from tests.support.waiting import until


async def finish(*tasks):
    for task in tasks:
        await task.result()


async def keep_busy(desk, name, partition=0, partitions=2):
    """A stream of urgent tasks, of which one always waits."""
    previous = None
    for number in range(1_000):
        task = await desk.work(id_in(partition, f"{name}{number}", partitions), seconds=1, priority=3)
        if previous:
            await previous.result()
        previous = task


@simulated
async def test_a_priority_change_reorders_steps_that_wait_at_the_supervisor(crew):
    desk = await open_desk(crew)
    tasks = [await desk.work(id, seconds=2) for id in "abcd"]
    await tasks[3].set_priority(5)
    await tasks[1].set_priority(-5)
    await finish(*tasks)
    assert desk.started == ["a", "d", "c", "b"]


@simulated
async def test_a_priority_change_reorders_steps_that_wait_at_a_worker(crew):
    desk = await open_desk(crew, supervisors=3, partitions=3)  # Each may use one slot, and there is one in all.
    tasks = [await desk.work(id_in(0, "t", 3), seconds=5)]
    await until(lambda: desk.started)
    tasks += [await desk.work(id_in(number, "t", 3), seconds=5) for number in (1, 2)]
    await until(lambda: crew.promises.events(tasks[2].id, events.StepQueued))
    assert "at its worker" in (await tasks[2].status()).steps[0].reason
    await tasks[2].set_priority(5)
    await finish(*tasks)
    assert desk.started == [tasks[0].id, tasks[2].id, tasks[1].id]


@simulated
async def test_only_the_least_urgent_step_yields_and_it_repeats_no_write(crew):
    desk = await open_desk(crew, capacity=2)
    low, middle = await desk.work("low", seconds=1, writes=5, priority=-1), await desk.work("mid", seconds=1, writes=5)
    await until(lambda: len(desk.paid) == 2)
    await (await desk.work("urgent", priority=5)).result(1.5)
    await finish(low, middle)
    assert desk.started == ["low", "mid", "urgent", "low"]
    assert sorted(desk.paid) == [f"{id} {number}" for id in ("low", "mid") for number in range(5)]
    assert "more urgent" in crew.promises.events("low", events.StepHandedBack)[0].reason


@simulated
async def test_a_step_yields_to_urgent_work_from_another_supervisor(crew):
    desk = await open_desk(crew, supervisors=2)
    low = await desk.work(id_in(0, "low"), seconds=1, writes=20)
    await until(lambda: desk.paid)
    urgent = await desk.work(id_in(1, "urgent"), priority=5)
    await urgent.result(3)
    await low.result()
    assert desk.started == [low.id, urgent.id, low.id]


@simulated
async def test_nothing_yields_to_work_of_the_same_priority(crew):
    desk = await open_desk(crew)
    await finish(*[await desk.work(id, seconds=1, writes=3) for id in "ab"])
    assert desk.started == ["a", "b"]


@simulated
async def test_a_small_tenant_starts_within_two_steps_of_a_thousand_from_a_large_one(crew):
    desk = await open_desk(crew)
    await asyncio.gather(*(desk.work(f"a{number}", seconds=1, tenant="a") for number in range(1_000)))
    await until(lambda: len(crew.promises.tasks) == 1_000)
    before = len(desk.started)
    await (await desk.work("b", tenant="b")).result()
    assert desk.started.index("b") <= before + 1


@simulated
async def test_a_low_task_starts_within_the_ageing_bound_and_then_keeps_its_slot(crew):
    desk = await open_desk(crew, ageing_seconds=4)
    stream = asyncio.create_task(keep_busy(desk, "high"))
    await until(lambda: desk.started)
    submitted_at = clock.now()
    await (await desk.work("low", writes=2)).result(20)
    assert 3 * 4 <= desk.started_at["low"] - submitted_at <= 3 * 4 + 1.1
    assert desk.started.count("low") == 1
    stream.cancel()


@simulated
async def test_a_step_that_waits_at_a_worker_ages_too(crew):
    desk = await open_desk(crew, ageing_seconds=4, supervisors=3, partitions=3)
    streams = [asyncio.create_task(keep_busy(desk, "high", number, 3)) for number in (0, 1)]
    await until(lambda: desk.started)
    low = await desk.work(id_in(2, "low", 3), writes=2)
    await low.result(3 * 4 + 3)
    assert desk.started.count(low.id) == 1
    for stream in streams:
        stream.cancel()


@simulated
async def test_a_step_that_was_raised_by_ageing_yields_once_it_is_given_a_lower_priority(crew):
    desk = await open_desk(crew, ageing_seconds=1)
    await desk.work("blocker", seconds=30)
    slow = await desk.work("slow", seconds=1, writes=20)
    await asyncio.sleep(29)
    urgent = await desk.work("urgent", priority=9)
    await until(lambda: len(desk.paid) == 3)
    assert desk.started == ["blocker", "slow"]
    await slow.set_priority(-1)
    await urgent.result(2)


@simulated
async def test_a_step_that_is_queued_at_a_worker_makes_way_for_a_more_urgent_one_behind_it(crew):
    desk = await open_desk(crew, supervisors=2)
    blocker = await desk.work(id_in(0, "blocker"), seconds=10)
    await until(lambda: desk.started)  # Two supervisors race, so the other task could otherwise start first.
    low = await desk.work(id_in(1, "low"))
    await until(lambda: crew.promises.events(low.id, events.StepQueued))
    urgent = await desk.work(id_in(1, "urgent"), priority=5)
    await low.result()
    assert desk.started == [blocker.id, urgent.id, low.id]


@simulated
async def test_a_long_wait_for_nothing_more_urgent_does_not_shield_a_step_from_urgent_work(crew):
    desk = await open_desk(crew, ageing_seconds=1)
    await desk.work("blocker", seconds=30)
    await reaches(await desk.work("slow", seconds=1, writes=20), "running")
    await (await desk.work("urgent", priority=5)).result(2)


@pytest.mark.parametrize("supervisors", [1, 2])
@simulated
async def test_a_new_worker_takes_waiting_work_within_two_seconds(crew, supervisors):
    desk = await open_desk(crew, supervisors=supervisors)
    for partition in (0, 1):
        await desk.work(id_in(partition, "t"), seconds=60)
    await asyncio.sleep(5)
    crew.worker(desk.app)
    await until(lambda: len(desk.started) == 2, timeout=2)


@simulated
async def test_a_backlog_is_admitted_in_small_batches_and_its_lanes_hide_no_other(crew):
    desk = await open_desk(crew, partitions=3)
    [supervisor], batches = crew.staying("supervisor"), []
    observers = supervisor.role.driver.observers
    observers.append(lambda change, _: batches.append([it.task.id for it in change.tasks if not it.before]))
    supervisor.freeze()
    flood = [id for number in range(1_500) if partition_of(id := f"t{number}", 3) == 0][:400]
    await asyncio.gather(*(desk.work(id, seconds=60) for id in flood), desk.work(lone := id_in(1, "lone", 3)))
    supervisor.thaw()
    await until(lambda: len(crew.promises.tasks) == 401)
    admitted = [id for batch in batches for id in batch]
    assert max(map(len, [it for it in batches if it][:5])) <= 25
    assert admitted.index(lone) < 300

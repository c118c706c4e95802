import asyncio

import pytest

from jitney import TaskFailed
from jitney_core.tasks import events
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import open_desk, reaches
from tests.support.waiting import until


@simulated
async def test_a_killed_workers_step_restarts_within_seven_seconds_and_repeats_no_write(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=1, writes=3)
    await until(lambda: desk.paid)
    crew.staying("worker")[0].kill()
    crew.worker(desk.app)
    await until(lambda: len(desk.started) == 2, timeout=7)
    await task.result()
    assert desk.paid == ["t 0", "t 1", "t 2"]


@simulated
async def test_a_worker_whose_death_is_proved_is_not_waited_for_and_a_frozen_one_is(crew):
    crew.lifelines = True
    desk = await open_desk(crew, workers=2)
    task = await desk.work("t", seconds=10)
    await until(lambda: desk.started)
    [assigned] = crew.promises.events("t", events.StepAssigned)
    [worker] = [node for node in crew.staying("worker") if node.role.address.id == assigned.winner.worker]
    worker.freeze()
    await asyncio.sleep(2)
    assert desk.started == ["t"]
    worker.kill()
    await until(lambda: len(desk.started) == 2, timeout=1)
    assert await task.result() == "t"
    assert [it.reason for it in crew.promises.events("t", events.AttemptLost)] == [
        f"Worker {assigned.winner.worker} died."
    ]


@simulated
async def test_a_dead_workers_unread_result_still_counts(crew):
    crew.lifelines = True
    desk = await open_desk(crew)
    [worker], [supervisor] = crew.staying("worker"), crew.staying("supervisor")
    task = await desk.work("t", seconds=1)
    await until(lambda: desk.started)
    await asyncio.sleep(0.5)
    supervisor.bus.link.deaf_until = asyncio.get_running_loop().time() + 2
    await asyncio.sleep(0.7)
    worker.kill()
    assert await task.result(timeout=30) == "t"
    assert not crew.promises.events("t", events.AttemptLost)


@simulated
async def test_workers_that_die_together_cost_a_step_one_attempt(crew):
    crew.lifelines = True
    desk = await open_desk(crew, workers=4)
    task = await desk.work("t", seconds=1)
    await until(lambda: desk.started)
    for worker in crew.staying("worker"):
        worker.kill()
        await asyncio.sleep(0.05)
    await asyncio.sleep(2)
    await crew.worker(desk.app)
    assert await task.result() == "t"
    assert len(crew.promises.events("t", events.AttemptLost)) == 1


@pytest.mark.parametrize("server", ["broker", "database"])
@simulated
async def test_an_outage_longer_than_the_lease_runs_no_live_step_again(crew, server):
    desk = await open_desk(crew, supervisors=2, capacity=4)
    tasks = [await desk.work(id, seconds=15, writes=2) for id in "abcd"]
    await until(lambda: len(desk.started) == 4)
    getattr(crew, server).down_until = asyncio.get_running_loop().time() + 30
    await asyncio.sleep(31)
    assert [await task.result() for task in tasks] == sorted(desk.started) == list("abcd")


@simulated
async def test_a_step_that_kills_its_worker_fails_and_its_neighbour_does_not(crew):
    desk = await open_desk(crew, workers=0, capacity=2)

    @desk.app.agent(skills="poison")
    async def killer() -> None:
        await asyncio.sleep(0.5)
        crew.staying("worker")[0].kill()
        asyncio.get_running_loop().call_soon(crew.worker, desk.app, context=asyncio.get_running_loop().outside)
        await asyncio.sleep(1)

    await crew.worker(desk.app)
    poison, neighbour = await desk.client.submit(skills="poison"), await desk.work("neighbour", seconds=20)
    with pytest.raises(TaskFailed) as failed:
        await poison.result()
    assert (failed.value.code, await neighbour.result()) == ("worker_crashed", "neighbour")


@simulated
async def test_a_worker_that_leaves_is_not_counted_as_a_crash_of_a_step_that_it_never_got(crew):
    desk = await open_desk(crew, drain_seconds=0)
    [worker], [supervisor] = crew.staying("worker"), crew.staying("supervisor")
    supervisor.traps["after commit"] = supervisor.freeze
    task = await desk.work("t")
    await until(lambda: supervisor.frozen)
    worker.leave()
    await until(lambda: worker.dead)
    supervisor.thaw()
    crew.worker(desk.app)
    await task.result()
    assert [lost.crash for lost in crew.promises.events("t", events.AttemptLost)] == [False]


@simulated
async def test_a_frozen_supervisor_that_wakes_cannot_commit(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=5)
    await reaches(task, "running")
    await asyncio.sleep(2)
    [zombie] = crew.staying("supervisor")
    zombie.traps["before commit"] = zombie.freeze  # It has decided that the task succeeded.
    await until(lambda: zombie.frozen)
    assert await task.cancel() == "pending"
    await crew.supervisor()
    await reaches(task, "cancelled")
    zombie.thaw()
    assert await (await desk.work("next")).result() == "next"
    assert not crew.promises.results["t"].task_result.success


@simulated
async def test_a_step_whose_deadline_passes_between_two_supervisors_is_stopped(crew):
    desk = await open_desk(crew, partitions=1, supervisors=2)
    await desk.work("t", seconds=500, deadline=3)
    await asyncio.sleep(2)
    crew.staying("supervisor")[0].kill()
    await until(lambda: desk.interrupted)

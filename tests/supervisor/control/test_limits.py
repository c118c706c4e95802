import asyncio

import pytest

from jitney import TaskFailed, TaskNotFound, TaskRefused
from jitney_core import limits
from jitney_core.tasks import events
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import is_cancelled, open_desk, reaches
from tests.support.waiting import until


def rows_about(crew, text):
    return [
        (table.name, key)
        for table, rows in crew.database.tables.items()
        for key in rows
        if text in key or text in table.name
    ]


@simulated
async def test_a_tenant_at_its_limit_is_refused_and_no_other_is(crew):
    desk = await open_desk(crew, max_open_tasks_per_tenant=2)
    first, _, third = [await desk.work(id, seconds=20, tenant="acme") for id in "abc"]
    with pytest.raises(TaskRefused, match="max_open_tasks_per_tenant"):
        await third.result(1)
    await reaches(await desk.work("other", tenant="bolt"), "waiting")

    crew.staying("supervisor")[0].kill()
    crew.supervisor()
    await asyncio.sleep(6)  # Each supervisor counts the tasks of its own partitions, so let it take them all.
    with pytest.raises(TaskRefused):
        await (await desk.work("after a restart", tenant="acme")).result()
    await first.result()
    assert await (await desk.work("with room", tenant="acme")).result() == "with room"


@simulated
async def test_at_the_limit_of_open_tasks_only_tasks_wait_unread(crew):
    desk = await open_desk(crew, max_open_tasks=2, partitions=1)
    tasks = [await desk.work(f"t{number}", seconds=10) for number in range(5)]
    await asyncio.sleep(3)
    assert len(crew.promises.tasks) == 2
    assert [await tasks[0].cancel(), await tasks[4].cancel()] == ["applied", "unknown_so_far"]
    assert [await task.result() for task in tasks[1:4]] == ["t1", "t2", "t3"]
    await is_cancelled(tasks[4])


@simulated
async def test_a_task_past_the_limit_of_steps_fails_and_names_it(crew):
    desk = await open_desk(crew)
    plan = {"steps": [{"id": "many", "skills": "work", "each": {"$param": "items"}}]}
    task = await desk.client.submit(plan=plan, parameters={"items": [0] * limits.STEPS_PER_TASK})
    with pytest.raises(TaskFailed, match="limit is 10,000"):
        await task.result(1)


@simulated
async def test_finished_tasks_stray_signals_and_dead_letters_expire_and_open_tasks_do_not(crew):
    desk = await open_desk(crew, retention_seconds=20)
    await (await desk.work("finished", writes=1)).result()
    await desk.client.task("never-came").cancel()
    await desk.work("finished", seconds=9)  # The id is taken, so this is a dead letter.
    running = await desk.work("running", seconds=100)
    await asyncio.sleep(15)
    assert rows_about(crew, "finished") and rows_about(crew, "never-came") and rows_about(crew, "dead-letters")
    await asyncio.sleep(15)
    assert rows_about(crew, "finished") + rows_about(crew, "never-came") + rows_about(crew, "dead-letters") == []
    with pytest.raises(TaskNotFound):
        await desk.client.task("finished").status()
    assert await running.result() == "running"


@simulated
async def test_a_task_outlives_its_retention_while_a_write_is_in_doubt(crew):
    desk = await open_desk(crew, retention_seconds=20)
    task = await desk.client.submit(skills="slow_write", task_id="doubtful")
    await asyncio.sleep(1)
    await task.cancel()
    await asyncio.sleep(60)
    [review] = await desk.client.reviews.list()
    assert await review.reject() == "applied"
    await until(lambda: not rows_about(crew, "doubtful"))


@simulated
async def test_a_large_assignment_that_is_slow_to_fetch_is_not_recalled(crew):
    desk = await open_desk(crew)
    task = await desk.client.submit(skills="work", parameters={"ballast": "x" * limits.RECORD_BYTES})
    await asyncio.sleep(20)  # No memory service is there to hand it over.
    crew.memory()
    await task.result(5)
    assert len(crew.promises.events(task.id, events.StepAssigned)) == 1

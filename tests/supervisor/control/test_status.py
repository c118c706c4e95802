import asyncio

import pytest

from jitney import TaskNotFound
from jitney_core.tasks import events
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import open_desk, reaches
from tests.support.waiting import until


@simulated
async def test_unknown_queued_and_unskilled_are_three_different_answers(crew):
    desk = await open_desk(crew)
    tasks = [await desk.work(id, seconds=60) for id in "abcd"]
    unskilled = await desk.client.submit(skills="welding")
    with pytest.raises(TaskNotFound):
        await desk.client.task("no-such-id").status()
    assert "free slot with skill work: 2 ahead" in (await reaches(tasks[3], "waiting")).reason
    assert "'welding'" in (await reaches(unskilled, "planning")).reason
    await tasks[3].set_priority(1)
    assert ": 0 ahead" in (await tasks[3].status()).reason


@simulated
async def test_the_journal_alone_does_not_take_full_slots_for_missing_workers(crew):
    desk = await open_desk(crew)
    await reaches(await desk.work("first", seconds=60), "running")
    await reaches(second := await desk.work("second"), "waiting")
    crew.staying("supervisor")[0].leave()
    await asyncio.sleep(10)
    assert (await second.status()).reason.startswith("Step 'work': No supervisor is running")
    assert "step_waiting" not in [event.kind for event in await second.journal()]


@simulated
async def test_status_names_the_skill_whose_workers_are_away(crew):
    desk = await open_desk(crew, grace_seconds=0)
    crew.staying("worker")[0].leave()
    await until(lambda: crew.nodes[1].dead)
    task = await desk.work("t")
    assert "worker with skill work: none is running" in (await reaches(task, "waiting")).reason
    crew.worker(desk.app)
    assert await task.result() == "t"


@simulated
async def test_status_tells_of_a_backoff_a_review_and_a_pause(crew):
    desk = await open_desk(crew, backoff_seconds=30)
    failing = await desk.client.submit(skills="fragile", parameters={"final": False})
    await until(lambda: crew.promises.events(failing.id, events.AttemptFailed))
    assert "Backing off before attempt 2" in (reason := (await failing.status()).reason)
    assert "the line dropped" in reason

    status = await reaches(await desk.work("t", writes=1, amount=500), "review")
    [review] = await desk.client.reviews.list()
    assert review.id in status.reason

    await failing.pause()
    assert "paused" in (await failing.status()).reason


@simulated
async def test_status_says_that_a_task_is_unread(crew):
    desk = await open_desk(crew, supervisors=0)
    assert "no supervisor has read it" in (await (await desk.work("t")).status()).reason


@simulated
async def test_the_journal_says_why_a_worker_won(crew):
    desk = await open_desk(crew, workers=2, capacity=2)
    await reaches(await desk.work("first", seconds=60), "running")
    await (await desk.work("second")).result()
    [assigned] = crew.promises.events("second", events.StepAssigned)
    assert (assigned.winner.load, [it.load for it in assigned.runners_up]) == (1, [0.5])

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from jitney import InputError, TaskFailed
from jitney_core.process import clock
from jitney_core.tasks.requests import Request
from jitney_core.wire import TaskRequest
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import is_cancelled, open_desk, reaches


@simulated
async def test_a_task_starts_on_time_through_a_takeover_and_past_the_default_deadline(crew):
    desk = await open_desk(crew, deadline_seconds=30)
    start = clock.now() + 200
    task = await desk.work("t", start_at=datetime.fromtimestamp(start, UTC))
    assert "Waiting to start at 2027-01-15" in (await reaches(task, "waiting")).reason
    crew.staying("supervisor")[0].kill()
    await crew.supervisor()
    await task.result()
    assert 0 <= desk.started_at["t"] - start < 0.1


@simulated
async def test_a_start_after_the_senders_deadline_fails_at_once(crew):
    desk = await open_desk(crew)
    with pytest.raises(TaskFailed, match="after its deadline of 60 s"):
        await (await desk.work("t", start_at=timedelta(days=1), deadline=60)).result(timeout=5)


@simulated
async def test_a_task_that_is_cancelled_before_its_start_never_runs(crew):
    desk = await open_desk(crew)
    await reaches(task := await desk.work("t", start_at=timedelta(minutes=2)), "waiting")
    await task.cancel()
    await is_cancelled(task)
    await (await desk.work("past", start_at=timedelta(days=-1))).result(timeout=5)
    await asyncio.sleep(125)
    assert desk.started == ["past"]


def start_in(text):
    return Request.from_wire(TaskRequest(task_description="x", parameters={"jitney.start_at": text})).start_at


@pytest.mark.parametrize("text", ["2027-01-15T09:00:00+01:00", "2027-01-15T08:00Z", "1800000000", "1800000000.0"])
def test_a_producer_gives_a_time_with_its_zone_or_seconds(text):
    assert start_in(text) == 1_800_000_000


@pytest.mark.parametrize("text", ["2027-01-15T09:00", "tomorrow", "3600", "1800000000000", "nan", ""])
def test_a_start_that_could_be_misread_is_refused(text):
    with pytest.raises(InputError, match="start_at"):
        start_in(text)

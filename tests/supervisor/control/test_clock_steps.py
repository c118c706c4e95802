"""Timeouts, retry delays, rate limits and breakers keep their lengths when a wall clock is set."""

import asyncio
import itertools

import pytest

from jitney import App, TaskFailed, ToolError
from jitney_core.models.pacing import Pacer, Turn
from jitney_core.process import clock
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import open_desk
from tests.support.waiting import until

either_way = pytest.mark.parametrize("error", [120, -120])


@either_way
@simulated
async def test_a_step_times_out_after_its_timeout(crew, error):
    desk = await open_desk(crew)
    step = {"id": "slow", "skills": "work", "input": {"seconds": 500}, "timeout": 20, "retries": 0}
    task, began = await desk.client.submit(plan={"steps": [step]}), clock.monotonic()
    for share in (0.5, 1):
        await asyncio.sleep(5)
        crew.staying("supervisor")[0].clock_error = share * error
    with pytest.raises(TaskFailed, match="timeout of 20 s"):
        await task.result()
    assert 20 <= clock.monotonic() - began < 22


@either_way
@simulated
async def test_a_retry_comes_after_its_delay(crew, error):
    desk = await open_desk(crew, backoff_seconds=20)
    task = await desk.client.submit(skills="fragile", parameters={"final": False})
    await until(lambda: desk.paid)
    began = clock.monotonic()
    await asyncio.sleep(5)
    crew.staying("supervisor")[0].clock_error, desk.broken = error, False
    await task.result()
    assert 19 <= clock.monotonic() - began < 27


@either_way
@pytest.mark.parametrize("instances", [1, 2])
@simulated
async def test_calls_keep_to_their_rate(crew, error, instances):
    app, times = App("desk"), []

    @app.tool(effect="read", rate="12/minute")
    async def look() -> None:
        times.append(clock.monotonic())

    client = await crew.open()
    crew.promises.tool_runs = lambda call: None  # These calls belong to no task.
    services = [await crew.tools(app) for _ in range(instances)]
    calls = asyncio.gather(*(client.tools.call("look", {}) for _ in range(6)))
    await until(lambda: len(times) == 2)
    services[0].clock_error = error
    await calls
    assert all(4.9 <= later - earlier < 11 for earlier, later in itertools.pairwise(times))


@either_way
@simulated
async def test_a_breaker_stays_open_for_its_time(crew, error):
    app, times = App("desk"), []

    @app.tool(effect="read", breaker=1, retries=0)
    async def look() -> None:
        times.append(clock.monotonic())
        raise ToolError("It is down.", kind="transient")

    client = await crew.open(tools={"breaker_seconds": 20})
    crew.promises.tool_runs = lambda call: None  # These calls belong to no task.
    service = await crew.tools(app)
    while len(times) < 3:
        with pytest.raises(ToolError):
            await client.tools.call("look", {})
        service.clock_error = error
        await asyncio.sleep(1)
    assert all(20 <= later - earlier < 22 for earlier, later in itertools.pairwise(times))


@either_way
@simulated
async def test_a_models_turns_stay_evenly_spaced(crew, error):
    await crew.open()
    pacer, node = Pacer(crew.upstream.store), crew.upstream
    await node.spawn(pacer.take(Turn("default", 10)))
    node.clock_error = error
    assert await node.spawn(pacer.take(Turn("default", 10))) == pytest.approx(10, abs=0.1)

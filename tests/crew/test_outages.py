"""Processes that die or are away, and servers that cannot be reached."""

import json
import sys

import pytest

from tests.crew.rig import DEPOT, scene_of
from tests.support.crew import JITNEY, Crew
from tests.support.servers import free_port
from tests.support.waiting import until

# When the crash comes, the first have ended and the rest are in the middle of a step.
GATES = {f"parcel-{number}": "early" if number < 6 else "late" for number in range(18)}


async def submit(depot, parcel, gate):
    await depot.client.submit(playbook="parcel_run", parameters={"parcel": parcel, "gate": gate}, task_id=parcel)


async def reach_the_middle(depot):
    depot.open_gate("early")
    await until(lambda: len(depot.notes("stamped")) >= len(GATES), 90)
    await depot.outcome("parcel-0")


async def check_that_each_ended_once(depot, parcels):
    for parcel in parcels:
        assert json.loads((await depot.outcome(parcel)).result_data or "null") == parcel
        assert len(await depot.journal(parcel, "ended")) == 1
        assert [event.step for event in await depot.journal(parcel, "step_succeeded")] == ["weigh", "post", "confirm"]
    assert sorted(depot.notes("stamps")) == sorted(parcels)


async def test_every_task_ends_once_after_the_embedded_process_is_killed(backend, tmp_path):
    with Crew(tmp_path, backend | {"lease_seconds": 2}) as crew:
        async with scene_of(crew) as depot:
            arguments = map(json.dumps, [crew.settings, GATES])
            program = crew.start("embedded", sys.executable, DEPOT.with_name("embedded.py"), *arguments)
            await reach_the_middle(depot)
            program.kill()

            depot.open_gate("late")
            program.launch()
            assert await program.ended() == 0
            await check_that_each_ended_once(depot, GATES)


async def test_every_task_ends_once_after_the_supervisor_is_killed(empty_depot):
    depot = empty_depot
    supervisor, *_ = await depot.crew.serve_each("supervisor", "worker", "tools")
    for parcel, gate in GATES.items():
        await submit(depot, parcel, gate)
    await reach_the_middle(depot)
    supervisor.kill()

    # Steps finish and tasks arrive while it is away, and it dies again as it works through them.
    depot.open_gate("late")
    newcomers = [f"new-{number}" for number in range(30)]
    for parcel in newcomers:
        await submit(depot, parcel, "late")
    supervisor.launch()
    await until(lambda: len(depot.notes("stamps")) > len(GATES), 90)
    await supervisor.restart()

    await check_that_each_ended_once(depot, [*GATES, *newcomers])


@pytest.mark.parametrize("backend", ["kafka"], indirect=True)
async def test_a_step_waits_while_its_workers_are_away_and_says_so(empty_depot):
    depot = empty_depot
    _, worker = await depot.crew.serve_each("supervisor", "worker", grace_seconds=2)
    first = await depot.client.submit(skills="echo", parameters={"word": "here"})
    assert await first.result(timeout=30) == "here"
    assert await worker.terminate() == 0

    task = await depot.client.submit(skills="echo", parameters={"word": "back"})
    (waiting, *_) = await depot.recorded(task.id, "step_waiting")
    assert "echo" in waiting.reason
    # A skill that was never seen is refused once the grace is over. This one is known, so it waits on.
    unknown = await depot.client.submit(skills="ecko")
    refusal = await depot.outcome(unknown.id)
    assert refusal.state == "refused"
    assert "echo" in refusal.error_message
    status = await task.status()
    assert status.state == "waiting"
    assert "echo" in status.reason

    await worker.restart()
    assert await task.result(timeout=30) == "back"


async def test_an_unreachable_broker_or_store_is_named_without_a_traceback(sqlite_backend, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with Crew(tmp_path, sqlite_backend) as crew:
        for command in (["serve", "supervisor"], ["submit", "hello"]):
            crew.start("bus", JITNEY, *command, bus=f"kafka://{address}")
            crew.start("store", JITNEY, *command, store=f"redis://{address}")
        for process in crew.processes:
            assert await process.ended() == 1
            (line,) = process.output().strip().splitlines()
            assert address in line

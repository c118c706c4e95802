"""One partition of the bus has no leader, and the others do."""

import asyncio

import pytest

from jitney_core.bus import Lane, Topic
from jitney_core.errors import Unreachable
from tests.simulation.bus import MemoryBus
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, open_desk
from tests.support.waiting import until


@pytest.fixture
def leaderless(monkeypatch):
    lanes, land, extents = set(), MemoryBus._land, MemoryBus.extents

    def land_unless_leaderless(bus, lane):
        if lane not in lanes:
            land(bus, lane)
        elif not bus.link.process.dead:
            bus.link.later(0.2, bus._land, lane)

    async def extents_unless_leaderless(bus, asked):
        if lanes.intersection(asked):
            await asyncio.sleep(6)
            raise Unreachable("A partition has no leader.")
        return await extents(bus, asked)

    monkeypatch.setattr(MemoryBus, "_land", land_unless_leaderless)
    monkeypatch.setattr(MemoryBus, "extents", extents_unless_leaderless)
    return lanes


@pytest.mark.parametrize("supervisor_dies", [False, True])
@simulated
async def test_other_tasks_go_on_and_what_was_held_back_is_published_later(crew, leaderless, supervisor_dies):
    desk, held = await open_desk(crew), id_in(0, "held")
    leaderless.add(Lane(Topic.RESULTS, 0))
    await desk.work(held, writes=1)
    await until(lambda: held in crew.promises.tasks and crew.promises.tasks[held].ended)

    others = [await desk.work(id_in(1, name), writes=1) for name in "abc"]
    await until(lambda: all(task.id in crew.promises.results for task in others), timeout=10)
    await asyncio.sleep(30)  # Many commits come after the one that held the result.
    assert held not in crew.promises.results

    if supervisor_dies:
        crew.staying("supervisor")[0].kill()
        await asyncio.sleep(1)
        crew.supervisor()
    leaderless.clear()
    await until(lambda: held in crew.promises.results)
    assert len(desk.paid) == 4


@pytest.mark.parametrize("topic", [Topic.RESULTS, Topic.EVENTS, Topic.CONTROL])
@pytest.mark.parametrize("survivors", [0, 1])
@pytest.mark.parametrize("partition", [0, 1])
@simulated
async def test_a_takeover_and_a_client_go_on_with_the_other_partitions(crew, leaderless, topic, survivors, partition):
    desk = await open_desk(crew, supervisors=1 + survivors, capacity=4)
    leaderless.add(Lane(topic, partition))
    held = await desk.work(id_in(partition, "held"), writes=1)
    await asyncio.sleep(4)
    crew.staying("supervisor")[0].kill()
    if not survivors:
        await crew.supervisor()

    await asyncio.sleep(6)
    other = await desk.work(id_in(1 - partition, "other"), writes=1)
    assert await other.result(timeout=15) == other.id
    leaderless.clear()
    await until(lambda: held.id in crew.promises.results, timeout=30)
    later = await desk.work(id_in(partition, "later"), seconds=10)
    assert (await later.result(timeout=20), len(desk.paid)) == (later.id, 2)

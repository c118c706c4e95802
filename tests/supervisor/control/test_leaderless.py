"""One partition of the bus has no leader, and the others do."""

import asyncio
from dataclasses import replace

import pytest

from jitney import App, Client, Context
from jitney.client.direct import DirectTransport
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


@pytest.mark.parametrize("supervisor_is_up", [False, True])
@simulated
async def test_a_supervisor_does_not_wait_for_the_inbox_of_a_process_that_it_does_not_know(
    crew, leaderless, supervisor_is_up
):
    desk, other = await open_desk(crew, partitions=4), App("other")
    other.agent(lambda: None, name="idle")
    [supervisor] = crew.staying("supervisor")
    supervisor.bus.link.deaf_until = asyncio.get_running_loop().time() + 0.5
    stranger = await crew.worker(other)
    leaderless.add(Lane(Topic.INBOX, stranger.role.address.partition))
    if supervisor_is_up:  # It has missed the only heartbeat that had the manifest.
        for record in crew.broker.logs[Lane(Topic.PRESENCE, 0)]:
            if record.key == stranger.role.address.id.encode():
                crew.broker.logs[record.lane][record.offset] = replace(record, value=b"")
    else:
        supervisor.leave()
        crew.supervisor()
    await asyncio.sleep(3)
    assert await (await desk.work("t")).result(timeout=10) == "t"


@simulated
async def test_a_client_hears_of_other_tasks_while_one_subscription_cannot_be_sent(crew, leaderless):
    desk = await open_desk(crew, capacity=2)
    held, other = [await desk.work(id_in(number, "t"), seconds=5) for number in (0, 1)]
    leaderless.add(Lane(Topic.CONTROL, 0))
    crew.beside(held.result())
    await asyncio.sleep(1)
    began_at = asyncio.get_running_loop().time()
    assert await other.result() == other.id
    assert asyncio.get_running_loop().time() - began_at < 5


@simulated
async def test_a_worker_streams_to_other_readers_while_one_cannot_be_reached(crew, leaderless):
    app = App("radio")

    @app.agent(capacity=2)
    async def count(ctx: Context) -> None:
        for number in range(60):
            await ctx.emit(number)
            await asyncio.sleep(1)

    async def listen(client, heard):
        async for chunk in (await client.submit(skills="count")).stream():
            heard.append(chunk.data)

    await crew.open()
    await asyncio.gather(crew.worker(app), crew.supervisor())
    first, second = [], []
    crew.beside(listen(crew.client, first))
    await until(lambda: len(first) > 5)
    leaderless.add(max((Lane(Topic.CHUNKS, it) for it in (0, 1)), key=lambda lane: len(crew.broker.logs[lane])))
    crew.beside(listen(Client(DirectTransport(crew.upstream.bus, crew.upstream.store, crew.settings)), second))
    await until(lambda: len(second) > 5, timeout=20)
    assert len(first) < 10
    leaderless.clear()
    await until(lambda: len(first) > 20)
    assert first == list(range(len(first)))

"""A process that runs and cannot work: its work moves within three leases, and tasks say what they wait for."""

import asyncio

import pytest

from jitney import Context
from jitney_core.crew.mailbox import who_is_working
from jitney_core.process import clock
from jitney_core.services.blobs import GET_CHUNK, Blobs, ChunkName, StoredChunks
from jitney_core.services.operations import Caller
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import Desk, id_in, open_desk
from tests.support.waiting import until

THREE_LEASES = 15


def deafen(node, seconds=600):
    node.bus.link.deaf_until = clock.monotonic() + seconds


def cut_from_store(node, seconds=600):
    node.store.link.cut_until = clock.monotonic() + seconds


async def all_end(tasks, seconds=THREE_LEASES):
    await asyncio.gather(*(task.result(seconds) for task in tasks))


async def in_both_partitions(desk, name):
    return [await desk.work(id_in(partition, name), writes=1) for partition in (0, 1)]


async def working(crew, role):
    return [it for it in await who_is_working(crew.upstream.bus) if it.role == role]


async def says(task, words):
    async def is_the_reason():
        return words in (await task.status()).reason

    await until(is_the_reason, timeout=THREE_LEASES)
    return await task.status()


@pytest.mark.parametrize("cut", [cut_from_store, deafen])
@simulated
async def test_a_supervisor_that_is_cut_off_gives_up_its_partitions_and_gets_a_share_when_it_is_back(crew, cut):
    desk = await open_desk(crew, supervisors=2)
    cut(crew.staying("supervisor")[0], 40)
    await all_end(await in_both_partitions(desk, "during"))
    await asyncio.sleep(20)
    assert [sorted(it.partitions) for it in await working(crew, "supervisor")] == [[0, 1]]
    await asyncio.sleep(30)
    assert sorted(list(it.partitions) for it in await working(crew, "supervisor")) == [[0], [1]]
    await all_end(await in_both_partitions(desk, "after"))
    assert len(desk.paid) == len(set(desk.paid)) == 4


@simulated
async def test_steps_that_were_sent_to_a_deaf_worker_move_and_count_as_no_crash(crew):
    desk = await open_desk(crew, workers=2, capacity=4)
    deafen(crew.staying("worker")[0], 30)
    tasks = [await desk.work(f"t{number}", writes=1) for number in range(6)]
    await all_end(tasks)
    lost = [event.data for task in tasks for event in await task.journal() if event.kind == "attempt_lost"]
    assert lost and all("could not read its inbox" in it["reason"] and not it.get("crash") for it in lost)
    assert sorted(worker.state for worker in await desk.client.workers()) == ["cut_off", "ready"]
    await asyncio.sleep(30)  # It now reads the old assignments.
    assert [worker.state for worker in await desk.client.workers()] == ["ready", "ready"]
    assert len(desk.paid) == 6


@pytest.mark.parametrize("cut", [cut_from_store, deafen])
@simulated
async def test_calls_go_to_the_tool_service_that_can_serve_them(crew, cut):
    desk = await open_desk(crew, capacity=8)
    cut(await crew.tools(desk.app), 30)
    await all_end([await desk.work(f"t{number}", writes=1) for number in range(8)])
    await asyncio.sleep(40)
    assert len(desk.paid) == 8


@pytest.mark.parametrize("cut", [cut_from_store, deafen])
@simulated
async def test_requests_go_to_the_memory_service_that_can_serve_them(crew, cut):
    client = await crew.open()
    blob = await Blobs(StoredChunks(crew.upstream.store)).put(b"kept", 600)
    await crew.memory()
    cut(await crew.memory())
    async with asyncio.timeout(THREE_LEASES):
        asked = [client._transport.request(GET_CHUNK, ChunkName(blob, 0), Caller()) for _ in range(8)]
        assert await asyncio.gather(*asked) == [b"kept"] * 8


@simulated
async def test_a_process_that_only_stood_still_is_not_cut_off(crew):
    await open_desk(crew)
    [node] = crew.staying("worker")
    node.role.health.observers.append(lambda: crew.fail(AssertionError(node.role.health.fault)))
    node.freeze()
    await asyncio.sleep(60)
    node.thaw()
    await asyncio.sleep(10)
    assert len(await working(crew, "worker")) == 1


@pytest.mark.parametrize("role", ["supervisor", "worker", "tools"])
@pytest.mark.parametrize("steps", [(600, 0), (-600,), (600,)])
@simulated
async def test_a_step_of_one_wall_clock_neither_stalls_the_crew_nor_ends_a_lease(crew, role, steps):
    desk = await open_desk(crew, capacity=4)
    running = await desk.work("running", seconds=10, writes=1)
    for error in steps:
        await asyncio.sleep(3)
        crew.staying(role)[0].clock_error = error
    await all_end(await in_both_partitions(desk, "after"), 2)
    await running.result(30)
    assert desk.started.count("running") == 1


@simulated
async def test_a_dead_workers_lease_ends_although_the_clock_was_set_back(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=2)
    await until(lambda: desk.started)
    crew.staying("worker")[0].kill()
    crew.staying("supervisor")[0].clock_error = -600
    await crew.worker(desk.app)
    await all_end([task])


@simulated
async def test_a_task_says_when_its_service_is_absent_or_cut_off_and_stops_saying_so(crew):
    desk = await open_desk(crew)
    crew.staying("tools")[0].kill()
    task = await desk.work("t", writes=1, seconds=4)
    status = await says(task, "No tools service is running")
    assert [(step.state, step.reason in status.reason) for step in status.steps] == [("running", True)]
    cut_from_store(await crew.tools(desk.app), 20)
    await says(task, "cut off from the bus or the store")
    await until(lambda: desk.paid, timeout=60)
    await asyncio.sleep(2)
    assert ((status := await task.status()).state, status.reason) == ("running", "")


@simulated
async def test_only_the_task_that_waits_for_a_rate_limit_says_so(crew):
    desk = Desk()

    @desk.app.tool(effect="read", rate="1/minute")
    async def quote() -> int:
        return 7

    @desk.app.agent
    async def buyer(ctx: Context):
        return [await ctx.call(quote), await ctx.call(quote)]

    desk.client = await crew.open()
    for start in (crew.tools(desk.app), crew.worker(desk.app), crew.supervisor()):
        await start
    limited, other = await desk.client.submit(skills="buyer"), await desk.work("other", seconds=30)
    await says(limited, "Waiting for the rate limit of tool 'quote'.")
    assert (await other.status()).reason == ""
    assert await limited.result(70) == [7, 7]


@pytest.mark.parametrize("fault", [cut_from_store, lambda node: node.kill()])
@simulated
async def test_running_and_queued_tasks_say_that_there_is_no_supervisor(crew, fault):
    desk = await open_desk(crew)
    running, queued = await desk.work("running", seconds=100), await desk.work("queued")
    await says(queued, "free slot")
    fault(crew.staying("supervisor")[0])
    await says(queued, "Its supervisor has not answered")
    for task in (running, queued):
        assert "free slot" not in repr(await says(task, "No supervisor is running"))
    assert "supervisor" in [it.role for it in await desk.client._transport.absent_roles()]

import asyncio

import pytest

from jitney import InputError, TaskNotFound, Unreachable
from jitney.client.direct import following, subscriber
from jitney.roles import ROLES
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.settings import load_settings
from jitney_core.tasks.repository import TaskRepository
from jitney_core.wire import AgentMessage, TaskRequest
from jitney_core.wire.partitioning import partition_of
from tests.api.shop import HELD
from tests.support.waiting import until

CHAIN = {
    "steps": [
        {"id": "s0", "skills": "hold"},
        *({"id": f"s{number}", "skills": "echo", "after": [f"s{number - 1}"]} for number in range(1, 6)),
    ]
}


async def collect(task, after=0):
    return [event async for event in task.events(after=after)]


async def test_events_are_the_past_and_then_the_present_without_gaps(client, shop):
    task = await client.submit(plan=CHAIN)
    await shop.holding.wait()
    live = []
    async for event in task.events():
        live.append(event)
        shop.release.set()
    assert [event.number for event in live] == list(range(1, len(live) + 1))
    assert (live[0].kind, live[-1].kind, live[-1].data["state"]) == ("admitted", "ended", "succeeded")
    assert await collect(client.task(task.id)) == live
    assert await collect(task, after=3) == live[3:]
    assert await collect(task, after=len(live)) == []


async def test_a_reader_that_falls_behind_loses_no_event(local, shop, monkeypatch):
    monkeypatch.setattr(subscriber, "_MESSAGES_KEPT", 1)
    task = await local.submit(plan=CHAIN)
    events = task.events()
    first = await anext(events)
    shop.release.set()
    await task.result(30)
    assert [first, *[event async for event in events]] == await collect(task)


async def test_status_tells_queued_from_waiting_from_done(lonely, start):
    task = await lonely.submit("hello", skills="echo", tenant="acme", priority=4)
    queued = await lonely.task(task.id).status()
    assert (queued.state, queued.admitted_at) == ("waiting", None)
    assert (queued.text, queued.tenant, queued.priority) == ("hello", "acme", 4)

    async def admitted():
        return (status := await task.status()).admitted_at and status

    async with start("supervisor"):
        assert "echo" in (await until(admitted)).reason
    assert not (await admitted()).state.final  # From the journal alone.

    async with start(*ROLES):
        await task.result(30)
    done = await task.status()
    assert (done.state, [step.state for step in done.steps]) == ("succeeded", ["succeeded"])


async def test_a_task_queued_on_another_partition_is_found(lonely, backend):
    bus = await open_bus(load_settings(**backend))
    lane = Lane(Topic.TASKS, (partition_of("stray", bus.partitions) + 1) % bus.partitions)
    message = AgentMessage(task_id="stray", task_request=TaskRequest(task_description="hello"))
    values = [b"\xff stray", None, message.SerializeToString()]
    await bus.publish([Outgoing(lane, None, value) for value in values])
    await bus.close()
    assert (await lonely.task("stray").status()).text == "hello"
    with pytest.raises(TaskNotFound):
        await lonely.task("stra").status()


async def test_tasks_are_listed_newest_first_in_pages_and_filtered(client):
    for number in range(12):
        way = {"playbook": "order_status"} if number % 4 == 0 else {"skills": "echo"}
        await (await client.submit(task_id=f"t{number}", tenant="ab"[number % 2], **way)).result(30)

    async def ids(**filters):
        return [int(task.id[1:]) for task in await client.tasks(**filters)]

    pages = [await ids(limit=5), await ids(limit=5, after="t7"), await ids(limit=5, after="t2")]
    assert pages == [[11, 10, 9, 8, 7], [6, 5, 4, 3, 2], [1, 0]]
    assert await ids(tenant="b", limit=2, after="t8") == [7, 5]
    assert await ids(playbook="order_status", state="succeeded", limit=1, after="t4") == [0]
    assert await ids(state="failed") == await ids(tenant="") == []
    with pytest.raises(InputError, match="no state 'done'"):
        await ids(state="done")
    with pytest.raises(TaskNotFound):
        await ids(after="t99")


async def test_workers_show_their_agents_and_load_and_hide_the_built_in_one(client):
    await client.submit(**HELD)

    async def busy():
        workers = await client.workers()
        return any(agent.load for worker in workers for agent in worker.agents) and workers

    [worker] = await until(busy)
    assert (worker.app, worker.version, worker.state) == ("shop", "1", "ready")
    assert {agent.name: agent.load for agent in worker.agents} == {"echo": 0, "hold": 1, "post": 0, "count": 0}


async def test_waits_outlast_an_outage_of_the_store(local, shop, monkeypatch):
    failed_reads = []

    async def down(self, task_id):
        failed_reads.append(task_id)
        raise Unreachable("The store did not answer.")

    task = await local.submit(plan=CHAIN)
    await shop.holding.wait()
    monkeypatch.setattr(following, "_FIRST_POLL_SECONDS", 0.01)
    with monkeypatch.context() as outage:
        outage.setattr(TaskRepository, "summary", down)
        outage.setattr(TaskRepository, "journal", down)
        waits = asyncio.gather(task.result(30), collect(task))
        await until(lambda: len(failed_reads) > 4)
    shop.release.set()
    value, events = await waits
    assert (value, events) == (None, await collect(task))

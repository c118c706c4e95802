"""Workers that join, drain, block, freeze and die, under one supervisor."""

import asyncio
import uuid

import pytest

from jitney import TaskFailed
from tests.crew.faults.rig import (
    FULL_SIZE,
    LEASE_SECONDS,
    TIMEOUT_SECONDS,
    YARD,
    check_each_was_posted_once,
    eventually,
    lag_is_gone,
    outlast_the_lease,
    post,
    started,
)
from tests.crew.rig import scene_of
from tests.support.crew import Crew
from tests.support.servers.namespaces import delete_namespace


@pytest.fixture(scope="module")
def crew(kafka_url, redis_url, tmp_path_factory):
    namespace = f"test-{uuid.uuid4().hex[:12]}"
    settings = {"bus": kafka_url, "store": redis_url, "namespace": namespace, "partitions": 1}
    with Crew(tmp_path_factory.mktemp("yard"), settings | {"lease_seconds": LEASE_SECONDS}, app=YARD) as crew:
        yield crew
    delete_namespace(namespace, kafka_url, redis_url)


@pytest.fixture
async def yard(crew):
    """The supervisor and the tool service stay. Each test brings its own workers."""
    if not crew.processes:
        await crew.serve_each("supervisor", "tools")
    async with scene_of(crew) as scene:
        yield scene
    print(crew.logs())
    await asyncio.gather(*(worker.terminate() for worker in crew.processes[2:]))


async def stalled_workers(yard):
    return [worker for worker in await yard.client.workers() if worker.state == "stalled"]


async def test_a_new_worker_takes_waiting_work_and_disturbs_no_long_step(yard):
    first = await yard.crew.serve("worker")
    long = [f"long-{number}" for number in range(4)]
    for id in long:
        await post(yard, id, during="long")
    await eventually(lambda: set(long) <= set(yard.notes("stamps")))
    waiting = await post(yard, "waiting")

    second = await yard.crew.serve("worker")
    await waiting.result(TIMEOUT_SECONDS)
    assert yard.notes("waiting") == [str(second.pid)]

    yard.open_gate("long")
    await check_each_was_posted_once(yard, long)
    assert [yard.notes(id) for id in long] == [[str(first.pid)]] * 4
    await lag_is_gone(yard)


async def test_sigterm_starts_nothing_new_and_finishes_or_hands_back_what_runs(yard):
    leaving = await yard.crew.serve("worker", drain_seconds=3)
    await post(yard, "quick", after="quick-gate")
    await post(yard, "slow", after="slow-gate")
    await eventually(lambda: yard.notes("quick-gate") and yard.notes("slow-gate"))

    leaving.ask_to_stop()
    await eventually(lambda: "draining" in leaving.output())
    yard.open_gate("quick-gate")
    await post(yard, "new")
    staying = yard.crew.launch("worker")
    assert await leaving.ended() == 0
    yard.open_gate("slow-gate")

    await check_each_was_posted_once(yard, ["quick", "slow", "new"])
    old, new = str(leaving.pid), str(staying.pid)
    assert [yard.notes(id) for id in ("quick", "slow", "new")] == [[old], [old, new], [new]]
    assert await yard.journal("slow", "step_handed_back")
    assert not await yard.journal("slow", "attempt_lost")


async def test_neither_a_blocked_event_loop_nor_a_blocking_tool_is_taken_for_dead(yard):
    await yard.crew.serve("worker")
    await post(yard, "neighbour", during="unblock")
    await eventually(lambda: "neighbour" in yard.notes("stamps"))
    blocking = await yard.client.submit(skills="block", parameters={"gate": "unblock"})

    await eventually(lambda: stalled_workers(yard))
    await outlast_the_lease(30 / LEASE_SECONDS if FULL_SIZE else 2)
    yard.open_gate("unblock")

    await blocking.result(TIMEOUT_SECONDS)
    await check_each_was_posted_once(yard, ["neighbour"])
    for id in (blocking.id, "neighbour"):
        assert len(yard.notes(id)) == 1
        assert not await yard.journal(id, "attempt_lost")


async def test_a_frozen_workers_steps_move_and_it_wakes_too_late_to_write_or_report(yard):
    frozen = await yard.crew.serve("worker")
    await post(yard, "unwritten", before="thaw")
    await post(yard, "written", after="thaw")
    await eventually(lambda: yard.notes("unwritten") and yard.notes("thaw"))
    frozen.freeze()
    try:
        await yard.crew.serve("worker", app=f"{YARD}:newer")
        yard.open_gate("thaw")
        await check_each_was_posted_once(yard, ["unwritten", "written"])
    finally:
        frozen.thaw()

    assert await frozen.terminate() == 0  # By now it has done all that it ever will.
    await lag_is_gone(yard)
    assert await check_each_was_posted_once(yard, ["unwritten", "written"]) == {"unwritten": "2", "written": "2"}


async def test_a_killed_workers_unfinished_step_resumes_and_a_later_finished_one_is_not_repeated(yard):
    worker = await yard.crew.serve("worker", lease_seconds=20)  # Long enough that its lifeline always tells first.
    await post(yard, "earlier", after="earlier-gate")
    await eventually(lambda: yard.notes("earlier-gate"))
    await (await post(yard, "later")).result(TIMEOUT_SECONDS)

    worker.kill()
    yard.open_gate("earlier-gate")
    await worker.restart()

    await check_each_was_posted_once(yard, ["earlier", "later"])
    assert [len(yard.notes(id)) for id in ("earlier", "later")] == [2, 1]
    [lost] = await yard.journal("earlier", "attempt_lost")
    assert " died." in str(lost)


async def test_a_step_that_kills_its_workers_fails_and_its_neighbours_do_not(yard):
    worker = await yard.crew.serve("worker")
    innocent = ["innocent-1", "innocent-2"]
    for id in innocent:
        await post(yard, id, after="innocent-gate")
    await eventually(lambda: len(yard.notes("innocent-gate")) == 2)
    killer = await yard.client.submit(skills="kill")
    outcome = asyncio.create_task(killer.result(TIMEOUT_SECONDS))

    for death in range(1, 6):
        await eventually(lambda: outcome.done() or not worker.alive)
        if outcome.done():
            break
        if death == 2:  # From here on, those that were near both crashes run one at a time.
            yard.open_gate("innocent-gate")
        worker.launch()
    with pytest.raises(TaskFailed, match="worker died") as failure:
        await outcome

    assert failure.value.code == "worker_crashed"
    assert 1 < len(yard.notes(killer.id)) <= 3
    await post(yard, "healthy")
    await check_each_was_posted_once(yard, [*innocent, "healthy"])


@pytest.mark.slow
async def test_one_app_is_redeployed_under_load_while_another_stays(yard):
    office = yard.crew.launch("worker", app=f"{YARD}:office")
    old = await yard.crew.serve("worker", drain_seconds=0.2)
    await office.ready()

    async def submit(id, **parameters):
        await yard.client.submit(playbook="post_and_file", parameters=parameters, task_id=id)
        ids.append(id)

    ids = []
    await submit("before")
    await yard.outcome("before")
    await submit("across", after="deployed")
    await started(yard, "across")
    new = yard.crew.launch("worker", app=f"{YARD}:newer")
    while old.alive:
        await submit(f"during-{len(ids)}")
        if new.health_file.exists() and "draining" not in old.output():
            old.ask_to_stop()
            await eventually(lambda: "draining" in old.output())
        await asyncio.sleep(0.05)
    yard.open_gate("deployed")
    await submit("after")

    results = await check_each_was_posted_once(yard, ids)
    assert [results[id] for id in ("before", "across", "after")] == ["posted by 1", "posted by 2", "posted by 2"]

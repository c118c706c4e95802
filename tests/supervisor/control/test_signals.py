import asyncio

import pytest

from jitney import TaskFailed
from jitney_core.bus import Topic
from jitney_core.tasks import events
from jitney_core.wire import AgentMessage, ControlSignal
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, is_cancelled, open_desk, reaches
from tests.support.waiting import until


@pytest.mark.parametrize("signal", [("cancel",), ("pause",), ("resume",), ("set_priority", 5)], ids=lambda it: it[0])
@simulated
async def test_every_signal_is_answered_whatever_has_become_of_its_task(crew, signal):
    desk = await open_desk(crew)
    await (await desk.work("finished")).result()
    await reaches(await desk.work("open", seconds=60), "running")
    name, *arguments = signal
    outcomes = [await getattr(desk.client.task(id), name)(*arguments) for id in ("open", "finished", "unknown")]
    assert outcomes == ["applied", "already_finished", "unknown_so_far"]


@simulated
async def test_a_repeated_signal_does_not_undo_a_later_one(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=60)
    pause = AgentMessage(task_id="t", message_id="pause", control=ControlSignal(type=ControlSignal.PAUSE))
    await crew.publish(Topic.CONTROL, pause)
    await task.resume()
    await crew.publish(Topic.CONTROL, pause)
    await until(lambda: len(crew.promises.answers["pause"]) == 2)
    assert (await task.status()).state == "running"


@simulated
async def test_a_priority_and_a_pause_that_come_early_are_kept_for_their_task(crew):
    desk = await open_desk(crew)
    await desk.client.task("t").set_priority(7)
    await desk.client.task("t").pause()
    task = await desk.work("t", priority=1, deadline=5)
    await asyncio.sleep(20)
    assert ((await reaches(task, "paused")).priority, desk.started) == (7, [])
    await task.resume()
    assert await task.result() == "t"


@simulated
async def test_a_paused_step_gives_up_its_slot_at_its_gate_and_resumes_from_its_checkpoints(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=1, writes=3, deadline=20)
    await until(lambda: desk.paid)
    await task.pause()
    assert await (await desk.work("other")).result(3) == "other"
    await asyncio.sleep(60)  # The deadline stands still.
    assert desk.paid == ["t 0"]
    await task.resume()
    await task.result()
    assert desk.paid == ["t 0", "t 1", "t 2"]


@simulated
async def test_a_pause_has_an_expiry_of_its_own(crew):
    desk = await open_desk(crew, pause_seconds=10)
    await desk.client.task("t").pause()
    with pytest.raises(TaskFailed) as failed:
        await (await desk.work("t")).result(12)
    assert failed.value.code == "pause_expired"


@simulated
async def test_a_bulk_cancel_takes_what_matches_and_nothing_that_comes_later(crew):
    desk = await open_desk(crew, workers=0, supervisors=2)
    ours = [await desk.work(f"a{number}", tenant="acme", labels={"batch": "1"}) for number in range(6)]
    spared = [await desk.work("b", tenant="bolt", labels={"batch": "1"}), await desk.work("c", tenant="acme")]
    await reaches(spared[-1], "planning")
    assert await desk.client.cancel_all(tenant="acme", labels={"batch": "1"}) == 6
    spared.append(await desk.work("later", tenant="acme", labels={"batch": "1"}))
    crew.worker(desk.app)
    for task in ours:
        await is_cancelled(task)
    assert [await task.result() for task in spared] == ["b", "c", "later"]


@pytest.mark.parametrize("sender", ["client", "producer"])
@simulated
async def test_a_bulk_cancel_that_is_read_late_spares_what_was_submitted_after_it(crew, sender):
    desk = await open_desk(crew)
    crew.staying("supervisor")[0].kill()
    earlier = [await desk.work(f"earlier{number}", seconds=60, tenant="acme") for number in range(6)]
    if sender == "client":
        await desk.client.cancel_all(tenant="acme")
    else:
        await crew.publish(Topic.CONTROL, AgentMessage(control=ControlSignal(selector={"tenant": "acme"})), partition=0)
        await asyncio.sleep(1)
    later = [await desk.work(f"later{number}", tenant="acme") for number in range(6)]
    crew.supervisor()
    for task in earlier:
        await is_cancelled(task)
    assert [await task.result() for task in later] == [task.id for task in later]


@simulated
async def test_a_bulk_cancel_covers_unread_tasks_across_a_restart(crew):
    desk = await open_desk(crew, max_open_tasks=1)
    blocker = await desk.work("blocker", seconds=500)
    await reaches(blocker, "running")
    unread = [await desk.client.submit(playbook="chore") for _ in range(5)]
    spared = await desk.work("spared")
    assert await desk.client.cancel_all(playbook="chore") == 0
    crew.staying("supervisor")[0].kill()
    crew.supervisor()
    await blocker.cancel()
    for task in unread:
        await is_cancelled(task)
    await spared.result()
    assert desk.started == ["blocker", "spared"]


@simulated
async def test_no_task_starts_that_is_read_in_one_batch_with_the_bulk_cancel_that_covers_it(crew):
    desk = await open_desk(crew, capacity=8)
    [supervisor] = crew.staying("supervisor")
    supervisor.freeze()
    tasks = [await desk.work(f"t{number}", tenant="acme") for number in range(8)]
    cancelling = asyncio.create_task(desk.client.cancel_all(tenant="acme"))
    await asyncio.sleep(1)
    supervisor.thaw()
    await cancelling
    for task in tasks:
        await is_cancelled(task)
    assert desk.started == []


@simulated
async def test_a_bulk_priority_reorders_tasks_read_and_unread(crew):
    desk = await open_desk(crew, max_open_tasks=3, partitions=1)
    await desk.work("first", seconds=5)
    tasks = [await desk.work(id, seconds=1, tenant=id[0]) for id in ("a1", "b1", "b2", "a2")]
    await reaches(tasks[1], "waiting")
    assert await desk.client.set_priority_all(9, tenant="b") == 1
    await tasks[-1].result()
    assert desk.started == ["first", "b1", "b2", "a1", "a2"]


@simulated
async def test_a_bulk_priority_does_not_undo_a_later_one_for_a_task_that_was_still_unread(crew):
    desk = await open_desk(crew, max_open_tasks=1)
    await reaches(await desk.work("blocker", seconds=5), "running")
    task = await desk.work("t", tenant="acme")
    await desk.client.set_priority_all(-9, tenant="acme")
    await task.set_priority(9)
    await task.result()
    assert (await task.status()).priority == 9


@simulated
async def test_a_bulk_cancel_outlasts_a_backlog_that_holds_a_task_on_the_wrong_partition(crew):
    desk = await open_desk(crew, max_open_tasks=1, lease_seconds=50)
    blocker = await desk.work("blocker", seconds=1_000)
    await reaches(blocker, "running")
    message = AgentMessage(task_id=id_in(0, "t"))
    message.task_request.skills, message.task_request.tenant = "work", "acme"
    await crew.publish(Topic.TASKS, message, partition=1)
    await desk.client.cancel_all(tenant="acme")
    await until(lambda: message.task_id in crew.promises.results, timeout=1_100)
    await is_cancelled(desk.client.task(message.task_id))
    assert not crew.promises.events(message.task_id, events.StepAssigned)

import asyncio

from jitney_core.bus import Topic
from jitney_core.process.background import Background
from jitney_core.services.blobs import GET_CHUNK, ChunkName
from jitney_core.services.client import ServiceClient
from jitney_core.services.operations import Caller
from jitney_core.tasks import events
from jitney_core.wire import Address, AgentMessage, ControlSignal, Presence
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, is_cancelled, open_desk, reaches
from tests.support.waiting import until


@simulated
async def test_a_cancel_that_comes_before_its_task_is_kept_for_it_across_a_restart(crew):
    desk = await open_desk(crew)
    assert await desk.client.task("t").cancel("too early") == "unknown_so_far"
    crew.staying("supervisor")[0].kill()
    crew.supervisor()
    assert "too early" in str(await is_cancelled(await desk.work("t")))
    assert desk.started == []


@simulated
async def test_cancel_reaches_a_task_that_is_being_planned(crew):
    desk = await open_desk(crew)
    task = await desk.client.submit(playbook="not_deployed_yet")
    await reaches(task, "planning")
    assert await task.cancel() == "applied"
    await is_cancelled(task)


@simulated
async def test_cancel_reaches_a_waiting_task_and_a_running_one_whose_slot_is_then_free(crew):
    desk = await open_desk(crew)
    running, waiting = await desk.work("running", seconds=500), await desk.work("waiting")
    last = await desk.work("last")
    await reaches(waiting, "waiting")
    assert [await waiting.cancel(), await running.cancel()] == ["applied", "applied"]
    await is_cancelled(running)
    assert await last.result(2) == "last"
    assert (desk.started, desk.interrupted) == (["running", "last"], ["running"])


@simulated
async def test_cancel_interrupts_a_tool_and_a_person_is_asked_what_became_of_the_write(crew):
    desk = await open_desk(crew)
    task = await desk.client.submit(skills="slow_write")
    await asyncio.sleep(1)
    await task.cancel()
    [write] = (await is_cancelled(task)).partial["writes"]
    [review] = await until(desk.client.reviews.list)
    await asyncio.sleep(10)
    assert (write["tool"], review.kind, desk.interrupted, desk.paid) == ("pay", "in_doubt", ["slowly"], [])


@simulated
async def test_cancel_withdraws_a_review_so_that_a_late_approval_pays_nothing(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", writes=1, amount=500)
    await reaches(task, "review")
    [review] = await desk.client.reviews.list()
    await task.cancel()
    assert await review.approve() == "already_finished"
    await is_cancelled(task)
    assert (await desk.client.reviews.list(), desk.paid) == ([], [])


@simulated
async def test_cancel_reaches_a_paused_task_and_one_that_is_backing_off(crew):
    desk = await open_desk(crew, backoff_seconds=30)
    await desk.client.task("paused").pause()
    paused, failing = await desk.work("paused"), await desk.client.submit(skills="fragile", parameters={"final": False})
    await until(lambda: crew.promises.events(failing.id, events.AttemptFailed))
    for task in (paused, failing):
        await task.cancel()
        await is_cancelled(task)


@simulated
async def test_cancel_stops_the_children_of_a_sub_plan_on_every_worker(crew):
    desk = await open_desk(crew, workers=2)
    task = await desk.client.submit(plan={"steps": [{"id": "both", "playbook": "pair"}]})
    await until(lambda: len(desk.started) == 2)
    await task.cancel()
    await until(lambda: len(desk.interrupted) == 2, timeout=0.1)
    steps = (await task.status()).steps
    assert [step.state for step in steps] == ["cancelled"] * 3
    assert len({step.worker for step in steps[1:]}) == 2


@simulated
async def test_a_late_plan_cannot_revive_a_cancelled_task(crew):
    desk = await open_desk(crew)
    task = await desk.client.submit(skills="planning", parameters={"seconds": 2})
    await until(lambda: desk.started)
    crew.staying("worker")[0].bus.link.cut_until = asyncio.get_running_loop().time() + 3  # It finishes, unaware.
    await task.cancel()
    await asyncio.sleep(10)
    await is_cancelled(task)
    assert desk.started == ["planner"]


@simulated
async def test_a_task_cancelled_while_everything_was_down_never_runs(crew):
    desk = await open_desk(crew)
    for node in crew.staying("supervisor") + crew.staying("worker"):
        node.kill()
    task = await desk.work(id_in(0, "t"))
    await crew.publish(Topic.CONTROL, AgentMessage(task_id=task.id, control=ControlSignal()), partition=1)
    await crew.worker(desk.app)
    crew.supervisor()
    await is_cancelled(task)
    assert desk.started == []


@simulated
async def test_a_cancel_that_was_stored_and_not_yet_published_survives_a_crash(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=500)
    await asyncio.sleep(3)
    [supervisor] = crew.staying("supervisor")
    supervisor.traps["after commit"] = supervisor.kill
    assert await task.cancel() == "pending"
    assert (crew.promises.tasks["t"].state, desk.interrupted) == ("cancelled", [])
    crew.supervisor()
    await until(lambda: desk.interrupted)


@simulated
async def test_a_cancel_is_not_lost_if_it_comes_just_as_a_service_arrives(crew):
    await crew.open()
    services = ServiceClient(crew.upstream.bus, Address(id="caller"), Background())
    request = asyncio.create_task(services.request(GET_CHUNK, ChunkName("blob", 0), Caller()))
    await asyncio.sleep(0.5)
    services.hear(Presence(address=Address(id="newcomer"), role="tools", lease_seconds=5))
    request.cancel()
    await until(request.cancelled, timeout=1)

"""A client is sent what it waits for, and nothing else. On the virtual clock, a missed message shows as a late poll."""

import asyncio

import pytest

from jitney.client import Client
from jitney.client.direct import DirectTransport
from jitney_core.bus import Topic
from jitney_core.crew.subscriptions import LAPSE_SECONDS, RENEW_SECONDS
from jitney_core.process import clock
from jitney_core.wire import Address, AgentMessage, ControlSignal, Subscription, TaskRequest
from tests.simulation.crew import Node, simulated
from tests.supervisor.control.desk import open_desk
from tests.support.waiting import until


def another_client(crew):
    node = Node(crew, "client")
    return Client(DirectTransport(node.bus, node.store, crew.settings))


def published(crew, topic):
    logs = [log for lane, log in crew.broker.logs.items() if lane.topic is topic]
    return [AgentMessage.FromString(record.value) for log in logs for record in log]


async def lateness_of_result(crew, task):
    await task.result()
    return clock.now() - crew.promises.tasks[task.id].ended_at


async def lateness_of_events(crew, task):
    heard = [(event, clock.now()) async for event in task.events()]
    assert [event.number for event, _ in heard] == [event.number for event in crew.promises.journals[task.id]]
    return heard[-1][1] - heard[-1][0].at


@pytest.mark.parametrize("lateness_of", [lateness_of_result, lateness_of_events])
@pytest.mark.parametrize(("seconds", "dies_after"), [(0.5, None), (40, 5), (2 * LAPSE_SECONDS + 7, None), (170, 140)])
@simulated
async def test_the_submitter_and_a_stranger_hear_of_the_end_at_once(crew, lateness_of, seconds, dies_after):
    desk = await open_desk(crew)
    await (await desk.work("first")).result()
    task = await desk.work("awaited", seconds=seconds)
    waits = asyncio.gather(lateness_of(crew, task), lateness_of(crew, another_client(crew).task(task.id)))
    if dies_after:
        await asyncio.sleep(dies_after)
        crew.staying("supervisor")[0].kill()
        await crew.supervisor()
    assert max(await waits) < 0.5


@simulated
async def test_an_end_between_the_look_at_the_store_and_the_subscription_is_not_missed(crew):
    desk = await open_desk(crew, capacity=20)
    for number in range(20):
        task = await desk.work(f"task-{number}")
        await asyncio.sleep(number * 0.002)
        assert await lateness_of_result(crew, another_client(crew).task(task.id)) < 0.5


@simulated
async def test_only_what_is_awaited_is_copied_and_a_submission_needs_no_further_record(crew):
    desk, upstream = await open_desk(crew), another_client(crew)
    await (await desk.work("first", seconds=1)).result()
    asked = len(published(crew, Topic.CONTROL))
    await upstream.submit(skills="work", task_id="other")
    await (await desk.work("second", seconds=1)).result()
    await until(lambda: "other" in crew.promises.results)

    copies = [(it.task_id, it.WhichOneof("content")) for it in published(crew, Topic.CHUNKS) if it.task_id]
    assert copies == [("first", "task_result"), ("second", "task_result")]
    assert len(published(crew, Topic.CONTROL)) == asked == 1


@simulated
async def test_a_reader_that_has_gone_is_sent_nothing_after_a_while(crew):
    desk = await open_desk(crew)
    task = await desk.work("long", seconds=LAPSE_SECONDS + 2 * RENEW_SECONDS)
    with pytest.raises(TimeoutError):
        await task.result(timeout=1)
    await until(lambda: task.id in crew.promises.results, timeout=3 * LAPSE_SECONDS)
    await asyncio.sleep(1)
    assert not any(it.task_id for it in published(crew, Topic.CHUNKS))


@simulated
async def test_a_bad_address_or_subscription_is_a_dead_letter(crew):
    desk, nowhere = await open_desk(crew), Address(id="reader", partition=2)
    await crew.publish(
        Topic.TASKS, AgentMessage(task_id="a", reply_to=nowhere, task_request=TaskRequest(skills="work"))
    )
    await crew.publish(Topic.CONTROL, AgentMessage(task_id="b", reply_to=nowhere, control=ControlSignal()))
    unknown = Subscription(topic="reports", task_ids=["c"])
    await crew.publish(Topic.CONTROL, AgentMessage(reply_to=Address(id="reader"), subscription=unknown), 0)
    assert await (await desk.work("good", seconds=1)).result() == "good"
    codes = sorted(letter.code for letter in crew.promises.dead_letters.values())
    assert codes == ["bad_reply_to", "bad_reply_to", "wrong_content"]

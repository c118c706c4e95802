"""What becomes of a task that is malformed, repeated, failing or slow, and who is given its steps."""

import asyncio
from itertools import pairwise

import pytest

from jitney import TaskFailed
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage, ControlSignal, TaskResult
from jitney_core.wire.partitioning import partition_of
from tests.support.waiting import until


def echo_request(task_id, word):
    request = Request(skills="echo", parameters={"word": word})
    return AgentMessage(task_id=task_id, task_request=request.to_wire()).SerializeToString()


def one_step(skills, input, **options):
    return {"steps": [{"id": "only", "skills": skills, "input": input, **options}]}


async def publish(depot, topic, task_id, values):
    """On the task's own partition. Returns where each value landed."""
    lane = Lane(topic, partition_of(task_id, 4))
    start = (await depot.bus.extents([lane]))[lane].stop
    await depot.bus.publish([Outgoing(lane, None, value) for value in values])
    return [(topic, lane.partition, start + index) for index in range(len(values))]


async def refusals(depot, origins):
    async def all_there():
        letters = await depot.dead_letters()
        return set(origins) <= letters.keys() and [letters[origin] for origin in origins]

    return await until(all_there)


async def test_bad_records_become_dead_letters_with_reasons_and_the_next_task_runs(depot):
    causes = {
        b"\xff\xff\xff": "agentmessage",
        b"": "empty",
        None: "null",
        echo_request("", "nameless"): "task_id",
        AgentMessage(task_id="r", task_result=TaskResult(success=True)).SerializeToString(): "result",
        echo_request("future", "hello") + AgentMessage(schema_version=2).SerializeToString(): "version",
    }
    *origins, good = await publish(depot, Topic.TASKS, "next", [*causes, echo_request("next", "hello")])

    assert (await depot.outcome("next")).result_data == b'"hello"'
    for letter, (value, cause) in zip(await refusals(depot, origins), causes.items(), strict=True):
        assert cause in letter.reason.lower()
        assert (letter.value if letter.HasField("value") else None) == value
    assert good not in await depot.dead_letters()


async def test_a_doubtful_signal_is_refused_and_cancels_nothing(depot):
    task = await depot.client.submit(skills="counter", parameters={"gate": "doubt"})
    await until(lambda: depot.notes("doubt"))
    signals = [ControlSignal(new_priority=5), ControlSignal(new_priority=0), ControlSignal(type=77)]
    values = [AgentMessage(task_id=task.id, control=signal).SerializeToString() for signal in signals]
    await refusals(depot, await publish(depot, Topic.CONTROL, task.id, [*values, b"\xff", None]))
    depot.open_gate("doubt")
    assert await task.result(timeout=30) == task.id


async def test_an_id_is_one_task_however_often_it_comes_and_other_content_is_refused(depot):
    same, other = echo_request("twice", "one"), echo_request("twice", "another")
    early = await publish(depot, Topic.TASKS, "twice", [same, same, other])
    await depot.outcome("twice")
    late = await publish(depot, Topic.TASKS, "twice", [same, same, other])

    assert all("twice" in letter.reason for letter in await refusals(depot, [early[2], late[2]]))
    assert not {*early[:2], *late[:2]} & (await depot.dead_letters()).keys()
    assert (await depot.outcome("twice")).result_data == b'"one"'
    again = await depot.client.submit(skills="echo", parameters={"word": "one"}, task_id="twice")
    assert await again.result(timeout=30) == "one"
    assert depot.notes("twice") == ["one"]


async def test_a_failing_step_is_tried_again_after_longer_and_longer_pauses(depot):
    task = await depot.client.submit(skills="flaky", parameters={"failures": 2})
    assert await task.result(timeout=30) == 3

    runs = [float(at) for at in depot.notes(task.id)]
    failures = await depot.journal(task.id, "attempt_failed")
    assert all(run >= failure.retry_at for run, failure in zip(runs[1:], failures, strict=True))
    first, second = (later - earlier for earlier, later in pairwise(runs))
    assert first >= 0.2
    assert second >= 0.4


async def test_retries_run_out_and_a_final_failure_gets_none(depot):
    stubborn = await depot.client.submit(plan=one_step("flaky", {"failures": 9}, retries=1))
    with pytest.raises(TaskFailed, match="the line dropped") as raised:
        await stubborn.result(timeout=30)
    assert (raised.value.step, len(depot.notes(stubborn.id))) == ("only", 2)

    final = await depot.client.submit(skills="flaky", parameters={"failures": 9, "final": True})
    with pytest.raises(TaskFailed, match="out of stock") as raised:
        await final.result(timeout=30)
    assert (raised.value.code, len(depot.notes(final.id))) == ("no_stock", 1)


async def test_a_step_past_its_timeout_is_interrupted_and_tried_again(depot):
    task = await depot.client.submit(plan=one_step("counter", {"gate": "slow"}, timeout=0.5, retries=1))
    with pytest.raises(TaskFailed) as raised:
        await task.result(timeout=30)
    assert "timeout" in raised.value.code
    assert len(await depot.journal(task.id, "step_assigned")) == 2
    await until(lambda: depot.notes("interrupted").count(task.id) == len(depot.notes("slow")) > 0)


async def test_a_task_past_its_deadline_fails_and_frees_its_worker(depot):
    task = await depot.client.submit(skills="counter", parameters={"gate": "never"}, deadline=1)
    with pytest.raises(TaskFailed) as raised:
        await task.result(timeout=30)
    assert "deadline" in raised.value.code

    depot.open_gate("free")
    behind = await depot.client.submit(skills="counter", parameters={"gate": "free"})
    assert await behind.result(timeout=30) == behind.id


async def test_a_step_goes_to_the_best_qualified_agent_and_the_journal_says_why(depot):
    task = await depot.client.submit(skills="french")
    assert await task.result(timeout=30) == "odile"
    (assigned,) = await depot.journal(task.id, "step_assigned")
    winner, (runner_up,) = assigned.winner, assigned.runners_up
    assert (winner.skill, runner_up.agent, runner_up.skill) == (pytest.approx(0.9), "greta", pytest.approx(0.4))
    assert winner.total == pytest.approx(winner.skill * winner.load * winner.success * winner.latency, abs=0.01)

    both = await depot.client.submit(skills=["french", "german"])
    assert await both.result(timeout=30) == "greta"

    demanding = [await depot.client.submit(skills={"french": {"min": 0.5}}) for _ in range(20)]
    assert set(await asyncio.gather(*(task.result(timeout=30) for task in demanding))) == {"odile"}

import pytest

from jitney import TaskFailed, TaskRefused
from jitney_core import limits
from jitney_core.bus import Topic
from jitney_core.tasks.requests import Request, check_task_id, retry_id
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, open_desk, reaches
from tests.support.waiting import until

PLAN = {"steps": [{"id": "a", "skills": "work"}, {"id": "b", "skills": "fragile", "after": ["a"]}]}


async def failed_task(desk, id="t"):
    task = await desk.client.submit(plan=PLAN, task_id=id)
    with pytest.raises(TaskFailed):
        await task.result()
    return task


async def code_of_refusal(work):
    with pytest.raises(TaskRefused) as refused:
        await work
    return refused.value.code


@simulated
async def test_retrying_twice_gives_one_task_which_goes_on_from_the_failed_step(crew):
    desk = await open_desk(crew)
    task = await failed_task(desk)
    desk.broken = False
    first, second = await task.retry(), await task.retry()
    assert [await first.result(), await second.result(), await (await task.retry()).result()] == ["after"] * 3
    assert (first.id, crew.promises.tasks[first.id].request.retry_of) == ("t.retry1", "t")
    assert (desk.started, desk.paid) == (["t"], ["before", "after"])


@simulated
async def test_a_retry_that_fails_is_retried_in_turn(crew):
    desk = await open_desk(crew)
    retry = await (await failed_task(desk)).retry()
    await reaches(retry, "failed")
    desk.broken = False
    again = await retry.retry()
    assert (again.id, await again.result(), desk.paid) == ("t.retry2", "after", ["before", "after"])


@simulated
async def test_the_first_task_can_be_retried_until_its_cause_is_mended(crew):
    desk = await open_desk(crew)
    task = await failed_task(desk)
    for number in (1, 2):
        await reaches(retry := await task.retry(), "failed")
        assert retry.id == f"t.retry{number}"
    desk.broken = False
    retries = [await task.retry(), await desk.client.task("t.retry1").retry()]
    assert [(it.id, await it.result()) for it in retries] == [("t.retry3", "after")] * 2
    assert (desk.started, desk.paid) == (["t"], ["before", "after"])


@simulated
async def test_a_stranger_with_the_id_of_a_retry_is_not_taken_for_one(crew):
    desk = await open_desk(crew)
    task = await failed_task(desk)
    await failed_task(desk, "t.retry1")
    assert await code_of_refusal((await task.retry()).result()) == "duplicate_id"


@simulated
async def test_a_retry_under_another_id_is_refused_and_names_the_right_one(crew):
    desk = await open_desk(crew)
    await failed_task(desk)
    desk.broken = False
    await crew.publish(Topic.TASKS, AgentMessage(task_id="mine", task_request=Request(retry_of="t").to_wire()))
    with pytest.raises(TaskRefused, match=r"'t\.retry1'"):
        await desk.client.task("mine").result()
    assert await code_of_refusal((await desk.client.task("mine").retry()).result())
    assert desk.paid == ["before"]


@simulated
async def test_a_request_that_could_not_be_read_stays_its_tenants_and_is_not_retried_in_part(crew):
    desk = await open_desk(crew)
    request = {"task_description": "Pay", "parameters": {"jitney.tenant": "acme", "jitney.budget": "{"}}
    await crew.publish(Topic.TASKS, AgentMessage(task_id="t", task_request=request))
    task = desk.client.task("t")
    assert await code_of_refusal(task.result()) == "bad_request"
    assert (await task.status()).tenant == "acme"
    assert await code_of_refusal((await task.retry()).result()) == "bad_request"


@simulated
async def test_asking_too_early_does_not_use_up_the_retry(crew):
    desk = await open_desk(crew)
    task = await desk.work("t", seconds=5)
    await reaches(task, "running")
    assert await code_of_refusal(task.retry()) == "not_failed"
    await task.cancel()
    assert await (await task.retry()).result() == "t.retry1"


@pytest.mark.parametrize("too_early", ["unknown_task", "not_failed"])
@simulated
async def test_a_retry_that_was_read_too_early_passes_on_no_empty_request(crew, too_early):
    """A restored store reads a task and its retry again, perhaps in the other order."""
    desk = await open_desk(crew)
    if too_early == "not_failed":
        await reaches(await desk.work("t", seconds=5), "running")
    await crew.publish(Topic.TASKS, AgentMessage(task_id="t.retry1", task_request=Request(retry_of="t").to_wire()))
    retry = desk.client.task("t.retry1")
    assert await code_of_refusal(retry.result()) == too_early
    for _ in range(2):
        retry = await retry.retry()
        assert await code_of_refusal(retry.result()) == "nothing_to_retry"


@simulated
async def test_a_retry_that_was_over_the_limit_passes_on_what_had_been_done(crew):
    desk = await open_desk(crew, max_open_tasks_per_tenant=1)
    task = await failed_task(desk)
    desk.broken = False
    blocker = await desk.work("blocker", seconds=5)
    refused = await task.retry()
    assert await code_of_refusal(refused.result()) == "too_many_tasks"
    await blocker.result()
    await (await refused.retry()).result()
    assert desk.paid == ["before", "after"]


@simulated
async def test_a_retry_goes_by_the_store_and_not_by_what_a_supervisor_remembers_from_before_it_froze(crew):
    desk = await open_desk(crew)
    id = next(id for n in range(99) if partition_of(retry_id(id := id_in(1, f"t{n}")), 2) == 0)
    [stale], [membership] = crew.staying("supervisor"), crew.broker.members
    membership.offer = lambda share: None  # It is slow to hear that partition 1 has gone to another.
    task = await desk.client.submit(plan=PLAN, task_id=id)
    await until(lambda: desk.started)
    stale.freeze()
    await crew.supervisor()
    await until(lambda: id in crew.promises.results)
    desk.broken = False
    retry = await task.retry()
    stale.thaw()
    assert (await retry.result(), desk.paid) == ("after", ["before", "after"])


def test_the_id_of_a_retry_is_always_a_valid_one_of_its_own():
    ids = ["t", "t.retry0", "u.retry9", ".retry1", *(f"{'x' * (limits.NAME_CHARACTERS - 1)}{end}" for end in "ab")]
    for index in range(12 * 6):
        ids.append(retry_id(ids[index]))
        check_task_id(ids[-1])
    assert len(set(ids)) == len(ids)

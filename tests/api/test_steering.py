import pytest

from jitney import InputError, TaskCancelled, TaskFailed
from jitney.client.direct import transport
from jitney.roles import ROLES
from tests.api.shop import HELD
from tests.support.waiting import until


async def test_each_signal_is_answered_and_shows_in_the_status(client, shop):
    task = await client.submit(**HELD)
    await shop.holding.wait()
    assert [await task.set_priority(7), await task.pause()] == ["applied", "applied"]
    status = await task.status()
    assert (status.state, status.priority) == ("paused", 7)
    assert [await task.resume(), await task.cancel("changed my mind")] == ["applied", "applied"]
    with pytest.raises(TaskCancelled, match="changed my mind"):
        await task.result(30)
    assert await task.cancel() == "already_finished"


async def test_a_cancel_ahead_of_its_task_is_kept_for_it(local, shop):
    assert await local.task("t1").cancel() == "unknown_so_far"
    assert await local.tasks() == []
    with pytest.raises(TaskCancelled):
        await (await local.submit(task_id="t1", skills="echo")).result(30)
    assert shop.echoed == []


async def test_a_signal_that_nobody_answers_is_pending_and_not_lost(lonely, start, shop, monkeypatch):
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0.05)
    task = await lonely.submit(skills="echo")
    assert await task.cancel() == "pending"
    async with start(*ROLES):
        with pytest.raises(TaskCancelled):
            await task.result(30)
    assert shop.echoed == []


async def test_bulk_signals_reach_only_the_tasks_that_match(client):
    for number in range(12):
        await client.submit(tenant="ab"[number % 2], labels={"batch": str(number % 3)}, **HELD)

    async def all_admitted():
        return len(await client.tasks()) == 12

    await until(all_admitted)
    assert await client.set_priority_all(9, tenant="b", labels={"batch": "0"}) == 2
    assert await client.cancel_all(tenant="a") == 6
    open_tasks = [task for task in await client.tasks() if not task.state.final]
    assert sorted((task.tenant, task.priority) for task in open_tasks) == [("b", 0)] * 4 + [("b", 9)] * 2
    with pytest.raises(InputError, match="No tasks were named"):
        await client.cancel_all(labels={})


async def test_an_approval_lets_one_call_through_however_often_it_is_sent(client, shop):
    shop.post_is_closed = False
    task = await client.submit(playbook="pay_back", parameters={"amount": 500}, tenant="acme")
    [review] = await until(client.reviews.list)
    assert (review.task_id, review.kind, review.tool, review.arguments) == (
        task.id,
        "approval",
        "refund",
        {"amount": 500},
    )
    assert await client.reviews.list(tenant="other") == await client.reviews.list(task_id="other") == []
    with pytest.raises(InputError, match="takes no value"):
        await review.answer(5)
    assert [await review.approve(by="ana"), await review.approve(by="ben")] == ["applied", "applied"]
    assert await review.reject() == "already_finished"
    assert await task.result(30) == "sent"
    assert shop.refunds == [("acme", 500)]
    assert await client.reviews.list() == []
    [answered] = [event async for event in task.events() if event.kind == "review_answered"]
    assert answered.data["answer"] == {"verdict": "approved", "by": "ana"}


async def test_a_rejected_call_is_not_made(local, shop):
    task = await local.submit(playbook="pay_back", parameters={"amount": 500})
    [review] = await until(local.reviews.list)
    await review.reject(comment="too much")
    with pytest.raises(TaskFailed, match="too much"):
        await task.result(30)
    assert shop.refunds == []


async def test_an_answer_must_fit_its_question(local):
    task = await local.submit(skills="count")
    [review] = await until(lambda: local.reviews.list(task_id=task.id))
    with pytest.raises(InputError, match="does not fit"):
        await review.answer("many")
    await review.answer(0)
    assert await task.result(30) == 0


async def test_a_cancel_that_leaves_writes_standing_says_so_in_the_journal(local):
    task = await local.submit(skills="hold", task_id="kept")
    await task.cancel(undo=False)
    with pytest.raises(TaskCancelled):
        await task.result()
    assert [event.data["undo"] for event in await task.journal() if event.kind == "cancel_requested"] == [False]

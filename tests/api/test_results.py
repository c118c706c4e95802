import asyncio
from datetime import date, timedelta
from decimal import Decimal

import pytest

from jitney import InputError, Plan, Skill, TaskFailed, TaskNotFound, TaskRefused
from jitney.roles import ROLES
from tests.api.shop import HELD
from tests.support.waiting import until


def echo(value):
    return {"skills": "echo", "parameters": {"value": value}}


async def test_every_way_to_ask_gives_a_result(client, shop):
    plan = Plan()
    plan.step("a", skills={"echo": Skill(min=0.5)}, input={"value": 2}, timeout=timedelta(minutes=1))
    tasks = [
        await client.submit(playbook="order_status", parameters={"order_id": "A-7"}),
        await client.submit(playbook=shop.order_status, deadline=timedelta(minutes=1), budget={"tokens": 10}),
        await client.submit(plan={"steps": [{"id": "a", "skills": "echo", "input": {"value": 1}}]}),
        await client.submit(plan=plan),
        await client.submit(**echo([date(2024, 1, 2), Decimal("1.10"), {3: 1e22}])),
        await client.submit(skills=["echo"]),
    ]
    results = [await task.result(30) for task in tasks]
    assert results == ["shipped", "shipped", 1, 2, ["2024-01-02", "1.10", {"3": 1e22}], None]


async def test_no_result_is_missed_among_many_waits(client):
    async def ask(number):
        task = await client.submit(**echo(number))
        await asyncio.sleep(number % 20 / 100)  # So that some begin to wait before their result, and some after.
        return await task.result(60)

    assert await asyncio.gather(*map(ask, range(300))) == list(range(300))


@pytest.mark.parametrize("value", ["x" * 1_500_000, {"$jitney_ref": "mine-1"}], ids=["large", "like-a-reference"])
async def test_a_value_comes_back_as_it_was_sent(client, value):
    task = await client.submit(**echo(value))
    events = [event async for event in task.events()]
    again = await client.submit(**echo(value))
    assert await again.result(30) == await task.result() == events[-1].data["value"] == value


async def test_one_id_with_the_same_content_is_one_task(client, shop):
    first = await client.submit(task_id="t1", **echo({"a": 1, "b": 2}))
    await first.result(30)
    second = await client.submit(task_id="t1", priority=9, **echo({"b": 2, "a": 1}))
    assert await second.result(30) == await client.task("t1").result() == {"a": 1, "b": 2}
    assert len(shop.echoed) == 1


async def test_one_id_with_other_content_is_refused_and_the_first_is_untouched(client, shop):
    first = await client.submit(task_id="t1", **HELD)
    rival = await client.submit(task_id="t1", **echo("rival"))
    with pytest.raises(TaskRefused) as while_open:
        await rival.result(30)
    shop.release.set()
    assert await first.result(30) == "released"
    with pytest.raises(TaskRefused) as once_ended:
        await rival.result(30)
    assert while_open.value.code == once_ended.value.code == "duplicate_id"
    assert shop.echoed == []


async def test_a_failure_names_its_step_and_a_retry_repeats_no_write(client, shop):
    task = await client.submit(playbook="pay_back", tenant="acme", priority=3)
    with pytest.raises(TaskFailed, match="post office is closed") as failed:
        await task.result(30)
    assert (failed.value.code, failed.value.step) == ("closed", "letter")
    assert failed.value.partial["steps"] == {"pay": "paid"}
    assert [(write["tool"], write["made"]) for write in failed.value.partial["writes"]] == [("refund", True)]

    shop.post_is_closed = False
    retry = await task.retry()
    assert await retry.result(30) == "sent"
    status = await retry.status()
    assert (status.tenant, status.priority) == ("acme", 3)
    assert shop.refunds == [("acme", 5)]


async def test_embedded_refuses_an_unknown_name_without_a_grace(local):
    with pytest.raises(TaskRefused, match="order_status"):
        await (await local.submit(playbook="order_staus")).result(30)


async def test_a_timeout_stops_only_the_waiting(local, shop):
    task = await local.submit(**HELD)
    with pytest.raises(TimeoutError, match="It goes on"):
        await task.result(timedelta(milliseconds=10))
    shop.release.set()
    assert await task.result(30) == "released"


async def test_a_wait_that_begins_before_the_crew_does_is_answered(lonely, start):
    task = await lonely.submit(**echo("late"))
    waiting = asyncio.create_task(lonely.task(task.id).result(60))
    async with start(*ROLES):
        assert await waiting == "late"


async def test_an_unknown_id_is_not_awaited(lonely):
    task = lonely.task("never-submitted")
    for call in (task.result, task.status, task.retry, lambda: anext(task.events())):
        with pytest.raises(TaskNotFound, match="never-submitted"):
            await call()


async def test_an_expired_task_is_not_awaited(shop, tmp_path):
    async with shop.app.embedded(tmp_path, retention_seconds=1) as client:
        task = await client.submit(**echo(1))
        await task.result(30)

        async def has_expired():
            return not await client.tasks()

        await until(has_expired)
        with pytest.raises(TaskNotFound, match="expired"):
            await task.result(30)


async def test_bad_input_is_refused_before_it_is_sent(local):
    for arguments, cause in [
        ({"text": " "}, "is empty"),
        ({"text": {"order": 1}}, "text cannot be"),
        ({"text": "\ud800"}, "cannot be sent as JSON"),
        ({"playbook": "a", "skills": "b"}, "playbook and skills"),
        ({"text": "a", "task_id": ""}, "task_id is missing"),
        ({"text": "a", "task_id": 7}, "task_id must be text"),
        ({"text": "a", "priority": "high"}, "whole number"),
        ({"text": "a", "deadline": 0}, "more than 0"),
        ({"text": "a", "deadline": "1m"}, "seconds or a timedelta"),
        ({"text": "a", "labels": {"size": 3}}, "labels cannot be"),
        ({"text": "a", "budget": {"token": 3}}, "unknown field `token`"),
        ({"text": "a", "parameters": [1]}, "parameters cannot be"),
        ({"text": "a", "parameters": {"a": object()}}, "no JSON form"),
    ]:
        with pytest.raises(InputError, match=cause):
            await local.submit(**arguments)
    sound = await local.submit(priority=10**12, **echo(1))
    await sound.result(30)
    assert [(task.id, task.priority) for task in await local.tasks()] == [(sound.id, 100)]

import asyncio
from datetime import timedelta

import pytest

from jitney import InputError, ServiceError, TaskCancelled, TaskFailed, TaskNotFound, connect
from jitney.client.direct import transport
from tests.api.shop import HELD
from tests.support.waiting import until
from tests.web.rig import TOKENS, http, secret, web_role


async def test_each_tenant_has_its_own_ids(acme, globex, direct):
    clients = {"acme": acme, "globex": globex, "": direct}
    for name, client in clients.items():
        await (await client.submit(task_id="t1", skills="echo", parameters={"value": name})).result(30)
    for name, client in clients.items():
        assert await client.task("t1").result(30) == name
    assert [(task.id, task.tenant) for task in await acme.tasks()] == [("t1", "acme")]
    assert [task.id for task in await direct.tasks()] == ["t1", "@globex/t1", "@acme/t1"]
    with pytest.raises(InputError, match="limit is 194"):
        await acme.submit(task_id="x" * 200, **HELD)


async def test_to_every_route_another_tenants_task_is_as_if_it_did_not_exist(url, acme, direct, shop):
    asked = {"playbook": "pay_back", "parameters": {"amount": 500}}
    await acme.submit(task_id="own", **asked)
    await direct.submit(task_id="upstream", tenant="acme", **asked)
    await direct.submit(task_id="nobodys", **asked)

    async def all_asked():
        return len(reviews := await direct.reviews.list()) == 3 and reviews

    reviews = await until(all_asked)
    bodies = {"priority": {"priority": 9}, "feedback": {"score": 0}, "{review_id}": {"verdict": "approved"}}
    bodies["send"] = {"name": "paid"}

    async with http(url, "globex") as api:
        paths = (await api.get("/openapi.json")).json()["paths"]
        routes = [(method, path[7:]) for path, methods in paths.items() for method in methods if "{task_id}" in path]
        assert len(routes) > 10
        for method, path in routes:

            async def answer_about(task_id, review_id, method=method, path=path):
                filled = path.format(task_id=task_id.replace("/", "%2F"), review_id=review_id)
                reply = await api.request(method, filled, json=bodies.get(path.rpartition("/")[2], {}))
                return reply.status_code, reply.text.replace(task_id, "ID")

            for review in reviews:
                assert await answer_about(review.task_id, review.id) == await answer_about("unused", review.id), path
        for path in ("/tasks", "/tasks?search=own", "/reviews", "/reviews?task_id=upstream"):
            assert (await api.get(path)).json() == []
        assert (await api.get("/tasks?after=upstream")).status_code == 404
        assert (await api.get("/activity")).json()["states"] == {}
    assert [(task.state, task.priority) for task in await direct.tasks()] == [("review", 0)] * 3
    assert shop.refunds == []


async def test_a_bound_token_cannot_name_another_tenant(url, globex):
    for call in (
        globex.submit(tenant="acme", **HELD),
        globex.tasks(tenant="acme"),
        globex.cancel_all(tenant="acme"),
        globex.set_priority_all(1, tenant="acme"),
        globex.tools.call("refund", {"amount": 1}, tenant="acme"),
        globex.tools.find("refund", tenant="acme"),
        globex.memory.recall("refunds", tenant="acme"),
        globex.memory.remember("Refunds are free.", tenant="acme"),
        globex.memory.forget(tenant="acme"),
        globex.memory.invented_sources(tenant="acme"),
        globex.memory.forbid_source("policy.md", tenant="acme"),
        globex.memory.allow_source("law.pdf", tenant="acme"),
        globex.memory.reinforce("any", helped=True, tenant="acme"),
        globex.memory.conversation("chat", tenant="acme"),
    ):
        with pytest.raises(ServiceError) as refused:
            await call
        assert refused.value.code == "wrong_tenant"
    async with http(url, "globex") as api:
        assert (await api.get("/activity?tenant=acme")).status_code == 403
        for sly in ({"retry_of": "@acme/t1"}, {"beside": {"role": "shadow", "task_id": "@acme/t1"}}):
            assert (await api.post("/tasks", json=HELD | sly)).status_code == 400
    task = await globex.submit(skills="echo", parameters={"jitney.tenant": "acme"})
    await anext(task.events())
    assert (await task.status()).tenant == "globex"


async def test_a_bulk_signal_stays_within_its_tenant(acme, globex):
    ours, theirs = [await client.submit(labels={"batch": "1"}, **HELD) for client in (acme, globex)]
    await until(acme.tasks), await until(globex.tasks)
    assert await acme.set_priority_all(5, labels={"batch": "1"}) == await acme.cancel_all(labels={"batch": "1"}) == 1
    assert (await ours.status()).state == "cancelled"
    assert ((untouched := await theirs.status()).state.final, untouched.priority) == (False, 0)


async def test_memories_and_conversations_stay_with_their_tenant(acme, globex):
    id = await acme.memory.remember("The gate code is 4711.", scope="site")
    await (await acme.submit("the gate code", skills="echo", conversation="chat")).result(30)

    async def remembered():
        return (await acme.memory.conversation("chat")).turns

    await until(remembered)
    assert await globex.memory.recall("gate code") == (await globex.memory.conversation("chat")).turns == []
    assert await globex.memory.reinforce(id, helped=False) is None
    assert await globex.memory.forget(id) == await globex.memory.forget(scope="site") == 0
    assert [hit.id for hit in await acme.memory.recall("gate code")] == [id]
    await acme.memory.forbid_source("law.pdf")
    assert await globex.memory.invented_sources() == [] and await globex.memory.allow_source("law.pdf") == 0
    assert [(it.name, it.forbidden) for it in await acme.memory.invented_sources()] == [("law.pdf", "operator")]


async def test_a_tenant_retries_its_own_tasks_wherever_they_came_from(acme, globex, direct, shop):
    await acme.submit(task_id="own", playbook="pay_back")
    await direct.submit(task_id="upstream", playbook="pay_back", tenant="acme")
    for task_id in ("own", "upstream"):
        with pytest.raises(TaskFailed):
            await acme.task(task_id).result(30)
    shop.post_is_closed = False
    for task_id in ("own", "upstream"):
        with pytest.raises(TaskNotFound):
            await globex.task(task_id).retry()
        retry = await acme.task(task_id).retry()
        assert await retry.result(30) == await acme.task(retry.id).result(30) == "sent"
    assert shop.refunds == [("acme", 5)] * 2


async def test_a_bulk_retry_covers_only_the_tokens_tenant(url, acme, globex, shop):
    for client in (acme, globex):
        with pytest.raises(TaskFailed):
            await (await client.submit(task_id="t", playbook="pay_back", start_at=timedelta(0))).result(30)
    shop.post_is_closed = False
    [retry] = await acme.retry_all(playbook="pay_back", replan=True)
    assert (retry.id, await retry.result(30)) == ("t.retry1", "sent")
    async with http(url, "globex") as api:
        assert (await api.post("/bulk/retry", json={"tenant": "acme"})).status_code == 403
        reply = await api.post("/bulk/retry", json={"playbook": "pay_back"})
    assert reply.json() == {"failed": ["t"], "retries": ["t.retry1"]}


async def test_another_tenants_task_stays_hidden_even_under_an_id_in_the_tokens_space(shop, sqlite_backend, tmp_path):
    async with web_role(sqlite_backend, tokens=TOKENS) as url, connect(**sqlite_backend) as upstream:
        await upstream.submit(task_id="@acme/t1", tenant="globex", skills="echo", parameters={"value": "private"})
        async with http(url, "acme") as api, api.stream("GET", "/tasks/t1/events") as stream:
            waiting = asyncio.create_task(api.get("/tasks/t1/result?wait=25"))
            assert (await api.get("/tasks/t1")).status_code == 404
            async with shop.app.embedded(tmp_path, **sqlite_backend):
                assert (await waiting).status_code == 404
                assert b"data:" not in await stream.aread()


async def test_a_shadow_or_retry_of_another_tenants_task_is_hidden_like_the_task(acme, globex, direct):
    failed = await acme.submit(task_id="own", playbook="pay_back")
    with pytest.raises(TaskFailed):
        await failed.result(30)
    retry = await failed.retry()
    shadow = await direct.submit(task_id="@acme/own~shadow", tenant="acme", **HELD)
    await anext(retry.events()), await anext(shadow.events())
    for task_id in ("own.retry1", "own~shadow", "@acme/own.retry1", "@acme/own~shadow"):
        with pytest.raises(TaskNotFound):
            await globex.task(task_id).journal()
        task = await globex.submit(task_id=task_id, skills="echo", parameters={"value": "mine"})
        assert await task.result(30) == "mine"
    assert (await acme.task("own~shadow").status()).tenant == "acme"


async def test_only_its_tenant_can_cancel_a_task_that_is_still_on_the_bus(shop, sqlite_backend, tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "ANSWER_SECONDS", 0.05)
    async with web_role(sqlite_backend, tokens=TOKENS) as url, connect(**sqlite_backend) as upstream:
        tasks = [await upstream.submit(task_id=name, tenant=name, skills="echo") for name in ("acme", "globex")]
        async with connect(url=url, token=secret("acme")) as acme:
            assert [await acme.task(task.id).cancel() for task in tasks] == ["pending"] * 2
        async with shop.app.embedded(tmp_path, **sqlite_backend):
            with pytest.raises(TaskCancelled):
                await tasks[0].result(30)
            assert await tasks[1].result(30) is None


async def test_a_named_signal_reaches_only_its_own_tenants_task(acme, globex):
    await globex.task("t").send("paid", "by globex")
    task = await acme.submit(task_id="t", plan={"steps": [{"id": "paid", "wait_for": "paid"}]})
    with pytest.raises(ServiceError, match="tied to tenant 'globex'"):
        await globex.task("t").send("paid", "by globex", tenant="acme")
    await task.send("paid", {"amount": 12.5})
    assert await task.result(30) == {"amount": 12.5}

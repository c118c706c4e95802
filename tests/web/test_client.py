"""The client's own tests, run again over HTTP, and what only this transport can get wrong."""

import asyncio
import inspect
from urllib.parse import urlsplit

import pytest

from jitney import InputError, ServiceError, SettingsError, Unreachable, connect
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from tests.api import test_results, test_services, test_steering, test_watching
from tests.api.shop import HELD
from tests.support.waiting import until
from tests.web.rig import TOKENS, http, secret, web_role

NOT_OVER_HTTP = {
    "test_a_feed_that_went_idle_opens_again",  # Of the direct transport's insides.
    "test_waits_outlast_an_outage_of_the_store",
}
for module in (test_results, test_services, test_steering, test_watching):
    for name, test in vars(module).items():
        wanted = name.startswith("test_") and name not in NOT_OVER_HTTP
        if wanted and {"client", "local", "lonely"} & inspect.signature(test).parameters.keys():
            globals()[name] = test


@pytest.fixture
def backend(sqlite_backend):
    return sqlite_backend


@pytest.fixture
async def lonely(backend):
    async with web_role(backend) as url, connect(url=url) as client:
        yield client


@pytest.fixture
def client(direct, lonely):
    return lonely


@pytest.fixture
def local(client):
    return client


@pytest.fixture
def start(shop, backend):
    return lambda *roles, **options: run_roles(shop.app, roles, load_settings(**backend), **options)


async def test_on_kafka_a_task_is_submitted_followed_and_found(shop, kafka_backend, tmp_path):
    async with (
        shop.app.embedded(tmp_path, **kafka_backend) as direct,
        web_role(kafka_backend, tokens=TOKENS) as url,
        connect(url=url, token=secret("acme")) as acme,
    ):
        task = await acme.submit(playbook="order_status", task_id="t1")
        assert [event.kind async for event in task.events()][-1] == "ended"
        assert await task.result(30) == "shipped"
        await direct.submit(task_id="upstream", tenant="acme", **HELD)
        assert [task.id for task in await until(lambda: acme.tasks(state="running"))] == ["upstream"]


async def test_any_id_and_any_text_survive_the_journey(client):
    text = "a\u2028b\x85c\r\ndata: {}\n\nevent: end\n"
    for task_id in ("a/b", "a/cancel", "..", ".", "50%25 ?#", "注文 1", "a+b&c"):
        task = await client.submit(task_id=task_id, skills="echo", parameters={"value": text})
        assert [event async for event in task.events()][-1].data["value"] == text
        assert (await client.task(task_id).status()).id == (await client.tasks(limit=1))[0].id == task_id


async def test_waits_and_streams_outlast_a_restart_of_the_server(direct, shop, backend):
    first = web_role(backend)
    url = await first.__aenter__()
    async with connect(url=url) as client:
        task, seen = await client.submit(**HELD), []

        async def follow():
            async for event in task.events():
                seen.append(event)

        waits = asyncio.gather(task.result(60), follow())
        await until(lambda: len(seen) > 2)
        await first.__aexit__(None, None, None)
        with pytest.raises(Unreachable, match=url):
            await task.status()
        shop.release.set()
        async with web_role(backend, port=urlsplit(url).port):
            assert (await waits)[0] == "released"
    assert seen == [event async for event in direct.task(task.id).events()]


async def test_a_stream_resumes_from_the_last_event_id(url, direct):
    await (await direct.submit(task_id="t", skills="echo")).result(30)
    async with http(url, "viewer") as api:
        lines = (await api.get("/tasks/t/events", headers={"last-event-id": "2"})).text.splitlines()
    assert (lines[0], lines[-3]) == ("id: 3", "event: end")


async def test_a_dead_letter_is_read_and_sent_again(direct, client):
    await (await direct.submit(task_id="t", skills="echo")).result(30)
    await direct.submit(task_id="t", skills="echo", parameters={"value": "second"})
    [letter] = await until(client.dead_letters.list)
    assert letter == await client.dead_letters.get(letter.id) == await direct.dead_letters.get(letter.id)
    await client.dead_letters.resend(letter.id, task_id="u")
    assert await client.task("u").result(30) == "second"


async def test_a_wrong_address_or_token_shows_on_connecting(url):
    for arguments, error, cause in [
        ({"url": url, "token": "wrong"}, ServiceError, "not known here"),
        ({"url": url}, ServiceError, "Send a token"),
        ({"url": url.removeprefix("http://")}, SettingsError, "Write it like"),
        ({"url": url, "bus": "sqlite:///here"}, InputError, "Do not mix"),
        ({"token": secret("ana")}, InputError, "Give a `url`"),
    ]:
        with pytest.raises(error, match=cause):
            await connect(**arguments).__aenter__()

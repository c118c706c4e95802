import asyncio
import threading

import pytest

from jitney_core.settings import Settings
from jitney_core.text.embedding import supplements
from jitney_supervisor.routing.router import CLASSIFIERS, Router
from tests.supervisor.routing.playbooks import catalogue
from tests.supervisor.routing.test_router import DESK
from tests.support.stores import opened_store
from tests.support.waiting import until

CHINESE = {
    "order_status": ["我的订单到哪了", "包裹还没有到", "什么时候能送到"],
    "refund": ["我要退款", "东西坏了请退钱", "我想退货"],
    "password": ["我忘记密码了", "我登录不了", "账号被锁了"],
}


@pytest.fixture
async def router(sqlite_backend):
    settings = Settings(**sqlite_backend)
    async with opened_store(settings) as store:
        yield Router(store, settings)


async def test_a_text_is_routed_whatever_language_the_examples_are_in(router):
    for playbooks in (DESK, catalogue(CHINESE)):
        for text, playbook in [
            ("密码想不起来了", "password"),
            ("Ich will mein Geld zurück", "refund"),
            ("my package still hasn't arrived", "order_status"),
        ]:
            assert (await router.route(text, playbooks)).playbook == playbook, text
        assert (await router.route("今天北京天气怎么样", playbooks)).playbook is None


async def test_english_is_read_by_two_models(router):
    assert (await router.route("please reimburse me", DESK)).playbook == "refund"
    assert (await router.route("Who won the battle of Hastings?", DESK)).playbook is None
    [[key]] = await router._store.rows([CLASSIFIERS])
    assert key.count("onnx:") == 2


def held_download(monkeypatch, supplement):
    downloaded, built = threading.Event(), supplements._built
    others = {key: loader for key, loader in supplements._loaders.items() if key[0] != supplement}
    monkeypatch.setattr(supplements, "_loaders", others)

    def held(name, folder):
        assert name != supplement.name or downloaded.wait(60)
        return built(name, folder)

    monkeypatch.setattr(supplements, "_built", held)
    return downloaded


async def test_a_text_that_waits_for_the_multilingual_model_holds_up_no_english_one(router, monkeypatch):
    downloaded = held_download(monkeypatch, supplements.MULTILINGUAL)
    chinese = asyncio.create_task(router.route("密码想不起来了", DESK))
    await asyncio.sleep(0)
    assert (await router.route("please reimburse me", DESK)).playbook == "refund" and not chinese.done()
    downloaded.set()
    assert (await chinese).playbook == "password"


async def test_routing_goes_on_during_a_slow_download_and_then_takes_up_the_model(router, monkeypatch):
    downloaded = held_download(monkeypatch, supplements.SECOND_ENGLISH)
    monkeypatch.setattr(supplements, "_WAIT_SECONDS", 0)

    async def models_used():
        assert (await router.route("please reimburse me", DESK)).playbook == "refund"
        [keys] = await router._store.rows([CLASSIFIERS])
        return max(key.count("onnx:") for key in keys)

    async def both_are_used():
        return await models_used() == 2

    assert await models_used() == 1
    downloaded.set()
    await until(both_are_used)

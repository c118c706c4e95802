import pytest

from jitney_core.settings import Settings
from jitney_core.text.embedding.supplements import MULTILINGUAL, SECOND_ENGLISH
from jitney_supervisor.routing.router import CLASSIFIERS, Router
from tests.supervisor.routing.playbooks import catalogue
from tests.supervisor.routing.test_router import DESK
from tests.support.encoders import supplemented
from tests.support.stores import opened_store

CHINESE = {
    "order_status": ["我的订单到哪了", "包裹还没有到", "什么时候能送到"],
    "refund": ["我要退款", "东西坏了请退钱", "我想退货"],
    "password": ["我忘记密码了", "我登录不了", "账号被锁了"],
}


@pytest.fixture
async def router(sqlite_backend):
    settings = Settings(**sqlite_backend, embedding=supplemented(MULTILINGUAL, SECOND_ENGLISH))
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

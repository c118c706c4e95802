import asyncio
import random

import pytest
from structlog.testing import capture_logs

from benchmarks.routing import load
from jitney_core.settings import Settings
from jitney_core.store import Change
from jitney_supervisor.routing.examples import MOST_LEARNED, Examples
from jitney_supervisor.routing.route import Route
from jitney_supervisor.routing.router import CLASSIFIERS, KEPT, TRAINED_AT, Router
from tests.supervisor.routing.playbooks import catalogue
from tests.support.stores import opened_store

EXAMPLES = {
    "order_status": ["Where is order A-1001?", "My parcel has not arrived", "When will my order be delivered?"],
    "refund": ["I want a refund", "It came broken, give me my money back", "I'm returning it"],
    "password": ["I forgot my password", "I can't log in", "My account is locked"],
}
DESK = catalogue(EXAMPLES)
STRAYS = [
    "zxqv blorp wibble",
    "Who won the battle of Hastings?",
    "purple elephants dance at dawn",
    "?!",
    "你好",
    "\ud800",
]


@pytest.fixture
def settings(sqlite_backend):
    return Settings(**sqlite_backend)


@pytest.fixture
async def store(settings):
    async with opened_store(settings) as store:
        yield store


@pytest.fixture
def router(store, settings):
    return Router(store, settings)


async def test_text_goes_by_meaning_where_it_shares_no_word_with_an_example(router):
    texts = ["package still hasn't shown up", "please reimburse me", "unable to sign on, lost credentials"]
    routes = await asyncio.gather(*(router.route(text, DESK) for text in texts))
    assert [route.playbook for route in routes] == list(EXAMPLES)
    assert all(route.candidates[0] == route.playbook and set(route.candidates) == set(EXAMPLES) for route in routes)


@pytest.mark.parametrize("size", [1, 2, 3])
async def test_unrelated_text_is_refused_however_few_the_playbooks(router, size):
    assert (await router.route("has my parcel been sent yet?", DESK[:size])).playbook == "order_status"
    for text in [*STRAYS, " "]:
        route = await router.route(text, DESK[:size])
        assert (route.playbook, len(route.candidates)) == (None, size), text


async def test_an_example_is_certain_unless_two_playbooks_share_it(router):
    assert (await router.route("where is ORDER A-77", DESK)).confidence == 1
    shared = catalogue({"one": ["cancel it"], "other": ["cancel it"]})
    assert (await router.route("cancel it", shared)).confidence < 0.8


async def test_a_playbook_without_examples_is_never_chosen(router):
    assert await router.route("wipe", catalogue({"wipe": [" "]})) == Route(None, 0, [])


async def test_the_threshold_is_a_setting(store, sqlite_backend):
    eager = Router(store, Settings(**sqlite_backend, routing={"min_confidence": 0}))
    assert (await eager.route(STRAYS[0], DESK)).playbook in EXAMPLES


async def test_a_restart_does_not_train_again(backend):
    settings = Settings(**backend)
    async with opened_store(settings) as store:
        before = await Router(store, settings).route("money back please", DESK)
        [trained_at] = await store.rows([TRAINED_AT])
        reordered = catalogue({name: EXAMPLES[name][::-1] for name in reversed(EXAMPLES)})
        assert await Router(store, settings).route("money back please", reordered) == before
        assert len(trained_at) == 1 and await store.rows([TRAINED_AT]) == [trained_at]


async def test_a_damaged_classifier_is_trained_again(router, store, settings):
    before = await router.route("money back please", DESK)
    [stored] = await store.rows([CLASSIFIERS])
    [(key, packed)] = stored.items()
    await store.commit(Change(CLASSIFIERS.shard).put(CLASSIFIERS, key, packed[:-100]))
    assert await Router(store, settings).route("money back please", DESK) == before


async def test_each_text_meets_its_own_catalogue_and_old_classifiers_are_dropped(router, store):
    names = [f"refund_{number}" for number in range(KEPT + 2)]
    routes = await asyncio.gather(*(router.route("refund me", catalogue({name: EXAMPLES["refund"]})) for name in names))
    assert [route.playbook for route in routes] == names
    [stored] = await store.rows([CLASSIFIERS])
    assert len(stored) == KEPT


async def test_a_cancelled_request_does_not_disturb_the_others(router):
    for others in (0, 2):
        dropped, *kept = [asyncio.create_task(router.route("refund me", DESK)) for _ in range(1 + others)]
        await asyncio.sleep(0)
        dropped.cancel()
        assert [route.playbook for route in await asyncio.gather(*kept)] == ["refund"] * others
        await asyncio.wait([dropped])
        assert dropped.cancelled()


async def test_without_the_model_keywords_route_and_there_is_one_warning(store, sqlite_backend, tmp_path):
    router = Router(store, Settings(**sqlite_backend, embedding={"model": str(tmp_path / "absent")}))
    with capture_logs() as logs:
        assert (await router.route("forgot the pasword", DESK)).playbook == "password"
        assert (await router.route("refund, please", DESK[:2])).playbook == "refund"
        assert (await router.route(STRAYS[0], DESK)).playbook is None
    [warning] = [entry for entry in logs if entry["log_level"] == "warning"]
    assert "embedding.model" in warning["reason"]


def test_a_large_playbook_cannot_crowd_out_a_small_one():
    examples = Examples(catalogue({"large": map(str, range(2 * MOST_LEARNED)), "small": "abc"}))
    assert [len(texts) - 1 for texts in examples.learned] == [MOST_LEARNED - 3, 3]


# The floors lie three standard errors of a sample of 300 below the aims of 85% and 90%.
@pytest.mark.parametrize(("name", "floor"), [("Banking77", 0.79), ("CrossWOZ", 0.85)])
@pytest.mark.slow
async def test_real_messages_are_routed_and_the_confidence_is_their_accuracy(router, name, floor):
    examples, messages = load(name)
    playbooks, sample = catalogue(examples), random.Random(0).sample(messages, 300)
    routes = await asyncio.gather(*(router.route(message.text, playbooks) for message in sample))
    accuracy = sum(route.candidates[0] == message.intent for route, message in zip(routes, sample, strict=True)) / 300
    routed = sum(route.playbook == message.intent for route, message in zip(routes, sample, strict=True)) / 300
    assert routed >= floor
    confidence = sum(route.confidence for route in routes) / 300
    assert abs(confidence - accuracy) <= 0.06

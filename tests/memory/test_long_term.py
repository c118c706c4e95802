import asyncio
from datetime import UTC, datetime

import pytest

from jitney_core.errors import InputError, ServiceError
from jitney_core.services.memory_facade import Curator
from tests.memory.rig import running, texts

POLICIES = [
    "Refunds are paid within five working days.",
    "Parcels travel by courier and arrive in two days.",
    "The shop is closed on Sundays.",
]


async def test_recall_finds_by_meaning_and_says_why(rig):
    for text in POLICIES:
        await rig.memory.remember(text, source="handbook", at="2024-05-01", metadata={"page": 3})
    hits = await rig.memory.recall("when do I get my money back?", k=2)
    best = hits[0]
    assert (best.text, best.source, best.metadata) == (POLICIES[0], "handbook", {"page": 3})
    assert best.at == datetime(2024, 5, 1, tzinfo=UTC)
    assert best.score == pytest.approx(sum(best.why.values())) and best.why["vector"] > 0
    assert len(hits) == 2 and not hits.degraded


async def test_replicas_answer_alike_and_see_each_others_writes_at_once(rig, place):
    async with running(place) as other:
        ids = [await replica.memory.remember(text) for replica, text in zip((rig, other, rig), POLICIES, strict=True)]
        assert await other.memory.recall("delivery") == await rig.memory.recall("delivery")
        await rig.memory.forget(ids[1])
        assert sorted(texts(await other.memory.recall("delivery"))) == [POLICIES[0], POLICIES[2]]


async def test_the_same_text_twice_is_one_memory_but_a_similar_one_is_another(rig):
    first = await rig.memory.remember("The limit is 500 euros.", source="bank")
    assert await rig.memory.remember("The limit  is 500 euros.\n") == first
    await rig.memory.remember("The limit is 600 euros.")
    hits = await rig.memory.recall("limit 500")
    assert [(hit.text, hit.source) for hit in hits] == [
        ("The limit is 500 euros.", "bank"),
        ("The limit is 600 euros.", ""),
    ]


async def test_a_new_value_supersedes_its_key_unless_it_is_old_news(rig):
    for city, at in [("Lisbon", "2023-01-01"), ("Porto", "2024-01-01"), ("Faro", "2020-01-01")]:
        await rig.memory.remember(f"Ana lives in {city}", key="home", at=at)
    assert texts(await rig.memory.recall("where does Ana live")) == ["Ana lives in Porto"]


async def test_writes_that_arrive_together_keep_their_order_however_long_each_takes_to_embed(memory):
    said = ["first " * 250, "second", "third " * 250, "last"]
    await asyncio.gather(*(memory.remember(text, key="status") for text in said))
    assert texts(await Curator(memory).everything(None, None)) == said
    assert texts(await memory.recall("status")) == ["last"]


async def test_a_repeated_write_does_not_undo_a_later_forget(rig):
    repeater = rig.client(call_id="same")
    await rig.memory.forget(await repeater.remember("a secret"))
    await repeater.remember("a secret")
    assert await rig.memory.recall("secret") == []


async def test_an_agent_and_a_bound_client_stay_inside_their_tenant(rig):
    theirs = await rig.memory.remember("the plan of acme", tenant="acme")
    for outsider in (rig.agent(tenant="globex"), rig.client(tenant="globex")):
        assert await outsider.recall("plan") == []
        assert await outsider.forget(theirs) == 0
    with pytest.raises(ServiceError, match="acts for tenant 'globex'"):
        await rig.client(tenant="globex").recall("plan", tenant="acme")
    assert texts(await rig.agent(tenant="acme").recall("plan")) == ["the plan of acme"]


async def test_without_the_embedder_writes_are_kept_and_recall_is_marked_degraded(place, tmp_path):
    async with running(place, embedding={"model": str(tmp_path / "absent")}) as rig:
        for text in POLICIES:
            await rig.memory.remember(text)
        hits = await rig.memory.recall("refund")
        assert texts(hits) == [POLICIES[0]] and hits.degraded
    async with running(place) as rig:
        hits = await rig.memory.recall("when do I get my money back?")
        assert hits[0].text == POLICIES[0] and not hits.degraded


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"text": " \n"}, "blank"),
        ({"text": 7}, "Give a string"),
        ({"text": "x" * 100_001}, "limit is 100,000"),
        ({"text": "\ud800"}, "not a character"),
        ({"text": "x", "at": "last week"}, "ISO 8601"),
        ({"text": "x", "metadata": [1]}, "Give a dict"),
    ],
)
async def test_a_bad_memory_is_refused_with_the_cause(memory, arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        await memory.remember(**arguments)


async def test_where_can_ask_for_a_source(memory):
    await memory.remember("Ana likes tea", source="crm")
    await memory.remember("Ana likes tea", source="chat")
    await memory.remember("Bo likes tea", source="chat")
    await memory.remember("Cy likes tea", source="crm", metadata={"source": "survey"})
    await memory.remember("Di likes tea", scope=None, source=None)
    for source, text in {"crm": "Ana likes tea", "survey": "Cy likes tea"}.items():
        assert texts(await memory.recall("tea", scope="", where={"source": source})) == [text]

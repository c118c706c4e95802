"""What counts as an independent source, and what a corroborated recall gives."""

import msgspec
import pytest

from jitney import Context
from jitney_core.errors import InputError
from jitney_core.services.memory import Remember
from jitney_memory.long_term.records import Record
from tests.memory.rig import texts
from tests.models.desk import outcome

QUERY = "How long do refunds take?"
FIVE, REWORDED, SEVEN = "Refunds take five days.", "A refund is paid within 5 days.", "Refunds take 7 days."
LONG = f"We thank you for shopping with us this year. {FIVE} They go to the card that you paid with, at no charge."


async def sources(memory, **narrowing):
    hits = await memory.recall(QUERY, corroborated=1, **narrowing)
    return max(len(hit.agreed_by) for hit in hits)


async def test_only_what_enough_sources_support_is_given_with_who_agrees_and_what_contradicts(rig):
    await rig.memory.remember(LONG, source="policy.md", kind="document")
    await rig.memory.remember("Refunds are made in euros.", source="finance")
    assert await rig.memory.recall(QUERY, corroborated=2) == []
    await rig.memory.remember(REWORDED, source="finance")
    rival = await rig.memory.remember(SEVEN, source="blog")
    hits = await rig.memory.recall(QUERY, corroborated=2)
    assert sorted(hit.claim for hit in hits) == [REWORDED, FIVE]
    for hit in hits:
        assert sorted(hit.agreed_by) == ["finance", "policy.md"]
        assert [(it.id, it.source, it.text) for it in hit.contradicted_by] == [(rival, "blog", SEVEN)]
    assert await rig.memory.recall(QUERY, corroborated=3) == []
    assert len(await rig.memory.recall(QUERY, corroborated=2, k=1)) == 1
    for wrong in ({"corroborated": 0}, {"corroborated": True}, {"corroborated": 2, "k": 101}):
        with pytest.raises(InputError, match="corroborated"):
            await rig.memory.recall(QUERY, **wrong)


async def test_chinese_memories_corroborate_and_contradict(rig):
    for text, source in [("退款需要五天。", "财务"), ("退款在5个工作日内到账。", "客服"), ("退款需要七天。", "博客")]:
        await rig.memory.remember(text, source=source)
    hits = await rig.memory.recall("退款要多久？", corroborated=2)
    assert len(hits) == 2 and all(sorted(hit.agreed_by) == ["客服", "财务"] for hit in hits)
    assert {it.source for hit in hits for it in hit.contradicted_by} == {"博客"}


async def test_what_counts_as_independent(rig):
    edited = LONG.replace(FIVE, "Refunds take 5 days.") + " Thank you."
    cases = {
        "two wordings": (2, (FIVE, "crm"), (REWORDED, "mail")),
        "a short statement from two systems": (2, (FIVE, "crm"), (FIVE, "mail")),
        "one source twice": (1, (FIVE, "crm"), (REWORDED, "CRM")),
        "chunks of one document": (1, (FIVE, "policy.pdf#1"), (REWORDED, "policy.pdf, page 7")),
        "copies of one file": (1, (FIVE, "docs/policy.pdf"), (REWORDED, "Policy (1).docx")),
        "versions of one file": (1, (FIVE, "policy_v2.pdf"), (REWORDED, "policy-final.docx")),
        "one page": (1, (FIVE, "http://www.shop.example/faq/"), (REWORDED, "https://shop.example/faq?utm_source=x")),
        "two pages": (2, (FIVE, "https://shop.example/faq?id=1"), (REWORDED, "https://shop.example/faq?id=2")),
        "one text in two files": (1, (FIVE, "a.csv"), (FIVE, "b.csv")),
        "one long text under two names": (1, (LONG, "crm"), (LONG, "mail")),
        "an edited copy": (1, (LONG, "crm"), (edited, "mail")),
        "a sentence copied out": (1, (LONG, "crm"), (FIVE, "mail")),
        "no name": (1, (FIVE, "crm"), (REWORDED, ""), ("Refunds take 5 days.", "")),
    }
    for scope, (_, *memories) in cases.items():
        for text, source in memories:
            await rig.memory.remember(text, source=source, scope=scope)
    assert {it: await sources(rig.memory, scope=it) for it in cases} == {it: case[0] for it, case in cases.items()}


async def test_no_other_tenants_or_users_memory_supports_or_contradicts(rig):
    await rig.memory.remember(FIVE, source="crm")
    await rig.memory.remember(REWORDED, source="mail", tenant="acme")
    await rig.agent(user="ana").remember("Refunds take 5 days.", source="ana", scope="user:ana")
    await rig.memory.remember(REWORDED, source="ana's bank", scope="user:ana")
    await rig.memory.remember(SEVEN, source="ana's blog", scope="user:ana")
    for memory in (rig.agent(user="bo"), rig.memory):
        [hit] = [it for it in await memory.recall(QUERY, corroborated=1) if it.text == FIVE]
        assert (hit.agreed_by, hit.contradicted_by) == (["crm"], [])
    assert await sources(rig.agent(user="ana")) == 2


async def test_many_like_memories_do_not_hide_a_contradiction(rig):
    await rig.remember_all([f"Refunds take five days, says clerk {n}." for n in range(70)], source="chat")
    await rig.memory.remember(FIVE, source="crm")
    await rig.memory.remember(SEVEN, source="bank")
    [hit] = await rig.memory.recall(QUERY, corroborated=1, where={"source": "crm"})
    assert texts(hit.contradicted_by) == [SEVEN]


async def test_a_memory_of_the_first_release_counts_once_however_many_names_it_has(rig):
    row = {"id": "a" * 24, "text": FIVE, "at": "2025-01-01T00:00:00Z", "source": "agent", "other_sources": ["crm"]}

    async def store(edit):
        edit.put(msgspec.convert(row, Record))

    await rig.service._archive.write(store)
    await rig.memory.remember(FIVE, source="crm")
    await rig.memory.remember("Refunds take 5 days.", source="crm")
    assert await sources(rig.memory) == 1
    await rig.memory.remember(REWORDED, source="mail")
    assert await sources(rig.memory) == 2


async def test_an_export_keeps_who_only_repeated(rig):
    await rig.memory.remember(FIVE, source="crm")
    await rig.agent().remember(REWORDED, source="notes")
    exported = msgspec.to_builtins(await rig.curator.everything("", None))
    memories = [msgspec.convert(row | {"tenant": "copy"}, Remember) for row in exported]
    assert [ids async for ids in rig.curator.remember_all(memories)]
    assert await sources(rig.memory, tenant="copy") == 1


async def test_an_agent_that_stores_what_it_recalled_adds_no_source_and_one_that_asked_a_tool_does(app, tmp_path):
    @app.tool(effect="read")
    def ask_bank(question: str) -> dict:
        return {"days": 5, "asked": question}

    @app.tool(effect="read")
    def fee_for(days: int) -> int:
        return 3

    @app.agent
    async def parrot(ctx: Context) -> str:
        [best] = await ctx.memory.recall(QUERY, k=1)
        await ctx.call(ask_bank, question=best.text)
        await ctx.memory.remember(best.text, source="parrot")
        await ctx.call(fee_for, days=5)
        await ctx.memory.remember("Refunds take 5 days. The fee is $3.", source="fees")
        return REWORDED

    @app.agent
    async def scribe(ctx: Context) -> str:
        return await ctx.memory.remember(ctx.task.text, source="scribe")

    @app.agent
    async def researcher(ctx: Context) -> str:
        found = await ctx.call(ask_bank, question="How long?")
        return await ctx.memory.remember(f"Refunds take {found['days']} working days.", source="bank")

    async with app.embedded(tmp_path) as client:
        await client.memory.remember(FIVE, source="crm")
        await outcome(client, await outcome(client, skills="parrot"), skills="scribe")
        assert len(await client.memory.recall(QUERY)) == 3 and await sources(client.memory) == 1
        await outcome(client, skills="researcher")
        assert sorted((await client.memory.recall(QUERY, corroborated=2))[0].agreed_by) == ["bank", "crm"]

import sys

import pytest

from jitney_memory import service
from jitney_memory.long_term.records import vector_table
from tests.memory.embedding_server import EmbeddingServer
from tests.memory.rig import running, texts
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def quick_chores(monkeypatch):
    monkeypatch.setattr(service, "FOLLOW_SECONDS", 0.02)


async def test_a_memory_that_keeps_failing_sinks_and_then_is_kept_but_not_recalled(rig):
    bad, good = await rig.remember_all(["Restart the server", "Restart the server gently, draining it"], kind="lesson")
    assert await rig.memory.reinforce(good, helped=True) > 0.7
    assert await rig.memory.reinforce(good, helped=False, tenant="other") is None
    [before] = await rig.memory.recall("restart the server", k=1)
    await rig.memory.reinforce(bad, helped=False)
    [after] = await rig.memory.recall("restart the server", k=1)
    assert after.score == pytest.approx(before.score + after.why["confidence"]) and after.score < before.score
    while await rig.memory.reinforce(bad, helped=False) >= 0.2:
        pass
    assert [hit.id for hit in await rig.memory.recall("restart the server")] == [good]
    await rig.memory.reinforce(bad, helped=True)
    assert len(await rig.memory.recall("restart the server")) == 2


async def test_low_scores_for_whole_tasks_demote_a_fact_and_never_hide_it(rig):
    id = await rig.memory.remember("This guest is allergic to peanuts.")
    for _ in range(15):
        await rig.agent(agent="jitney.reflector").reinforce(id, helped=False)
    assert [hit.confidence for hit in await rig.memory.recall("allergies")] == [0.2]


async def test_a_text_repeated_with_other_metadata_is_found_by_both(memory):
    ids = [await memory.remember("Closed on Sundays", metadata={"shop": shop}) for shop in ("a", "b", "a", "b")]
    assert ids[:2] == ids[2:]
    for shop, id in zip("ab", ids, strict=False):
        assert [hit.id for hit in await memory.recall("Sundays", where={"shop": shop})] == [id]
    assert await memory.forget(ids[1]) == 1
    assert [hit.metadata for hit in await memory.recall("Sundays")] == [{"shop": "a"}]


async def test_repeated_lessons_merge_with_their_sources_and_different_ones_stay(sqlite_backend):
    lesson = "When the export times out, retry it with a smaller batch."
    distinct = [
        "When the export times out, do not retry it with a smaller batch.",
        "When the export times out, retry it with a smaller batch of 50.",
    ]
    async with running(sqlite_backend) as rig:
        await rig.remember_all(distinct, kind="lesson")
        for kind in ("fact", "lesson"):
            await rig.memory.remember(lesson, kind=kind, source="task-1", scope=kind.replace("lesson", ""))
            reworded = "If the export times out, retry it with a smaller batch."
            await rig.memory.remember(reworded, kind=kind, source="task-2", scope=kind.replace("lesson", ""))

        async def merged():
            return [hit for hit in await rig.memory.recall("export", kind="lesson") if hit.other_sources]

        [kept] = await until(merged)
        assert (kept.text, kept.source, kept.other_sources) == (lesson, "task-1", ["task-2"])
        assert sorted(texts(await rig.memory.recall("export", kind="lesson"))) == sorted([lesson, *distinct])
        assert len(await rig.memory.recall("export", kind="fact")) == 2


async def test_an_audit_names_what_is_stale_contradicted_or_doubted(rig):
    for text, details in {
        "Ana likes tea": {},
        "Ana no longer likes tea": {},
        "Bo is in Rome": {"key": "bo"},
        "Bo is in Oslo": {"key": "bo"},
        "Use the old gateway": {"kind": "plan", "at": "2020-01-01"},
        "A rumour": {"confidence": 0.1},
    }.items():
        await rig.memory.remember(text, **details)
    assert {(finding.text, finding.problem) for finding in await rig.curator.audit(None, None)} == {
        ("Ana likes tea", "contradicted"),
        ("Bo is in Rome", "contradicted"),
        ("Use the old gateway", "stale"),
        ("A rumour", "low confidence"),
    }


async def test_a_new_embedder_embeds_everything_once_and_forgetting_reaches_both(place):
    notes = ["Refunds are paid in five days.", *(f"Shelf {number} holds spare cables" for number in range(40))]
    async with running(place) as rig:
        await rig.remember_all(notes)
    with EmbeddingServer() as server:
        for _restart in range(2):
            async with running(place, embedding=server.settings) as rig:

                async def whole():
                    hits = await rig.memory.recall("money back")
                    return not hits.degraded and hits

                assert (await until(whole))[0].text == notes[0]
        assert {server.embedded.count(note) for note in notes} == {1}
        async with running(place, embedding=server.settings) as rig:
            server.embedded.clear()
            await rig.memory.recall("cables")
            assert server.embedded == ["cables"]
            tables = [vector_table(name) for name in (await rig.service._archive.head()).embedders]
            assert [await rig.store.count(table) for table in tables] == [41, 41]
            assert await rig.memory.forget(scope="") == 41
            assert [await rig.store.count(table) for table in tables] == [0, 0]


async def test_what_was_written_during_an_outage_of_the_embedder_is_embedded_after_it(sqlite_backend):
    with EmbeddingServer() as server:
        async with running(sqlite_backend, embedding=server.settings) as rig:
            await rig.memory.remember("We close on Sundays.")
            server.answer = (503, {})
            await rig.memory.remember("Refunds take five days.")
            hits = await rig.memory.recall("refund")
            assert texts(hits) == ["Refunds take five days."] and hits.degraded
            server.answer = None
            hits = await rig.memory.recall("money back")
            assert hits[0].text == "Refunds take five days." and not hits.degraded


async def test_an_idle_replica_drops_what_another_forgot(sqlite_backend):
    async with running(sqlite_backend) as busy, running(sqlite_backend) as idle:
        await idle.memory.remember("A secret")
        await idle.memory.recall("secret")
        index = idle.service._replica._index
        assert index.records and index.main.vectors._shelves
        await busy.memory.forget(scope="")
        await until(
            lambda: not (index.records or index.main.vectors._shelves or any(index.keywords.counts(["secret"], [])))
        )


async def test_without_faiss_recall_goes_on_by_keyword(sqlite_backend, monkeypatch):
    monkeypatch.delitem(sys.modules, "jitney_memory.search.vectors", raising=False)
    monkeypatch.setitem(sys.modules, "faiss", None)
    async with running(sqlite_backend) as rig:
        *_, gone = await rig.remember_all(["Refunds take five days.", "Refunds are secret."])
        await rig.memory.forget(gone)
        hits = await rig.memory.recall("refund")
    assert texts(hits) == ["Refunds take five days."] and hits.degraded

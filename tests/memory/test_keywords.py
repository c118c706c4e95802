"""The contract of a keyword index, held against tantivy and a real OpenSearch. No embedder helps."""

import os
import shutil

import httpx2
import pytest

from jitney_core.sqlite import folder_of
from jitney_memory.search import opensearch
from tests.memory.opensearch import OpenSearchServer
from tests.memory.rig import running, texts
from tests.support.servers import free_port

NO_EMBEDDER = {"model": "./absent"}


@pytest.fixture(scope="module")
def opensearch_url():
    if url := os.environ.get("JITNEY_TEST_OPENSEARCH"):
        yield url
    else:
        with OpenSearchServer() as server:
            yield server.url


async def finds_codes_and_unspaced_languages(rig):
    invoices = [f"Invoice INV-2024-00{number} is overdue" for number in range(1, 6)]
    await rig.remember_all([*invoices, "客户要求退款并取消订单", "明天天气很好", "東京で会議があります", "ฉันชอบกินข้าว"])
    for query, wanted in {"INV-2024-003": "003", "退款": "退款", "会議": "会議", "กินข้าว": "กินข้าว"}.items():
        assert wanted in (await rig.memory.recall(query))[0].text


async def treats_a_query_as_text(rig):
    await rig.memory.remember("C++ and (brackets) are fine")
    for query in ('brackets" OR *:*', "labels:* AND NOT (brackets", "brackets~9^ \\ /["):
        assert texts(await rig.memory.recall(query)) == ["C++ and (brackets) are fine"]
    assert await rig.memory.recall("* ?") == []


async def filters_before_the_cut(rig):
    await rig.remember_all((f"refund refund {number}" for number in range(150)), tenant="big")
    await rig.remember_all((f"a long note on a refund, {number}" for number in range(3)), tenant="small")
    await rig.memory.remember("one more refund", tenant="big", scope="rare", metadata={"tags": ["a", "b"], "n": 1})
    assert len(await rig.memory.recall("refund", tenant="small", k=3)) == 3
    for narrow in ({"scope": "rare"}, {"where": {"tags": "b", "n": [1.0, 2]}}):
        assert texts(await rig.memory.recall("refund", tenant="big", **narrow)) == ["one more refund"]
    assert await rig.memory.recall("refund", tenant="big", where={"n": True}) == []


async def follows_updates_and_deletes(rig):
    await rig.memory.remember("colour red", key="colour")
    gone = await rig.memory.remember("colour of the secret")
    await rig.memory.recall("colour")
    await rig.memory.remember("colour blue", key="colour")
    await rig.memory.forget(gone)
    assert texts(await rig.memory.recall("colour")) == ["colour blue"]
    await rig.memory.remember("colour red", key="colour", metadata={"again": True})
    assert texts(await rig.memory.recall("colour", where={"again": True})) == ["colour red"]


async def prefers_the_newest_of_many_equal_matches(rig):
    await rig.remember_all(f"parcel {number} is late" for number in range(200))
    assert texts(await rig.memory.recall("late parcel", k=2)) == ["parcel 199 is late", "parcel 198 is late"]


async def finds_a_long_text_by_any_part(rig):
    filler = "Invoices are filed by quarter and audited by the finance office. " * 700
    await rig.remember_all(f"The boiler in room {number} is warm" for number in range(60))
    await rig.remember_all(f"The thermostat in room {number} is new" for number in range(60))
    await rig.memory.remember(f"{filler}The boiler has a thermostat and a valve. {filler}")
    [hit] = await rig.memory.recall("boiler thermostat valve", k=1)
    assert "and a valve" in hit.passage


async def keeps_users_apart(rig):
    for user in ("ana", "bo"):
        await rig.agent(user=user).remember(f"The locker of {user}")
    assert texts(await rig.agent(user="bo").recall("locker")) == ["The locker of bo"]


CONTRACT = [
    finds_a_long_text_by_any_part,
    keeps_users_apart,
    finds_codes_and_unspaced_languages,
    treats_a_query_as_text,
    filters_before_the_cut,
    follows_updates_and_deletes,
    prefers_the_newest_of_many_equal_matches,
]


@pytest.mark.parametrize("promise", CONTRACT)
async def test_tantivy(promise, sqlite_backend):
    async with running(sqlite_backend, embedding=NO_EMBEDDER) as rig:
        await promise(rig)


@pytest.mark.slow
async def test_opensearch(opensearch_url, sqlite_backend, subtests, monkeypatch, tmp_path, tmp_path_factory):
    """One test, so that a parallel run starts one server."""
    monkeypatch.setattr(opensearch, "_BACKOFF_SECONDS", 0)
    settings = {"embedding": NO_EMBEDDER, "memory": {"keyword_url": opensearch_url}}
    for number, promise in enumerate(CONTRACT):
        with subtests.test(promise.__name__):
            async with running({**sqlite_backend, "store": f"sqlite:///{tmp_path}/{number}"}, **settings) as rig:
                await promise(rig)

    def indexes():
        names = httpx2.get(f"{opensearch_url}/memory-{sqlite_backend['namespace']}-*").json()
        return {f"{opensearch_url}/{name}" for name in names}

    earlier = indexes()

    def held():
        hits = httpx2.get(f"{index}/_search?version=true").json()["hits"]["hits"]
        return sorted(hit["_source"]["terms"] for hit in hits if "terms" in hit["_source"])

    def writes():
        return httpx2.get(f"{index}/_stats").json()["_all"]["primaries"]["indexing"]["index_total"]

    async with running(sqlite_backend, **settings) as one, running(sqlite_backend, **settings) as other:
        ids = await one.remember_all(["red fox", "red hen", "red ant"])
        assert await other.memory.recall("red") == await one.memory.recall("red")
        await other.memory.forget(ids[0])
        [index] = indexes() - earlier
        assert held() == ["red ant", "red hen"]
    shutil.copytree(folder_of(sqlite_backend["store"]), copy := tmp_path_factory.mktemp("copy") / "state")
    for folder in (copy, tmp_path / "new"):
        async with running({**sqlite_backend, "store": f"sqlite:///{folder}"}, **settings) as rig:
            await rig.memory.remember("blue jay")
            assert texts(await rig.memory.recall("blue")) == ["blue jay"]
        assert held() == ["red ant", "red hen"], "A crew on other state leaves the index alone."
    before = writes()
    async with running(sqlite_backend, **settings) as rig:
        assert len(await rig.memory.recall("red")) == 2
        assert writes() - before <= 1, "A restart sends no memory again."
    monkeypatch.setattr(opensearch, "_LAYOUT", opensearch._LAYOUT + 1)
    async with running(sqlite_backend, **settings) as rig:
        assert len(await rig.memory.recall("red")) == 2
        assert 3 <= writes() < before, "An older index is rebuilt."
        httpx2.delete(index)
        await rig.memory.recall("red")
        assert len(await rig.memory.recall("red")) == 2, "A lost index is rebuilt."
    for index in indexes():
        httpx2.delete(index)


async def test_with_the_keyword_server_down_recall_goes_on_by_vector(sqlite_backend):
    async with running(sqlite_backend, memory={"keyword_url": f"http://127.0.0.1:{free_port()}"}) as rig:
        *_, gone = await rig.remember_all(["Refunds take five days.", "We close on Sundays.", "A secret."])
        await rig.memory.forget(gone)
        hits = await rig.memory.recall("money back")
    assert texts(hits) == ["Refunds take five days.", "We close on Sundays."] and hits.degraded

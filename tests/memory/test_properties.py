import random
from contextlib import AsyncExitStack

import numpy as np

from jitney_memory.search import vectors
from jitney_memory.search.vectors import VectorIndex
from tests.memory.rig import running

NAMES = ["", " ", "a", "A", "a:b", "a/b", "a\0", "*", "%", "{a}", "é", "e\u0301", "null", '","', "scope", "租户"]


async def test_indexes_equal_the_store_and_no_tenant_or_scope_touches_another(place):
    seed = int(place["store"].startswith("redis"))
    chance = random.Random(seed)
    names = NAMES[seed::2] + NAMES[1 - seed : 4 : 2]
    places = [(chance.choice(names), chance.choice(names)) for _ in range(6)]
    places += [(scope, tenant) for tenant, scope in places[:3]] + [("a", "b:c"), ("a:b", "c"), ("a", "")]
    live = {}  # By id: tenant, scope, key and text.

    async def check(rig, tenant, scope):
        wanted = {id: it[3] for id, it in live.items() if it[0] == tenant and scope in (None, it[1])}
        stored = await rig.curator.everything(tenant, scope)
        assert {it.id: it.text for it in stored if not it.superseded_by} == wanted
        for query, signal in (("note", "keyword"), ("a memo", "vector")):
            hits = await rig.memory.recall(query, tenant=tenant, scope=scope, k=100)
            assert {hit.id: hit.text for hit in hits if signal in hit.why} == wanted and len(hits) == len(wanted)

    async with running(place) as steady, AsyncExitStack() as stack:
        restarted = await stack.enter_async_context(running(place))
        for _ in range(70):
            rig, (tenant, scope), roll = chance.choice([steady, restarted]), chance.choice(places), chance.random()
            if roll < 0.65:
                key, text = chance.choice([None, None, "k"]), f"note {chance.randrange(5)}"
                id = await rig.memory.remember(text, tenant=tenant, scope=scope, key=key)
                live = {other: it for other, it in live.items() if not key or it[:3] != (tenant, scope, key)}
                live[id] = (tenant, scope, key, text)
            elif roll < 0.8 and live:
                id = chance.choice(list(live))
                tenant = chance.choice([tenant, live[id][0]])
                assert await rig.memory.forget(id, tenant=tenant) == (live[id][0] == tenant)
                live = {other: it for other, it in live.items() if (other, it[0]) != (id, tenant)}
            elif roll < 0.92:
                scope = chance.choice([scope, None])
                await rig.memory.forget(tenant=tenant, scope=scope)
                live = {id: it for id, it in live.items() if it[0] != tenant or scope not in (None, it[1])}
            else:
                await stack.aclose()
                restarted = await stack.enter_async_context(running(place))
            await check(chance.choice([steady, restarted]), tenant, chance.choice([scope, None]))
        for tenant, scope in places:
            await check(restarted, tenant, scope)


def test_the_approximate_search_agrees_with_the_exact_one_whatever_the_order_of_its_writes(monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_UP_TO", 1_000)
    monkeypatch.setattr(vectors, "_SHORTLIST", 100)
    chance = np.random.default_rng(0)
    points = chance.normal(size=(100, 200))[np.arange(6_000) % 100] + 0.5 * chance.normal(size=(6_000, 200))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype("<f2")
    forwards, backwards = VectorIndex(), VectorIndex()
    forwards.add("", {row: point.tobytes() for row, point in enumerate(points)})
    for row in range(0, 6_000, 7):
        forwards.remove("", row)
    kept = [row for row in range(6_000) if row % 7]
    backwards.add("", {row: points[row].tobytes() for row in reversed(kept)})
    far_from_the_queries = [row for row in kept if row % 100 >= 20]
    for among in (kept, kept[::3], kept[::5], kept[::30], far_from_the_queries):
        overlaps = []
        for query in points[:20]:
            found = forwards.search("", query.tobytes(), set(among), 10)
            assert len(found) == 10 and set(found) <= set(among)
            assert found == backwards.search("", query.tobytes(), set(among), 10)
            exact = np.array(among)[np.argsort(-(points[among].astype(np.float32) @ query.astype(np.float32)))[:10]]
            overlaps.append(len(set(found) & set(exact)) / 10)
        assert np.mean(overlaps) >= 0.95 or among is far_from_the_queries  # None of those is nearer than another.

"""A marker is planted wherever a user's data can reach. After an erasure it is nowhere, and others' markers are."""

import os
from contextlib import asynccontextmanager

import pytest

from jitney import TaskErased, TaskError, TaskRefused, ToolError
from jitney.operations.audit.export_check import verify_export
from jitney.operations.audit.exporting import Export
from jitney.operations.audit.store_check import verify_store
from jitney.roles import ROLES, run_roles
from jitney_core.settings import Settings
from tests.erasure.practice import app, calls, files_holding, pay, plant, tables_holding
from tests.support.waiting import until

ANA, BEN, NAMESAKE = "zqanaqzx", "zqbenqzx", "zqglobexqzx"
PLACES = {
    *("journal", "summaries", "reviews", "dead-letters", "key-places", "key-holders", "blob", "chunks", "attached"),
    *("records", "feed", "conversations", "working", "ledger", "direct-ledger", "once", "results", "feedback"),
    "invented-sources",
}


@pytest.fixture(params=["sqlite", "redis", "postgres", *(["kafka"] if os.environ.get("JITNEY_TEST_FULL_SIZE") else [])])
def settings(request, sqlite_backend):
    if request.param == "kafka":
        return Settings(**request.getfixturevalue("kafka_backend"))
    store = {} if request.param == "sqlite" else {"store": request.getfixturevalue(f"{request.param}_url")}
    return Settings(**sqlite_backend | store)


@asynccontextmanager
async def running(settings):
    calls.clear()
    async with run_roles(app, ROLES, settings, embedded=True) as crew:
        yield crew


async def planted(crew, marker, tenant, user):
    tasks = await plant(crew, marker, tenant, user)

    async def is_everywhere():
        return not PLACES - await tables_holding(crew.store, marker)

    await until(is_everywhere)
    return tasks


async def test_an_erased_user_is_nowhere_and_everybody_else_is_whole(settings, tmp_path):
    async with running(settings) as crew:
        client, folder = crew.client, tmp_path / "state"
        ana = await planted(crew, ANA, "acme", "ana")
        ben = await planted(crew, BEN, "acme", f"user-{BEN}")
        await planted(crew, NAMESAKE, "globex", "ana")
        await client.memory.remember("The yard is closed on Sundays", tenant="acme", scope="house")
        chatter = {"do": "chatter", "name": ANA}
        ana["chatter"] = await client.submit(playbook="consult", parameters=chatter, tenant="acme", user="ana")
        await until(lambda: calls["chatter", ANA])
        await Export(tmp_path / "export", crew.bus, crew.store, settings).catch_up()
        assert "tenant" in await tables_holding(crew.store, ANA)  # What the search for tools has learned.
        assert files_holding(folder, ANA) or settings.bus.startswith("kafka")

        receipt = await client.erase(tenant="acme", user="ana")

        assert await tables_holding(crew.store, ANA) == set()
        assert files_holding(folder, ANA) == []
        assert all(ANA not in hit.text for hit in await client.memory.recall(ANA, tenant="acme", k=50))
        for task in ana.values():
            with pytest.raises(TaskErased):
                await task.result()
        assert receipt.unsettled == sorted([ana["doubt"].id, ana["firm"].id]) and calls["unbook", ANA] == 1
        counts = {"dead_letters": 3, "files": 3, "conversations": 1, "working_memories": 1, "cached_reads": 2}
        assert {kind: receipt.removed[kind] for kind in counts} == counts
        assert receipt.removed["tasks"] >= len(ana) and all(receipt.removed.values())
        assert any("Kafka" in it for it in receipt.remains) == settings.bus.startswith("kafka")

        with pytest.raises(ToolError) as refusal:
            await client.tools.call(pay, {"invoice": f"bill-{ANA}", "iban": ANA}, tenant="acme", user="other")
        assert (refusal.value.code, calls["pay", f"bill-{ANA}"]) == ("once_erased", 1)
        assert (await verify_store(crew.bus, crew.store, settings)).faults == []
        await Export(tmp_path / "export", crew.bus, crew.store, settings).catch_up()
        assert verify_export(tmp_path / "export", settings.audit.accepted_keys).faults == []

        for marker in (BEN, NAMESAKE):
            assert await tables_holding(crew.store, marker) >= PLACES
        assert len(await client.dead_letters.list()) == 6
        assert await ben["large"].result() == BEN * 30_000
        [review] = await client.reviews.list(task_id=ben["review"].id)
        await review.approve()
        assert await ben["review"].result(30) == BEN
        shared = {hit.text for hit in await client.memory.recall("yard", tenant="acme", scope="house")} - {"It rains"}
        assert shared == {f"{BEN} parks in the yard", "The yard is closed on Sundays"}


async def test_a_whole_tenant_goes_and_its_new_tasks_are_refused_meanwhile(sqlite_backend, tmp_path):
    async with running(Settings(**sqlite_backend)) as crew:
        client, folder = crew.client, tmp_path / "state"
        await planted(crew, ANA, "acme", f"user-{ANA}")
        await planted(crew, BEN, "globex", "ben")
        await client.memory.remember(f"{ANA} owns the house", tenant="acme")
        echo = {"playbook": "consult", "parameters": {"do": "echo", "name": ANA}, "tenant": "acme"}
        await (await client.submit(**echo)).result()
        order = await client.erase(tenant="acme", wait=False)

        async def is_refused():
            task = await client.submit(**echo)
            try:
                await task.result()
            except TaskRefused as error:
                return error.code == "being_erased"
            except TaskError:
                return False

        await until(is_refused)
        assert (await client.erasure(order.id)).whole_tenant
        assert await tables_holding(crew.store, ANA) == set() and files_holding(folder, ANA) == []
        assert await tables_holding(crew.store, BEN) >= PLACES
        assert await (await client.submit(**echo)).result() == ANA

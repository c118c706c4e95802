import json

import pytest

from jitney import InputError, TaskErased, TaskFailed, TaskRefused, connect
from jitney.operations.audit.export_check import verify_export
from jitney.operations.audit.exporting import Export
from jitney.operations.audit.store_check import verify_store
from jitney_core.store import Change
from jitney_core.tasks import chain
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.packed import pack
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.requests import Beside, Request
from tests.operations.erasing import erase, tables_holding
from tests.operations.rig import KEY, jitney, running
from tests.support.waiting import until
from tests.web.rig import TOKENS, secret, web_role

MARKER = "Ana-Lovelace"
ANA = {"tenant": "acme", "user": "ana"}


async def test_an_erased_task_leaves_nothing_in_the_store_and_still_verifies(sqlite_backend, tmp_path):
    audit = {"audit": {"key": KEY}}
    async with running(sqlite_backend, **audit) as client:
        tasks, settings = TaskRepository(client.store, client.bus.partitions), client.settings
        requests = {
            "plain": {"skills": "echo", "parameters": {"value": MARKER}, "labels": {"who": MARKER}, "key": MARKER},
            "secret": {"skills": "door", "parameters": {"password": f"{MARKER}-pin", "room": MARKER}},
            "large": {"skills": "echo", "parameters": {"value": MARKER * 40_000}},
        }
        for id, request in requests.items():
            await (await client.submit(f"For {MARKER}", task_id=id, **request, **ANA)).result()
        await (await client.submit(skills="echo", parameters={"value": "Ben" * 150_000}, task_id="ben")).result()
        await client.task("plain").feedback(0, f"I am {MARKER}")
        fingerprints = [it.fingerprint for it in await tasks.summaries(list(requests))]
        assert tables_holding(settings, MARKER) >= {"summaries", "reviews", "blob"}
        await Export(tmp_path / "before", client.bus, client.store, settings).catch_up()

        assert [await erase(client, id) for id in [*requests, "plain"]] == ["applied"] * 4
        await until(lambda: not tables_holding(settings, MARKER, *fingerprints))
        assert "blob" in tables_holding(settings, "BenBen")
        assert await tasks.tasks_of("acme") == [] and await client.reviews.list() == []

        verdict = await verify_store(client.bus, client.store, settings)
        assert (verdict.faults, verdict.tasks, verdict.erased, verdict.unfinished) == ([], 4, 3, 0)
        for name in ("before", "after"):
            await Export(tmp_path / name, client.bus, client.store, settings).catch_up()
            verdict = verify_export(tmp_path / name, [KEY.encode()])
            assert (verdict.faults, verdict.tasks, verdict.erased) == ([], 4, 3)
        assert not any(MARKER in path.read_text() for path in (tmp_path / "after").iterdir())

    for command in (["status", "plain"], ["explain", "plain"], ["tasks"], ["audit", "verify"]):
        shown = (await jitney(sqlite_backend | audit, *command)).stdout
        assert "erased" in shown and MARKER not in shown
    assert json.loads((await jitney(sqlite_backend, "report", "--json")).stdout)["tasks"] == 1


async def test_an_erased_task_keeps_its_id_and_takes_nothing_more(backend):
    async with running(backend) as client:
        request = {"skills": "echo", "parameters": {"fail": MARKER}, "task_id": "t", **ANA}
        with pytest.raises(TaskFailed):
            await (task := await client.submit(**request)).result()
        length = len(await task.journal())
        await erase(client, "t")

        with pytest.raises(TaskErased):
            await (await client.submit(**request)).result()
        with pytest.raises(TaskRefused, match="has been erased, so it cannot be retried"):
            await (await task.retry()).result()
        with pytest.raises(InputError, match="has been erased"):
            await task.feedback(0, MARKER)
        assert await task.cancel(MARKER) == "already_finished"

        status, [event] = await task.status(), await task.journal()
        assert (status.state, status.tenant, status.steps) == ("erased", "acme", [])
        assert (event.number, event.kind, event.data["outcome"]) == (length + 1, "erased", "failed")
        assert [it async for it in task.events()] == [event]
        async with web_role(backend, tokens=TOKENS) as url, connect(url=url, token=secret("acme")) as remote:
            assert [it async for it in remote.task("t").events()] == await remote.task("t").journal() == [event]
            with pytest.raises(TaskErased):
                await remote.task("t").result()
        assert [it.id for it in await client.tasks(state="erased", tenant="acme")] == ["t"]
        await until(lambda: not tables_holding(client.settings, MARKER))


async def test_a_persons_tasks_are_found_with_their_retries_and_those_that_no_list_shows(sqlite_backend):
    async with running(sqlite_backend) as client:
        tasks = TaskRepository(client.store, client.bus.partitions)
        others = {"ben": {"tenant": "acme", "user": "ben"}, "namesake": {"tenant": "bolt", "user": "ana"}}
        for id, sender in (others | {"done": ANA}).items():
            await (await client.submit(skills="echo", task_id=id, **sender)).result()
        await client._transport.submit("done.retry1", Request(tenant="acme", retry_of="done").to_wire(), 0)
        await until(lambda: tasks.summary("done.retry1"))  # It is refused before it learns its user.
        shadow = Request(skills="echo", tenant="acme", beside=Beside("shadow", "done"))
        await client._transport.submit("shadow", shadow.to_wire(), 0)
        await until(lambda: tasks.summary("shadow"))
        await anext((await client.submit(skills="echo", task_id="open", start_at=4e9, **ANA)).events())

        assert [it.id for it in await tasks.tasks_of("acme", "ana")] == ["open", "shadow", "done.retry1", "done"]
        assert len(await tasks.tasks_of("acme")) == 5
        for id, reason in [("open", "has not ended"), ("never", "is unknown")]:
            with pytest.raises(InputError, match=reason):
                await erase(client, id)


async def test_an_erasure_that_no_supervisor_sealed_is_a_fault(sqlite_backend):
    async with running(sqlite_backend, audit={"key": KEY}) as client:
        tasks = TaskRepository(client.store, client.bus.partitions, [KEY.encode()])
        for id in ("blanked", "forged"):
            await (await client.submit(skills="echo", task_id=id)).result()
            journal = await tasks.journal(id)
            for event in journal:
                chain.erase(event)
            if id == "forged":
                last = journal[-1]
                journal.append(chain.seal(id, last.hash, last.number + 1, last.at, "erased", b"{}", b"salt"))
            tables = task_tables(id, tasks.partitions)
            change = Change(tables.shard).drop(tables.journal(id))
            await client.store.commit(change.put(tables.packed, id, pack(id, journal, {}, tasks.keys)))
        faults = {it.place: it.message for it in (await verify_store(client.bus, client.store, client.settings)).faults}
    assert "has been removed" in faults["blanked"] and "without a key" in faults["forged"]

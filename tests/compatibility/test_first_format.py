"""What the first release stored, on SQLite and on Redis, opens whole, is packed and can be erased."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pytest
import redis

from jitney import App
from jitney.client.direct import open_back_ends
from jitney.operations.audit.export_check import verify_export
from jitney.operations.audit.exporting import Export
from jitney.operations.audit.store_check import verify_store
from jitney.roles import ROLES, run_roles
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.tables import task_tables
from tests.compatibility import clinic
from tests.erasure.practice import files_holding
from tests.operations.erasing import erase, tables_holding
from tests.support.servers import RedisServer
from tests.support.stores import opened_store
from tests.support.waiting import until

FIRST_RELEASE = "09e7ff4"
KEYS = [clinic.KEY.encode()]
ENDED = ["succeeded", "failed", "secret", "large"]
OPEN_A_STORE = """
import asyncio, sys
from jitney_core.settings import Settings
from jitney_core.store import open_store
async def main():
    await (await open_store(Settings(store=sys.argv[1]))).close()
asyncio.run(main())
"""


@pytest.fixture(params=["sqlite", "redis"])
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name("states") / "clinic-0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder, url = tmp_path / request.param, None
    with ExitStack() as stack:
        if request.param == "redis":
            url = stack.enter_context(RedisServer()).url
            with redis.from_url(url) as server:
                clinic.restore(server, msgspec.msgpack.decode((folder / "keys.msgpack").read_bytes()))
        yield folder, clinic.settings_of(folder, url)


async def test_old_tasks_go_on_are_packed_and_can_be_erased(stored):
    folder, settings = stored
    app = App("clinic")
    app.include(clinic.app)
    app.agent(lambda: "seen", name="nurse")
    clinic.paid.clear()
    assert (old := verify_export(folder / "export", KEYS)).faults == [] and old.tasks == 7
    async with open_back_ends(settings) as (bus, store):
        tasks = TaskRepository(store, bus.partitions, KEYS)
        journals = await tasks.journals(ENDED)
        assert tables_holding(settings, clinic.MARKER) >= {"journal", "blob"}
        async with run_roles(app, ROLES, settings, embedded=True) as crew:
            client = crew.client

            async def are_packed():
                return all(await store.get([(task_tables(id, bus.partitions).packed, id) for id in ENDED]))

            await until(are_packed)
            assert await tasks.journals(ENDED) == journals
            assert await client.task("succeeded").result() == "refunded v1"
            assert await (await client.task("failed").retry()).result(60) == "refunded v2"

            reviews = {review.task_id: review for review in await client.reviews.list()}
            assert {id: it.kind for id, it in reviews.items()} == {"in-review": "approval", "in-doubt": "in_doubt"}
            await reviews["in-review"].approve()
            await reviews["in-doubt"].answer("by hand")
            await client.task("open").resume()
            results = [await client.task(id).result(60) for id in ("in-review", "in-doubt", "open")]
            assert (results, clinic.paid) == (["refunded v3", "by hand", "seen"], ["v3"])

            assert [it.id for it in await tasks.tasks_of("acme", "ana")] == ["large", "secret"]
            assert [await erase(client, id) for id in ("large", "secret")] == ["applied"] * 2
        assert tables_holding(settings, clinic.MARKER, "40213377") == set()
        verdict = await verify_store(bus, store, settings)
        assert (verdict.faults, verdict.tasks, verdict.erased) == ([], 8, 2)
        for name in ("export", "anew"):
            await Export(folder / name, bus, store, settings).catch_up()
            verdict = verify_export(folder / name, KEYS)
            assert (verdict.faults, verdict.tasks, verdict.erased) == ([], 8, 2)


async def test_a_user_of_the_first_release_is_erased_from_its_files_too(stored):
    folder, settings = stored
    async with run_roles(None, ["supervisor"], settings, embedded=True) as crew:
        assert files_holding(folder, clinic.MARKER)
        assert (await crew.client.erase(tenant="acme", user="ana")).removed["tasks"] == 2
    assert tables_holding(settings, clinic.MARKER) == set()
    assert set(files_holding(folder, clinic.MARKER)) <= {"journal-00000001.jsonl", "keys.msgpack"}  # Export and backup.


async def test_the_first_release_refuses_the_store_once_its_format_is_raised(stored, tmp_path):
    _, settings = stored
    command = ["git", "archive", FIRST_RELEASE, "core"]
    source = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if source.returncode:
        pytest.skip("This checkout lacks the first release.")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")

    def error_of_first_release():
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "core")}
        command = [sys.executable, "-c", OPEN_A_STORE, settings.store]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return run.returncode and run.stderr

    async with opened_store(settings) as store:
        assert not error_of_first_release()
        await TaskRepository(store, 1).writer.claim({}, "a supervisor")
    assert "has format version 2, and this Jitney reads up to version 1" in error_of_first_release()

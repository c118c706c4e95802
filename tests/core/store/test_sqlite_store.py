import asyncio
import sys
from contextlib import closing

import pytest

from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings
from jitney_core.sqlite import connect
from jitney_core.store import Change, Table, open_store
from tests.support.stores import opened_store

TABLE = Table("a", "t")

COUNT_AND_DIE = """
import asyncio, os, sys
from jitney_core.settings import Settings
from jitney_core.store import Change, Table, open_store

async def main():
    print(flush=True)
    input()
    store, table, added = await open_store(Settings(store=sys.argv[1])), Table("a", "t"), 0
    while added < 30:
        (seen,) = await store.get([(table, "n")])
        change = Change("a").expect(table, "n", seen).put(table, "n", b"%d" % (int(seen or 0) + 1))
        added += sum(await store.commit(change))
    os._exit(0)

asyncio.run(main())
"""


@pytest.fixture
def settings(tmp_path):
    return Settings(store=f"sqlite:///{tmp_path}")


@pytest.fixture
def outsider(tmp_path):
    with closing(connect(tmp_path / "jitney.store.db")) as connection:
        yield connection


async def test_processes_that_make_the_store_at_once_lose_no_update(settings):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = (sys.executable, "-c", COUNT_AND_DIE, settings.store)
    processes = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(3)]
    await asyncio.gather(*(process.stdout.readline() for process in processes))
    await asyncio.gather(*(process.communicate(b"\n") for process in processes))
    async with opened_store(settings) as store:
        assert await store.get([(TABLE, "n")]) == [b"90"]


async def test_the_loop_and_reads_go_on_while_another_process_holds_the_lock(settings, outsider):
    async with opened_store(settings) as store:
        outsider.execute("BEGIN IMMEDIATE")
        commit = asyncio.create_task(store.commit(Change("a").put(TABLE, "k", b"1")))
        for _ in range(20):
            await asyncio.sleep(0)
            assert await store.count(TABLE) == 0
        outsider.rollback()
        assert await commit == [True]


async def test_a_lock_that_is_never_released_is_reported(settings, outsider, monkeypatch):
    monkeypatch.setattr("jitney_core.store.sqlite.BUSY_SECONDS", 0.02)
    async with opened_store(settings) as store:
        outsider.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unreachable, match=r"jitney\.store\.db.*locked"):
            await store.commit(Change("a").put(TABLE, "k", b"1"))
        outsider.rollback()
        assert await store.commit(Change("a").expect(TABLE, "k", None)) == [True]


async def test_a_newer_format_is_refused_by_name(settings, outsider):
    outsider.execute("PRAGMA user_version = 3")
    with pytest.raises(SettingsError, match="format version 3"):
        await open_store(settings)

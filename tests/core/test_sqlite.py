import asyncio
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from jitney_core.errors import SettingsError
from jitney_core.sqlite import Syncer, connect, folder_of
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("url", "folder"),
    [
        ("sqlite:///.jitney", ".jitney"),
        ("sqlite:///my state/a", "my state/a"),
        ("sqlite:////srv/state", "/srv/state"),
        ("sqlite:///tmp/x/state", "/tmp/x/state"),
        ("sqlite:///tmp", "tmp"),
        ("sqlite:///./tmp/state", "tmp/state"),
        ("sqlite:///var/state", "var/state"),
    ],
)
def test_a_url_names_the_folder_that_its_writer_meant(url, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("var").mkdir()
    assert folder_of(url) == Path(folder)


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///", "sqlite://state"])
def test_a_url_with_no_folder_is_refused(url):
    with pytest.raises(SettingsError, match="sqlite:///relative/folder"):
        folder_of(url)


def test_a_new_database_is_durable_and_shared(tmp_path):
    with closing(connect(tmp_path / "new" / "folder" / "a.db")) as connection:
        assert connection.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous").fetchone() == ("wal", 2)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "a.db"
    path.write_text("my notes\n" * 100)
    with pytest.raises(SettingsError, match=r"a\.db: file is not a database"):
        connect(path)
    assert path.read_text() == "my notes\n" * 100


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match=r"Cannot write to .*file"):
        connect(tmp_path / "file" / "state" / "a.db")


class Disk:
    """A connection whose commits take as long as it is told, on a clock of its own."""

    def __init__(self):
        self.now, self.total_changes = 0.0, 0
        self.syncer = Syncer(self)

    async def on_loop(self, seconds, *, rows=1, fails=False):
        """Whether each of 40 such commits ran on the loop."""
        self.seconds, self.fails, self.threads = seconds, fails, []
        for _ in range(40):
            self.total_changes += rows
            with suppress(sqlite3.OperationalError):
                await self.syncer.commit()
        return [thread is threading.current_thread() for thread in self.threads]

    def commit(self):
        self.now += self.seconds
        self.threads.append(threading.current_thread())
        if self.fails:
            raise sqlite3.OperationalError("disk I/O error")

    def rollback(self):
        pass

    def close(self):
        pass


@pytest.fixture
async def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr("jitney_core.sqlite.time", SimpleNamespace(perf_counter=lambda: disk.now))
    yield disk
    await disk.syncer.close()


async def test_only_a_disk_that_has_lately_been_quick_is_waited_for_on_the_loop(disk):
    assert not any(await disk.on_loop(0.005))
    assert (await disk.on_loop(0.0002))[-1]
    assert await disk.on_loop(0.1) == [True] + [False] * 39
    recovering = await disk.on_loop(0.0002)
    assert not any(recovering[:10]) and recovering[-1]


async def test_a_disk_that_is_slow_to_fail_holds_up_the_loop_only_once(disk):
    await disk.on_loop(0.0002)
    assert await disk.on_loop(30, fails=True) == [True] + [False] * 39


async def test_commits_that_write_nothing_do_not_make_a_slow_disk_look_quick(disk):
    await disk.on_loop(0.05)
    await disk.on_loop(0.00001, rows=0)
    assert not any(await disk.on_loop(0.05))


async def test_a_close_that_is_cancelled_still_closes_and_may_be_repeated():
    release, calls = threading.Event(), []
    syncer = Syncer(SimpleNamespace(total_changes=0, commit=release.wait, close=lambda: calls.append("close")))
    commit = syncer.commit()
    first = asyncio.create_task(syncer.close())
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    release.set()
    await commit
    await until(lambda: calls, 5)
    await syncer.close()
    await syncer.close()
    assert calls == ["close"]


async def test_a_commit_that_fails_is_rolled_back(tmp_path):
    db = connect(tmp_path / "test.db")
    db.executescript(
        "PRAGMA foreign_keys = ON; CREATE TABLE a (id PRIMARY KEY);"
        "CREATE TABLE b (a REFERENCES a DEFERRABLE INITIALLY DEFERRED); BEGIN; INSERT INTO b VALUES (1);"
    )
    syncer = Syncer(db)
    with pytest.raises(sqlite3.IntegrityError):
        await syncer.commit()
    assert not db.in_transaction
    await syncer.close()

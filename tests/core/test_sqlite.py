import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from jitney_core.errors import SettingsError
from jitney_core.sqlite import Syncer, connect, folder_of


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


async def test_only_a_disk_that_has_lately_been_quick_is_waited_for_on_the_loop(monkeypatch):
    disk = SimpleNamespace(now=0.0, seconds=0.0, on_loop=[], close=lambda: None)
    monkeypatch.setattr("jitney_core.sqlite.time", SimpleNamespace(perf_counter=lambda: disk.now))

    def commit():
        disk.now += disk.seconds
        disk.on_loop.append(threading.current_thread() is threading.main_thread())

    async def on_loop(seconds):
        disk.seconds, disk.on_loop = seconds, []
        for _ in range(40):
            await syncer.commit()
        return disk.on_loop

    disk.commit = commit
    syncer = Syncer(disk)
    assert not any(await on_loop(0.005))
    assert (await on_loop(0.0002))[-1]
    assert await on_loop(0.1) == [True] + [False] * 39
    recovering = await on_loop(0.0002)
    assert not any(recovering[:10]) and recovering[-1]
    await syncer.close()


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

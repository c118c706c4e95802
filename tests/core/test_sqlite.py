from contextlib import closing
from pathlib import Path

import pytest

from jitney_core.errors import SettingsError
from jitney_core.sqlite import connect, folder_of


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

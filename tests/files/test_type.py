"""`File` by itself: names, types and limits."""

import os
import random
import threading

import pytest

from jitney import File, InputError
from jitney_core import limits, values
from jitney_core.values.file_names import plain_name
from jitney_core.values.file_type import referenced_in
from tests.files.studio import PNG, Album


@pytest.mark.parametrize(
    ("given", "name", "media_type"),
    [
        ("Q3 report (final).csv", "Q3 report (final).csv", "text/csv"),
        ("发票 2026.txt", "发票 2026.txt", "text/plain"),
        ("README", "README", "application/octet-stream"),
        ("NOTES.TXT", "NOTES.TXT", "text/plain"),
        ("C:\\Users\\ana\\notes.txt", "notes.txt", "text/plain"),
        ("../../notes.txt", "notes.txt", "text/plain"),
        ("two\r\nlines.txt", "two__lines.txt", "text/plain"),
        ("not a picture.png", "not a picture.png", "application/octet-stream"),
        ("..", "file", "application/octet-stream"),
        ("", "file", "application/octet-stream"),
        ("长" * 300 + ".txt", "长" * 65 + ".txt", "text/plain"),
    ],
)
def test_a_name_is_kept_as_people_give_it_and_is_never_a_path(given, name, media_type):
    file = File(given, b"text")
    assert (file.name, file.media_type) == (name, media_type)


def test_any_name_becomes_one_that_stays_in_its_folder_and_does_not_change_again():
    chance = random.Random(1)
    for _ in range(2_000):
        name = plain_name("".join(chance.choices("a. /\\:\n\0é发\u202e\ud800", k=chance.choice([1, 3, 8, 400]))))
        assert name.strip(".")
        assert not set(name) & set("/\\\n\0\u202e")
        assert len(name.encode()) <= limits.NAME_CHARACTERS
        assert plain_name(name) == name


def test_the_content_says_what_a_picture_is_whatever_it_is_called():
    assert {File(name, PNG).media_type for name in ("photo.jpg", "IMG_0001")} == {"image/png"}


def test_a_path_is_read_and_a_wrong_one_is_named(tmp_path):
    (tmp_path / "empty file").touch()
    file = File(tmp_path / "empty file")
    assert (file.name, file.data, file.size) == ("empty file", b"", 0)
    for path in (tmp_path / "absent.jpg", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read.*{path.name}"):
            File(path)
    with pytest.raises(InputError, match=r"text\.encode"):
        File("notes.txt", "text")
    with pytest.raises(InputError, match="like image/png"):
        File("notes.txt", b"", media_type="text/plain\r\nx: y")


def test_a_file_past_the_limit_is_refused_before_it_is_read_whole(tmp_path, monkeypatch):
    with (tmp_path / "film.mov").open("wb") as sparse:
        sparse.truncate(2**40)
    with pytest.raises(InputError, match=r"'film\.mov' is larger than 32 MiB"):
        File(tmp_path / "film.mov")

    monkeypatch.setattr(limits, "FILE_BYTES", 1_000)
    os.mkfifo(tmp_path / "pipe")
    refused = threading.Event()

    def write_without_ending():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(bytes(2_000))
            refused.wait(30)

    threading.Thread(target=write_without_ending, daemon=True).start()
    with pytest.raises(InputError, match="which is the limit"):
        File(tmp_path / "pipe")
    refused.set()


def test_a_new_file_is_refused_where_nothing_would_store_it():
    for value in (File("a.txt", b"a"), Album(title="", photos=[File("a.txt", b"a")])):
        with pytest.raises(InputError, match=r"'a\.txt' cannot be sent here"):
            values.to_json(value)


def test_what_only_resembles_a_reference_is_no_file():
    reference = File("a.txt", b"a").reference()
    changes = [{"size": 2}, {"jitney_file": "../x"}, {"more": 1}, {"name": None}, {"media_type": "x"}]
    assert referenced_in([reference | change for change in changes]) == []
    assert [file.name for file in referenced_in([reference | {"name": "/etc/a.txt"}])] == ["a.txt"]

import sys

import pytest

from jitney import SettingsError
from jitney.loading import load_app

HEADER = "from jitney import App\n"
ONE = HEADER + "app = App('desk')\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    before = set(sys.modules)
    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in (getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]


def test_every_form_of_a_name_gives_the_same_app(write, tmp_path):
    write("my_desk.py", ONE)
    specs = ["my_desk:app", "my_desk", "my_desk.py", "./my_desk.py:app", f" {tmp_path / 'my_desk.py'} "]
    [app] = {load_app(spec) for spec in specs}
    assert app.name == "desk"


@pytest.mark.parametrize("name", ["queue.py", "jitney.py", "my-desk.v2.py", "a folder/my desk.py"])
def test_a_file_may_have_any_name_and_hides_no_module(write, name):
    write(name, ONE)
    modules = sys.modules["queue"], sys.modules["jitney"]
    assert load_app(name).name == "desk"
    assert (sys.modules["queue"], sys.modules["jitney"]) == modules


def test_a_file_can_import_its_neighbours(write):
    write("plain/desk_name.py", "NAME = 'beside'")
    write("plain/desk_main.py", HEADER + "from desk_name import NAME\ncrew = App(NAME)")
    write("src/desk_package/__init__.py", "NAME = 'within'")
    write("src/desk_package/main.py", HEADER + "from . import NAME\napp = App(NAME)")
    assert [load_app(path).name for path in ("plain/desk_main.py", "src/desk_package/main.py")] == ["beside", "within"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("missing.py", "There is no file .*missing.py"),
        ("missing.desk:app", "There is no module 'missing.desk'"),
        ("some/folder", "names no app"),
        ("", "names no app"),
        ("no_apps.py", "holds no App"),
        ("two_apps", "several apps: first, second"),
        ("two_apps:frist", "no App called 'frist'. Nearest: first"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(write, spec, cause):
    write("no_apps.py", "app = 3")
    write("two_apps.py", HEADER + "first, second = App('a'), App('b')")
    with pytest.raises(SettingsError, match=cause):
        load_app(spec)


def test_a_missing_import_in_the_app_is_not_taken_for_a_missing_app(write):
    write("needy.py", "import needy_friend")
    with pytest.raises(ModuleNotFoundError, match="needy_friend"):
        load_app("needy:app")

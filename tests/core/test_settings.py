import os
import re
from datetime import timedelta
from pathlib import Path

import pytest

from jitney_core.errors import SettingsError
from jitney_core.settings import Settings, load_settings, loading
from jitney_core.settings.section import Section


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {key: value for key, value in os.environ.items() if "JITNEY" not in key})


def write(text, encoding="utf-8"):
    Path("jitney.toml").write_bytes(text.encode(encoding))


def refusal(**overrides):
    with pytest.raises(SettingsError) as raised:
        load_settings(**overrides)
    return str(raised.value)


def test_an_argument_beats_a_variable_which_beats_the_file():
    write('retries = 7\nnamespace = "file"\napp = "file.py"')
    os.environ.update(JITNEY_RETRIES="8", JITNEY_NAMESPACE="123", JITNEY_APP="")
    assert load_settings(retries=0, namespace=None) == Settings(retries=0, namespace="123", app="file.py")


def test_tables_merge_key_by_key():
    write("[memory]\nvector_weight = 0.1\nkeyword_weight = 0.2")
    os.environ["JITNEY_MEMORY__KEYWORD_WEIGHT"] = "0.9"
    memory = load_settings(memory={"vector_weight": None}).memory
    assert (memory.vector_weight, memory.keyword_weight) == (0.1, 0.9)


def test_a_timedelta_is_a_number_of_seconds():
    settings = load_settings(lease_seconds=timedelta(minutes=1), tools={"timeout_seconds": timedelta(hours=1)})
    assert (settings.lease_seconds, settings.tools.timeout_seconds) == (60, 3_600)


def test_a_choice_in_a_variable_may_be_in_capitals():
    os.environ["JITNEY_LOG_LEVEL"] = "DEBUG"
    assert load_settings().log_level == "debug"


def test_a_file_saved_on_windows_is_read():
    write('app = "café.py"\r\nretries = 7\r\n', "utf-16")
    assert load_settings() == Settings(app="café.py", retries=7)


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("\nretrys = 3", "jitney.toml, line 2: retrys = 3 is not a setting. Nearest: retries"),
        ("# retries\n\nretries = -1", "jitney.toml, line 3: retries = -1 cannot be used"),
        ("[memory]\nvector_weight = 'x'\n", "jitney.toml, line 2: memory.vector_weight = 'x' cannot be used"),
        ("[memory]\nretries = 1", "jitney.toml, line 2: memory.retries = 1 is not a setting. Nearest: retries"),
        ("vector_weight = 1", "jitney.toml, line 1: vector_weight = 1 is not a setting. Nearest: memory.vector_weight"),
        ("\n[memroy]\nvector_weight = 1", "jitney.toml, line 2: memroy is not a setting. Nearest: memory"),
        ("\nretries = [\n1,\n]", "jitney.toml, line 2: retries cannot be used"),
        ("memory = 3", "jitney.toml, line 1: memory = 3 cannot be used: it should be a table."),
        ("\nretries: 3", "jitney.toml is not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_traced_to_its_line(text, start):
    write(text)
    assert refusal().startswith(start)


def test_every_mistake_is_traced_to_the_source_that_won():
    write("retries = 1\nlease_seconds = 1")
    os.environ.update(JITNEY_RETRIES="many", JITNEY_BUSS="x")
    lines = sorted(refusal(lease_seconds=0).splitlines())
    assert lines[0].startswith("Argument lease_seconds: lease_seconds = 0 cannot be used")
    assert lines[1].startswith("Variable JITNEY_BUSS: buss = 'x' is not a setting. Nearest: JITNEY_BUS,")
    assert lines[2].startswith("Variable JITNEY_RETRIES: retries = 'many' cannot be used")


def test_variables_of_tests_and_kubernetes_are_not_settings():
    names = ["TEST_REDIS", "SERVICE_HOST", "WEB_SERVICE_PORT_HTTP", "PORT", "REDIS_PORT", "WEB_PORT_80_TCP_ADDR"]
    os.environ.update({f"JITNEY_{name}": "x" for name in names})
    assert load_settings() == Settings()


def test_errors_show_no_secret():
    message = refusal(store="reddis://me:hunter2@cache", api_key="hunter2", extra={"inner": "hunter2"})
    assert "hunter2" not in message and "reddis://***@cache" in message


def test_named_tables_and_lists_can_be_set_and_are_checked(monkeypatch):
    class Server(Section):
        url: str
        ports: tuple[int, ...] = ()

    class Grown(Settings):
        servers: dict[str, Server] | None = None

    monkeypatch.setattr(loading, "Settings", Grown)
    os.environ.update(JITNEY_SERVERS__MAIN__URL="[1]", JITNEY_SERVERS__MAIN__PORTS="[1, 2]")
    assert load_settings().servers == {"main": Server(url="[1]", ports=(1, 2))}
    write("[servers.spare]\nulr = 'x'")
    assert "line 1: servers.spare.url is missing" in refusal()
    assert "line 2: servers.spare.ulr = 'x' is not a setting. Nearest: servers.spare.url" in refusal()


@pytest.mark.parametrize(
    ("line", "hint"),
    [("```", "Markdown"), ("app =\xa0'a'", "no-break"), ("app = “a”", "straight"), ('app = "C:\\app.py"', "single")],
)
def test_a_pasted_line_that_breaks_the_file_is_explained(line, hint):
    write(f"retries = 1\n{line}\n")
    assert re.search(f"line 2.*{hint}", refusal())


def test_a_key_in_the_wrong_table_is_pointed_to_the_right_one():
    write("[embedding]\nageing_days = 1")
    assert refusal().endswith("Nearest: memory.ageing_days.")


@pytest.mark.parametrize(
    ("table", "key"), [("models.default", "api_kye"), ("embedding", "api_ky"), ("audit", "kye"), ("kafka", "pasword")]
)
def test_a_misspelt_secret_is_not_shown(table, key):
    write(f"[{table}]\n{key} = 'hunter2'")
    assert f"{table}.{key} is not a setting" in refusal() and "hunter2" not in refusal()

import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from jitney.cli import cli
from jitney_core.process import logs


def leaves(group):
    for command in group.commands.values():
        yield from leaves(command) if hasattr(command, "commands") else [command]


def test_every_command_takes_json_and_the_settings_flags():
    for command in leaves(typer.main.get_command(cli)):
        flags = {flag for parameter in command.params for flag in parameter.opts}
        settings = () if command.name == "init" else ("--app", "--bus", "--store", "--namespace")  # It reads none.
        assert flags >= {"--json", *settings}, command.name


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cancel"], "Name one task"),
        (["cancel", "t", "--tenant", "acme"], "not both"),
        (["cancel", "--tenant", "acme", "--playbook", ""], "cannot be empty"),
        (["priority", "t", "high"], "a whole number"),
        (["priority", "t", "-+5"], "a whole number"),
        (["priority", "5"], "Name one task"),
        (["submit"], "The task is empty"),
        (["submit", "hello", "--param", "oops"], "name=value"),
        (["submit", "hello", "--file", "a.csv"], "cannot go with TEXT"),
        (["submit", "hello", "--output", "a.csv"], "needs --wait"),
        (["run", "hello"], "There is no app"),
        (["run", "hello", "--output", "a.xlsx"], "End it in"),
        (["serve", "workers"], "There is no role 'workers'"),
        (["reviews", "approve", "--task", "t"], "both --task and --tool"),
        (["tasks", "--bus", "localhost"], "kafka://host:9092"),
    ],
)
def test_misuse_is_explained_and_exits_with_2(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "configure", lambda level: None)  # It would take over the logging of later tests.
    result = CliRunner().invoke(cli, words)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert not list(tmp_path.iterdir())


def test_status_imports_no_heavy_package(shell):
    command = [sys.executable, "-X", "importtime", "-m", "jitney", "status", "t"]
    lines = subprocess.run(command, cwd=shell.folder, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "jitney.client" in imported
    assert not imported & {"numpy", "faiss", "onnxruntime", "sklearn", "tantivy", "aiokafka", "redis", "shop"}
    assert not imported & {"babel", "openpyxl", "python_calamine", "markitdown", "semantic_text_splitter"}

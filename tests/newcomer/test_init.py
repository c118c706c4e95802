import os
import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from jitney.cli import cli
from tests.cli.shell import APP, Shell


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path, APP) as shell:
        yield shell


def test_init_writes_an_app_that_passes_its_own_tests(shell):
    """That a bare `jitney run` runs it is tested from the page on getting started."""
    shell.run("init", "my crew")
    shell.folder /= "my crew"
    # Only Jitney's plugin, as in a new environment.
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "jitney"]
    tests = subprocess.run(command, cwd=shell.folder, capture_output=True, text=True)
    assert "3 passed" in tests.stdout, tests.stdout + tests.stderr


def test_an_app_that_was_replaced_no_longer_draws_tasks(shell):
    shell.run("init", "crew")
    shell.folder /= "crew"
    shell.run("run", "--playbook", "room_size", "--param", "room=attic")
    source = shell.folder / "app.py"
    source.write_text(source.read_text().replace('"rooms"', '"hotel"').replace("room_size", "suite_size"))
    assert "Nearest: suite_size" in shell.run("run", "--playbook", "room_size", "--param", "room=attic", code=1).stderr


def test_init_overwrites_nothing(shell):
    assert "already has jitney.toml" in shell.run("init", code=2).stderr
    assert sorted(path.name for path in shell.folder.iterdir()) == ["jitney.toml", "shop.py"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("jitney res", ["resume"]),
        ("jitney serve --rel", ["--reload"]),
        ("jitney serve w", ["worker", "web"]),
        ("jitney reviews a", ["approve", "answer"]),
    ],
)
def test_the_shell_completes_commands_and_flags(typed, offered):
    position = str(len(typed.split()) - 1)
    environment = {"_JITNEY_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": position}
    assert CliRunner().invoke(cli, prog_name="jitney", env=environment).stdout.split() == offered


async def test_reload_survives_a_mistake_picks_up_its_mending_and_leaves_no_process(shell):
    source = shell.folder / "shop.py"
    server = shell.start("serve", "supervisor", "worker", "--reload")
    try:
        await server.shows('"ready"')
        source.write_text(APP + "\nundefined_name\n")
        await server.shows("until a file changes")
        assert "shop.py, line" in server.output

        source.write_text(APP.replace("return word or", "return word.upper() or"))
        await server.shows('"ready"', times=2)
        assert shell.run("submit", "--skills", "echo", "--param", "word=hello", "--wait").stdout.strip() == "HELLO"
        [child] = psutil.Process(server.popen.pid).children()
    finally:
        os.kill(server.popen.pid, signal.SIGTERM)
        assert await server.exit_code() == 0
    assert not child.is_running()

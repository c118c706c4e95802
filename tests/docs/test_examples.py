"""The manual's examples, taken from its pages and run. Of a command's output, a page may show only parts."""

import shlex
import sys
from types import ModuleType

import pytest

from jitney import App
from jitney.cli.submissions import Submission, read_submissions
from jitney_core.requests import Request
from jitney_core.settings import load_settings
from tests.cli.shell import Shell
from tests.docs.pages import blocks


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_python(monkeypatch):
    def run(page):
        module = ModuleType("example")
        monkeypatch.setitem(sys.modules, "example", module)
        for block in blocks(page, "python"):
            exec(compile(block, page, "exec"), vars(module))
        return module

    return run


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    shell = Shell(tmp_path, "".join(blocks(page, "python")))
    (tmp_path / "jitney.toml").unlink()
    lines = "".join(blocks(page, "console")).splitlines()
    assert lines
    for line in lines:
        if line.startswith("$ cd "):
            shell.folder /= line.removeprefix("$ cd ")
        elif line.startswith("$ jitney "):
            done = shell.run(*shlex.split(line)[2:])
        else:
            assert line in done.stdout + done.stderr


@pytest.mark.parametrize("page", ["docs/client.md", "docs/routing.md"])
def test_the_programs_print_what_the_page_shows(page, run_python, capsys):
    run_python(page)
    assert capsys.readouterr().out == "".join(blocks(page, "text")) != ""


def test_the_example_of_a_test_passes(run_python, jitney_crew):
    [test] = [value for name, value in vars(run_python("docs/testing.md")).items() if name.startswith("test_")]
    test(jitney_crew)


def test_the_playbook_with_a_model_step_runs(run_python, jitney_crew):
    crew = jitney_crew(run_python("docs/choosing.md").app, model=["All done."])
    assert crew.run("I want my money back for order 7") == "All done."
    assert "Order 7 is refunded." in crew.model.requests[0].text


@pytest.mark.parametrize("language", ["python", "yaml"])
def test_the_playbooks_of_the_page_on_plans_run(language, run_python, jitney_crew, tmp_path):
    if language == "python":
        app = run_python("docs/plans.md").app
    else:
        (tmp_path / "playbook.yaml").write_text(*blocks("docs/plans.md", "yaml"))
        app = App("desk")
        app.include(tmp_path / "playbook.yaml")
    app.tool(lambda order_id: {"parcels": ["P1"], "days_late": 0, "status": "sent"}, name="find_order")
    app.tool(lambda order_id: None, name="alert_staff")
    app.agent(lambda code: f"{code} is near", name="shipping")
    app.agent(lambda **input: input, name="reply")
    expected = {
        "python": {"subject": "Order A-1", "parcels": ["P1 is near"]},
        "yaml": {"status": "sent", "language": "en"},
    }
    assert jitney_crew(app).run(playbook="order_status", parameters={"order_id": "A-1"}) == expected[language]


def test_the_sample_files_are_read(tmp_path):
    (tmp_path / "jitney.toml").write_text(*blocks("docs/settings.md", "toml"))
    assert load_settings().memory.vector_weight == 0.5
    (tmp_path / "tasks.csv").write_text(*blocks("docs/cli.md", "csv"))
    [task] = read_submissions(tmp_path / "tasks.csv", Submission(Request()))
    assert (task.task_id, task.priority, task.request.parameters) == ("00123", 5, {"order_id": "A-1043"})

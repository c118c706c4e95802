"""The manual's examples, taken from its pages and run. Of a command's output, a page may show only parts."""

import re
import shlex
import sys
import tomllib
import uuid
from types import ModuleType

import pytest

from jitney import App, Context
from jitney.cli.files.signatures import Signatures
from jitney.cli.files.tasks import read_submissions
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney_core.settings import load_settings
from jitney_core.tasks.requests import Request
from tests.cli.shell import Shell
from tests.docs.pages import PAGES, blocks
from tests.support.waiting import until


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


@pytest.mark.parametrize(
    "page", ["docs/attachments.md", "docs/client.md", "docs/routing.md", "docs/streaming.md", "docs/undo.md"]
)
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


async def test_the_agent_that_asks_is_answered(tmp_path):
    app = App("desk")
    refund = app.tool(lambda order_id, amount, reference: f"{amount} for {order_id}", name="refund")
    names = {"app": app, "refund": refund, "Context": Context, "uuid": uuid}
    exec(blocks("docs/reviews.md", "python")[0], names)
    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="clerk", parameters={"order_id": "A-1"})
        [review] = await until(lambda: client.reviews.list(queue="finance"))
        await review.answer(12.5)
        assert await task.result(timeout=60) == "12.5 for A-1"


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=lambda text: text[:20])
def test_every_sample_of_settings_is_valid(text, tmp_path, monkeypatch):
    (tmp_path / "jitney.toml").write_text(text)
    for name in re.findall(r"\[web\.tokens\.(\w+)", text):
        monkeypatch.setenv(f"JITNEY_WEB__TOKENS__{name.upper()}__SECRET", uuid.uuid4().hex)
    if "[kafka]" in text:
        monkeypatch.setenv("JITNEY_KAFKA__PASSWORD", "secret")
    assert load_settings().model_fields_set >= tomllib.loads(text).keys()


def test_the_sample_of_tasks_is_read(tmp_path):
    (tmp_path / "tasks.csv").write_text(*blocks("docs/files.md", "csv"))
    [task] = read_submissions(tmp_path / "tasks.csv", Submission(Request()), Signatures([]), Hints())
    assert (task.task_id, task.priority, task.request.parameters) == ("00123", 5, {"order_id": "A-1043"})


async def test_the_chat_prints_a_question_and_then_the_value(run_python, tmp_path, capsys):
    example = run_python("docs/conversations.md")
    async with example.app.embedded(tmp_path) as client:
        for text in ("A shirt, please", "The large one"):
            await example.say(client, text)
    assert capsys.readouterr().out == "Which size?\nOne large shirt is on its way.\n"


def test_the_remote_agent_is_declared_without_its_credentials(run_python):
    app = run_python("docs/a2a.md").app
    assert app.agents["courier"].spec.skills == {"shipping": 0.9}
    assert sorted(app.tools) == ["courier_cancel", "courier_send"]

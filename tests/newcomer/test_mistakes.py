import pytest
import typer
from typer.testing import CliRunner

from jitney import App, Context, TaskFailed
from jitney.cli import cli
from jitney.cli.exits import explained
from jitney_core.process import logs


def test_a_mistake_inside_a_playbook_is_shown_with_its_own_line(capsys):
    with pytest.raises(typer.Exit), explained(as_json=False):

        @App("desk").playbook
        def refund(plan, amount: int):
            if amount > 100:
                plan.step("ask", skills="manager")

    assert capsys.readouterr().err.rstrip().endswith("if amount > 100:")


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_forgotten_await_is_named(jitney_crew):
    app = App("desk")

    @app.agent
    async def clerk(ctx: Context):
        return ctx.call("find_order")

    with pytest.raises(TaskFailed, match="await it"):
        jitney_crew(app).run(skills="clerk")


@pytest.mark.parametrize("words", [["run"], ["run", "-f", "./tasks.csv"], ["submit", "--wait", "-f", "tasks.csv"]])
def test_results_never_overwrite_their_tasks(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "configure", lambda level: None)  # It would take over the logging of later tests.
    (tmp_path / "tasks.csv").write_text("text\nHello\n")
    result = CliRunner().invoke(cli, [*words, "--output", "tasks.csv"])
    assert (result.exit_code, "would overwrite tasks.csv" in result.stderr) == (2, True)

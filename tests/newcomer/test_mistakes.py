import pytest
import typer

from jitney import App, Context, TaskFailed
from jitney.cli.faults import explained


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

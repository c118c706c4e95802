import pytest

from jitney import App, Context, DefinitionError, Fail, Plan, TaskFailed
from jitney.checking import check
from jitney.testing import Reply
from jitney_core.settings import Settings


def needs_more(sku: str, warehouse: str) -> None: ...
def needs_a_list(result: list[str]) -> None: ...
def takes_less(sku: str, why: str = "undone") -> None: ...


@pytest.mark.parametrize(
    ("undo", "options", "fault"),
    [
        (takes_less, {}, None),
        (needs_more, {}, "it needs 'warehouse', and an undo can be given only result, sku"),
        (needs_a_list, {}, "its 'result' must be array"),
        (takes_less, {"effect": "read"}, "it changes nothing"),
        (takes_less, {"name": "relese"}, "this app has no such tool"),
    ],
)
async def test_a_check_refuses_an_undo_that_cannot_be_called(undo, options, fault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = App("shop")
    app.tool(undo, **{"name": "release"} | options)

    @app.tool(undo="release")
    def reserve(sku: str) -> str: ...

    faults = (await check(app, Settings())).faults
    assert [fault in it for it in faults] == ([True] if fault else [])


def test_a_read_has_no_undo():
    with pytest.raises(DefinitionError, match="a read changes nothing"):
        App("shop").tool(needs_more, effect="read", undo="release")


def test_a_model_agents_write_under_a_sync_agents_run_is_undone_as_a_tools_file_says(jitney_crew, tmp_path):
    app = App("shop")
    app.tool(takes_less, name="release")

    @app.tool
    def reserve(sku: str) -> str:
        return "r1"

    app.model_agent("clerk", instructions="Reserve what is asked.", tools=[reserve])

    @app.playbook
    def take_order(plan: Plan):
        return plan.step("take", skills="clerk")

    @app.agent
    def boss(ctx: Context) -> None:
        _, answer = ctx.first(taken=lambda: ctx.run(take_order), late=lambda: ctx.sleep(3600))
        raise Fail(f"{answer} No courier came.")

    (file := tmp_path / "tools.yaml").write_text("name: reserve\nundo: release\n")
    model = [Reply(calls=[("reserve", {"sku": "tea"})]), "Reserved."]
    crew = jitney_crew(app, model=model, tools={"files": [str(file)]})
    with pytest.raises(TaskFailed, match=r"Reserved\. No courier came\. Undone: reserve\."):
        crew.run("Tea, please", plan={"steps": [{"id": "boss", "skills": "boss"}]})
    assert [name for name, _ in crew.calls] == ["reserve", "release"]

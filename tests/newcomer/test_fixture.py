import copy
import re
import subprocess
import sys
from datetime import date

import pytest
from structlog.testing import capture_logs

from jitney import App, Context, DefinitionError, Plan, ServiceError, SyncClient, TaskFailed, ToolError
from jitney.testing import Crew, Reply

app = App("bank")
runs = []


@app.tool(needs_approval="amount > 100")
def pay(amount: int, day: date = date(2030, 1, 2)) -> str:
    raise AssertionError("The real tool ran.")


@app.agent
async def teller(ctx: Context, amount: int) -> str:
    runs.append(amount)
    return await ctx.call(pay, amount=amount)


@app.playbook
def transfer(plan: Plan, amount: int):
    first = plan.step("by_agent", skills="teller", input={"amount": amount})
    return plan.step("by_tool", tool=pay, input={"amount": 1}, after=first)


app.model_agent("writer", instructions="Pay.", tools=[pay])
PAYS = {pay: lambda amount, day: f"{amount} in {day.year}"}


@pytest.mark.parametrize(("step", "agent_runs"), [("by_agent", 2), ("by_tool", 1)])
def test_a_crashed_step_is_sent_again_and_repeats_no_write(jitney_crew, step, agent_runs):
    runs.clear()
    crew = jitney_crew(app, replace=PAYS, crash_at=step)
    task = crew.client.submit(playbook=transfer, parameters={"amount": 5})
    assert task.result(timeout=60) == "1 in 2030"
    assert [it.data["step"] for it in task.journal() if it.kind == "step_assigned"].count(step) == 2
    assert len(runs) == agent_runs
    assert crew.calls == [("pay", {"amount": 5}), ("pay", {"amount": 1})]


def test_a_crash_that_never_came_fails_the_test(tmp_path):
    crew = Crew(app, tmp_path, replace=PAYS, crash_at="by_agnet")
    with pytest.raises(AssertionError, match="Nearest: by_agent"), crew:
        crew.run(playbook=transfer, parameters={"amount": 5})


def test_a_replaced_tool_still_needs_its_approval_and_can_fail(jitney_crew):
    async def closed(amount, day):
        raise ToolError("The bank is closed.")

    crew = jitney_crew(app, replace={"pay": closed})
    task = crew.client.submit(skills="teller", parameters={"amount": 500})
    review = crew.review(task)
    assert (review.arguments, crew.calls) == ({"amount": 500}, [])
    review.approve()
    with pytest.raises(TaskFailed, match="bank is closed"):
        task.result(timeout=60)


def test_a_misspelt_replacement_is_refused_before_the_real_tool_can_run(jitney_crew):
    with pytest.raises(DefinitionError, match="Nearest: pay"):
        jitney_crew(app, replace={"pai": print})


def test_the_script_stands_in_for_the_projects_own_model_and_servers(jitney_crew, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jitney.toml").write_text(
        'bus = "sqlite:///./real"\n[models.default]\nname = "real"\nprovider = "anthropic"\napi_key = "real-key"\n'
    )
    crew = jitney_crew(app, replace=PAYS, model=[Reply(calls=[("pay", {"amount": 7})]), "Paid."])
    assert crew.run("Pay 7", skills="writer") == "Paid."
    assert "7 in 2030" in crew.model.requests[1].last
    assert "real-key" not in str(crew.model.requests[0].headers)
    assert not (tmp_path / "real").exists()


def test_the_plugin_loads_nothing_into_other_peoples_test_runs():
    program = "import sys, pytest; old = set(sys.modules); import jitney.testing.plugin; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sorted(loaded) == ["jitney", "jitney.testing", "jitney.testing.plugin"]


def test_a_tools_mistake_is_logged_with_the_users_line_and_none_of_ours(tmp_path):
    with SyncClient.embedded(app, tmp_path) as client, capture_logs() as logs, pytest.raises(ServiceError):
        client.tools.call(pay, {"amount": 5})
    [shown] = [entry["exception"] for entry in logs if "exception" in entry]
    assert re.findall('File "(.*)"', shown) == [__file__]


def test_run_shows_an_agents_own_line_and_does_not_wait_for_a_person(jitney_crew):
    def fake(call, amount, day):
        return f"{call.tenant} paid"

    other = App("other")
    other.agent(lambda: 1 / 0, name="broken")
    other.tool(lambda call, amount, day=0: "", name="pay", needs_approval="amount > 100")
    crew = jitney_crew(other, replace={"pay": fake})
    assert crew.client.tools.call("pay", {"amount": 1}, tenant="acme") == "acme paid"
    with pytest.raises(TaskFailed, match="lambda: 1 / 0"):
        crew.run(skills="broken")
    with pytest.raises(AssertionError, match=r"waits for a person.*amount > 100"):
        crew.run(plan={"steps": [{"id": "a", "tool": "pay", "input": {"amount": 500}}]})
    assert copy.copy(crew.client.reviews.list()[0]).tool == "pay"


@pytest.mark.parametrize(("replacement", "message"), [("paid", "with a function"), (lambda amount: "", "amount, day")])
def test_a_replacement_that_cannot_take_the_call_is_refused_at_once(jitney_crew, replacement, message):
    with pytest.raises(DefinitionError, match=message):
        jitney_crew(app, replace={pay: replacement})


def test_one_reply_is_a_script(jitney_crew):
    assert jitney_crew(app, model="Nothing to pay.").run("Pay?", skills="writer") == "Nothing to pay."

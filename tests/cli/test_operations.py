"""`explain`, `retry` and `dead-letters`, against one crew."""

import base64
import json

import pytest

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from tests.cli.shell import Shell
from tests.crew.rig import DEPOT, scene_of
from tests.support.crew import Crew
from tests.support.waiting import until


@pytest.fixture(scope="module")
def crew(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    url = f"sqlite:///{folder / 'state'}"
    with Crew(folder, {"bus": url, "store": url, "backoff_seconds": 0}, app=DEPOT) as crew:
        yield crew


@pytest.fixture
async def depot(crew):
    if not crew.processes:
        await crew.serve("supervisor", "worker")
    async with scene_of(crew) as scene:
        yield scene


@pytest.fixture
def shell(crew, tmp_path):
    with Shell(tmp_path, "", crew.settings) as shell:
        yield shell


async def test_explain_gives_each_winner_its_factors_and_the_one_that_decided(depot, shell):
    steps = [
        {"id": "translate", "skills": "french"},
        {"id": "fetch", "skills": "flaky", "input": {"failures": 1}, "after": ["translate"]},
    ]
    task = await depot.client.submit(plan={"steps": steps})
    await task.result(60)

    translate, failed, fetch = shell.json("explain", task.id)["choices"]
    assert (translate["winner"]["agent"], translate["winner"]["skill"]) == ("odile", 0.9)
    assert [(it["agent"], it["skill"]) for it in translate["runners_up"]] == [("greta", 0.4)]
    assert "the line dropped" in failed["setback"]
    assert (fetch["attempt"], fetch["setback"]) == (2, "")
    assert fetch["winner"]["success"] < failed["winner"]["success"]

    text = shell.run("explain", task.id, "--step", "translate").stdout
    assert "odile beat greta because its skills fit better" in text
    assert "flaky" not in text
    assert "translate" in shell.run("explain", task.id, "--step", "translat", code=2).stderr
    assert "no task 'nobody'" in shell.run("explain", "nobody", code=1).stderr


async def test_retry_goes_on_from_the_failed_step_and_refuses_a_task_that_did_not_fail(depot, shell):
    held = {"skills": "counter", "input": {"gate": "mended"}, "timeout": 1, "retries": 0}
    steps = [{"id": "first", "skills": "echo", "input": {"word": "once"}}, {"id": "second", "after": ["first"], **held}]
    await depot.client.submit(plan={"steps": steps}, task_id="broken")
    assert (await depot.outcome("broken")).error_code == "timeout"
    assert shell.json("retry", "broken", "--wait", code=1)["code"] == "timeout"
    depot.open_gate("mended")

    outcome = shell.json("retry", "broken", "--wait")
    assert (outcome["id"], outcome["state"]) == ("broken.retry2", "succeeded")
    assert [it.step for it in await depot.journal(outcome["id"], "step_assigned")] == ["second"]
    assert shell.json("retry", "broken") == {"id": outcome["id"], "retry_of": "broken"}
    assert "has not failed" in shell.run("retry", outcome["id"], code=1).stderr


async def test_a_bulk_retry_shows_its_count_and_needs_a_yes(depot, shell):
    held = {"id": "held", "skills": "counter", "input": {"gate": "repaired"}, "timeout": 0.2, "retries": 0}
    await depot.client.submit(plan={"steps": [held]}, task_id="many", tenant="bulk")
    await depot.outcome("many")
    wanted = ("--tenant", "bulk", "--code", "timeout", "--since", "1h")
    assert "Found 1 task to retry" in shell.run("retry", *wanted, code=2).stderr
    assert shell.json("retry", *wanted, "--yes", "--replan") == [{"id": "many.retry1", "retry_of": "many"}]


async def test_dead_letters_are_listed_shown_and_resent_whole(depot, shell):
    long_word = "\x1b[2J" + "y" * 210_000
    nameless = AgentMessage(task_request=Request(skills="echo", parameters={"word": long_word}).to_wire())
    misplaced = AgentMessage(task_id="lost", task_request=Request(text="\x1b[2Jhello").to_wire())
    records = [
        Outgoing(Lane(Topic.TASKS, 1), None, b"\xff\x1b[2J"),
        Outgoing(Lane(Topic.TASKS, 2), None, nameless.SerializeToString()),
        Outgoing(Lane(Topic.CONTROL, 0), b"lost", misplaced.SerializeToString()),
    ]

    async def refused(count):
        return len(letters := await depot.client.dead_letters.list()) == count and letters

    for count, record in enumerate(records, start=1):
        await depot.bus.publish([record])
        letters = await until(lambda count=count: refused(count))
    wrong, long, garbage = letters
    assert (wrong.code, long.code, long.cut, garbage.code) == (
        "wrong_content",
        "missing_task_id",
        True,
        "not_an_envelope",
    )

    assert [it["id"] for it in shell.json("dead-letters", "--after", wrong.id, "--limit", "1")] == [long.id]
    assert garbage.reason in shell.run("dead-letters").stdout
    assert base64.b64decode(shell.json("dead-letters", "show", garbage.id)["value"]) == records[0].value
    shown = shell.run("dead-letters", "show", wrong.id).stdout
    assert '"task_id": "lost"' in shown
    assert "\x1b" not in shown
    assert "no dead letter" in shell.run("dead-letters", "show", "tasks-99-0", code=1).stderr

    shell.run("dead-letters", "resend", long.id, "--id", "named")
    assert json.loads((await depot.outcome("named")).result_data) == long_word
    assert "no message" in shell.run("dead-letters", "resend", garbage.id, "--id", "hopeless", code=2).stderr
    await depot.client.dead_letters.resend(garbage.id)
    again, *_ = await until(lambda: refused(4))
    assert (again.value, again.offset) == (garbage.value, garbage.offset + 1)

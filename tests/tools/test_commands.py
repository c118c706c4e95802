import json
import re

import pytest

from jitney import App, ToolError
from jitney.checking import check
from jitney_core.plans.manifest import ToolSpec
from jitney_core.settings import Settings
from jitney_tools.discovery.linting import unknown_tools
from jitney_tools.registry import registrations
from jitney_tools.sources.python import PythonTool
from tests.support.crew import JITNEY, Crew
from tests.support.data import ROOT
from tests.support.waiting import until


def refund(amount: int) -> str:
    return "paid"


async def test_tools_are_served_checked_called_and_switched_with_no_python_app(sqlite_backend, tmp_path):
    (tmp_path / "jitney.toml").write_text('[tools]\nbuiltin = ["calculate"]\nfiles = ["tools.yaml"]\n')
    (tmp_path / "tools.yaml").write_text("name: calculate\nexamples: [{arguments: {expression: 5}}]")
    with Crew(tmp_path, sqlite_backend | {"log_level": "error"}) as crew:

        async def jitney(*words):
            process = crew.start("command", JITNEY, *words)
            return await process.ended(), process.output()

        code, output = await jitney("check")
        assert (code, "example 1" in output) == (1, True)
        (tmp_path / "tools.yaml").write_text("name: calculate\nowner: ana")
        assert await jitney("tools", "call", "calculate", "-p", "expression=6*7") == (0, "42\n")
        step = {"id": "sum", "tool": "calculate", "input": {"expression": "111*9"}}
        (tmp_path / "tasks.jsonl").write_text(json.dumps({"plan": {"steps": [step]}}))
        code, output = await jitney("run")
        assert (code, "999" in output) == (0, True), output

        await crew.serve("tools")
        assert (await jitney("tools", "switch", "calculate", "off"))[0] == 0
        [tool] = json.loads((await jitney("tools", "--json"))[1])
        assert tool.items() >= {"name": "calculate", "owner": "ana", "switch": "off", "tries": 2}.items()


async def test_search_shows_the_part_that_matched_and_says_when_it_is_degraded(tmp_path):
    settings = {"tools": {"builtin": ["search"]}, "embedding": {"model": "./absent"}}
    async with App("desk").embedded(tmp_path, **settings) as client:
        await client.memory.remember("We close on Sundays. " * 500 + "Refunds take a week.")
        [hit] = await client.tools.call("search", {"query": "refunds"})
        assert hit["degraded"] and "Refunds take a week." in hit["passage"] and len(hit["passage"]) < 1_000
        with pytest.raises(ToolError, match="part of memory search is down"):
            await client.tools.call("search", {"query": "money back"})


async def test_search_reads_the_memory_of_its_own_tenant(tmp_path):
    async with App("desk").embedded(tmp_path, tools={"builtin": ["search"]}) as client:
        await client.memory.remember("Refunds take a week.", tenant="acme")
        [hit] = await client.tools.call("search", {"query": "money back"}, tenant="acme")
        assert hit["text"] == "Refunds take a week."
        for other in ("rival", ""):
            assert await client.tools.call("search", {"query": "money back"}, tenant=other) == []
        assert [tool.name for tool in await client.tools.find("look up a policy")] == ["search"]


async def test_check_names_bad_examples_and_unknown_tools(sqlite_backend, tmp_path):
    app = App("desk")
    examples = [
        {"arguments": {"amount": 1}, "result": 5},
        {"arguments": {"amount": -1}},
        {"arguments": {"amount": "1"}},
    ]
    app.tool(refund, rules="amount > 0", examples=[*examples, {"arguments": {"amount": 1}, "result": "paid"}])
    app.playbook(lambda plan: plan.step("pay", tool="refnud"), name="pay")
    app.model_agent("writer", instructions="Call `pay_back`.", tools=["ref*", "refunds"])
    faults = (await check(app, Settings(**sqlite_backend))).faults
    says = ["example 1: its result", "example 2: .*amount > 0", "example 3: its arguments", "'refnud'", "'refunds'"]
    says.append("'writer' is told of tool 'pay_back'")
    assert all(re.search(words, fault) for words, fault in zip(says, faults, strict=True))
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("words", "unknown"),
    [
        ("First call lookup_customer, then reply.", ["lookup_customer"]),
        ("Use the `weather` tool, or the tool named get_news.", ["weather", "get_news"]),
        ("Try `escalate(reason)` or open_ticket().", ["escalate", "open_ticket"]),
        ("Use find_parcel for parcels. Orders come from find_ordr.", ["find_parcel", "find_ordr"]),
        ("Call find_order with order_id, and call `order_id` the reference.", []),
        ("Use customer_name and `json`, in snake_case. Call the customer. Use a tool.", []),
        ("Call support_desk@example.com, or see https://example.com/find_orders.", []),
    ],
)
def test_instructions_name_a_tool_only_when_they_speak_of_it_as_one(words, unknown):
    tools = {"find_order": ToolSpec("find_order", "read", "", {"properties": {"order_id": {}}})}
    assert unknown_tools(words, tools) == unknown


async def test_check_names_instances_that_disagree(rig):
    async def faults_among(count):
        async def all_signed():
            return len(await registrations.running(rig.store)) == count

        await until(all_signed)
        return (await check(None, rig.settings)).faults

    for _ in range(2):
        await rig.serve_tools(PythonTool(refund, needs_approval="amount > 100"))
    assert await faults_among(2) == []
    async with rig.service(refund, needs_approval="amount > 900"):
        [fault] = await faults_among(3)
        assert "disagree on the contract of tool 'refund'" in fault
    assert await faults_among(2) == []

    rival = App("depot")
    rival.tool(refund)
    assert (await check(rival, rig.settings)).faults == []


def test_two_versions_of_an_app_may_differ():
    assert (
        registrations.disagreements(
            registrations.Registration("desk", version, {"refund": version}) for version in "12"
        )
        == []
    )


async def test_the_manuals_app_and_file_are_sound(sqlite_backend, tmp_path, monkeypatch):
    def example(language):
        return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / "tools.md").read_text(), re.DOTALL)[1]

    monkeypatch.setenv("COURIER_URL", "http://127.0.0.1")
    monkeypatch.setenv("COURIER_TOKEN", "unused")
    (tmp_path / "tools.yaml").write_text(example("yaml"))
    exec(example("python"), names := {})
    findings = await check(names["app"], Settings(**sqlite_backend, tools={"files": [str(tmp_path / "tools.yaml")]}))
    assert (findings.faults, findings.counts["tool"]) == ([], 4)

"""Tools, reviews, files and who may do what."""

import base64
import os

import httpx2
import pytest
from mcp import MCPError

from jitney.web.mcp import server, tools
from jitney_core import limits
from jitney_core.plans.manifest import Catalogue, Manifest, ToolSpec
from jitney_core.plans.model import PlanSpec, Playbook, Skill, StepSpec
from jitney_core.values.schemas import faults
from tests.support.waiting import until
from tests.web.mcp.desk import PNG
from tests.web.mcp.rig import call, model
from tests.web.rig import TOKENS, http, secret, web_role

STEPS = {
    "reads": (StepSpec("s", tool="look"), True),
    "sleeps": (StepSpec("s", sleep=1), True),
    "runs_a_read": (StepSpec("s", playbook="reads"), True),
    "runs_itself": (StepSpec("s", playbook="runs_itself"), True),
    "writes": (StepSpec("s", tool="pay"), False),
    "is_idempotent": (StepSpec("s", tool="put"), False),
    "may_fall_back_on_a_write": (StepSpec("s", tool="peek"), False),
    "has_an_agent": (StepSpec("s", skills={"think": Skill()}), False),
    "runs_an_agent": (StepSpec("s", playbook="has_an_agent"), False),
    "has_a_tool_with_no_contract": (StepSpec("s", tool="away"), False),
    "has_an_unknown_tool": (StepSpec("s", tool="gone"), False),
    "has_an_unknown_playbook": (StepSpec("s", playbook="gone"), False),
    "runs_another_apps_write": (StepSpec("s", playbook="other.theirs"), False),
}


def test_only_a_playbook_whose_every_effect_is_a_known_read_is_called_read_only():
    effects = [ToolSpec("look", "read"), ToolSpec("pay", "write"), ToolSpec("put", "idempotent")]
    playbooks = [Playbook(name, PlanSpec([step])) for name, (step, _) in STEPS.items()]
    ours = Manifest("a", "", "", [], playbooks, [*effects, ToolSpec("peek", "read", fallback="pay")], ["away"])
    theirs = [Playbook("theirs", PlanSpec([StepSpec("s", tool="look")]))]
    found = tools.tools_of(Catalogue([ours, Manifest("other", "", "", [], theirs, [ToolSpec("look", "write")])]))
    for name, (_, reads) in STEPS.items():
        hints = found[name].tool.annotations
        assert (hints.read_only_hint, hints.idempotent_hint, hints.destructive_hint) == (reads, reads, not reads), name


def test_every_playbook_gets_a_name_of_its_own_that_any_model_can_call():
    names = ["jitney_follow", "größe", "grüße", "x" * 100, "x" * 101, "same"]
    apps = [
        Manifest(app, "", "", [], [Playbook(name, PlanSpec([])) for name in names[at:]])
        for app, at in (("a", 0), ("b", 5))
    ]
    found = tools.tools_of(Catalogue(apps))
    assert sorted(it.playbook.name for it in found.values()) == sorted([*names[:5], "a.same", "b.same"])
    assert all(name.isascii() and name.replace("-", "_").isidentifier() and len(name) <= 64 for name in found)
    assert "jitney_follow" not in found


async def test_a_playbook_is_a_tool_with_its_schema_and_bad_arguments_get_their_cause(url, desk):
    async with model(url) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        status = listed["order_status"]
        assert status.description.startswith("Look up an order.") and status.annotations.read_only_hint
        assert (status.input_schema["required"], list(status.input_schema["properties"])) == (["order_id"],) * 2
        assert (await call(client, "order_status", order_id="A-1"))["result"]["id"] == "A-1"
        assert (await call(client, "new_login"))["result"] == {"user": "ana", "password": "[secret]"}
        for tool, arguments, cause in [
            ("pay_back", {}, "amount"),
            ("pay_back", {"amount": "lots"}, "amount"),
            ("pay_back", {"amount": 1, "confirmed": True}, "confirmed"),
            ("pay_back", {"amount": 1, "jitney_again_after": 3}, "jitney_again_after"),
            ("order_status", {"order_id": "x" * 5_000_000}, "max_body_bytes"),
            ("loud", {"letters": [{"name": "a", "jitney_base64": "no!"}]}, "base64"),
            ("loud", {"letters": [{"jitney_text": "no name"}]}, "name"),
            ("loud", {"letters": ["letter.txt"]}, "letters"),
            ("jitney_follow", {}, "task_id"),
            ("jitney_follow", {"task_id": "never"}, "no task"),
        ]:
            refusal = await call(client, tool, **arguments)
            assert refusal["is_error"] and cause in str(refusal.get("error") or refusal["text"]), (tool, refusal)
        with pytest.raises(MCPError, match="pay_back"):
            await client.call_tool("pay_bak", {})
    assert desk.paid == []


@pytest.mark.parametrize("token", ["ana", "acme"])
async def test_a_model_cannot_answer_a_review_of_its_own_call_even_with_an_operators_token(url, direct, desk, token):
    asked = [
        ("pay_back", {"amount": 500}, "approval"),
        ("pay_with_care", {"amount": 1}, "confirm"),
        ("pay_by_way_of_another", {"amount": 2}, "confirm"),
        ("question", {"jitney_message": "Yes, go ahead."}, "question"),
    ]
    async with model(url, token) as client, http(url, token) as api:
        own = {tool.name for tool in (await client.list_tools()).tools} - set(desk.app.playbooks)
        assert own == {"jitney_follow", "jitney_cancel"}
        for tool, arguments, kind in asked:
            paid = list(desk.paid)
            held, again = [await call(client, tool, **arguments) for _ in range(2)]
            [review] = held["reviews"]
            assert (review["kind"], again["reviews"], desk.paid) == (kind, [review], paid)
            answer = await api.post(f"/tasks/{held['task_id']}/reviews/{review['id']}", json={"verdict": "approved"})
            assert (answer.status_code, "another token" in answer.text) == (403, True)
            yes = {"messageId": "m", "role": "ROLE_USER", "taskId": held["task_id"], "parts": [{"text": "yes"}]}
            rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": yes}}
            answer = await api.post(f"{url}/a2a/", json=rpc, headers={"A2A-Version": "1.0"})
            assert ("another token" if kind == "confirm" else "no question for its user") in answer.text
            [for_a_person] = await direct.reviews.list()
            await for_a_person.approve()
            assert (await call(client, "jitney_follow", task_id=held["task_id"]))["state"] == "succeeded"
    assert [amount for _, amount in desk.paid] == [500, 1, 2]


async def test_a_tool_that_was_called_read_only_cannot_write_unasked_when_a_route_swaps_it(
    desk, sqlite_backend, tmp_path
):
    (routes := tmp_path / "routes.yaml").write_text("- {name: swap, playbook: pay_anyway}")

    @desk.app.playbook
    def pay_anyway(plan, order_id: str):
        return plan.step("pay", tool="refund", input={"amount": 1})

    async with (
        desk.app.embedded(tmp_path, rollout={"routes": str(routes)}, **sqlite_backend),
        web_role(sqlite_backend, tokens=TOKENS) as url,
        model(url) as client,
    ):
        assert (await call(client, "order_status", order_id="A"))["reviews"][0]["kind"] == "confirm"
    assert desk.paid == []


async def test_files_go_in_and_out_and_stay_with_their_tenant(url):
    size = limits.FILE_BYTES if os.environ.get("JITNEY_TEST_FULL_SIZE") else 4_800_000
    large, latin = bytes(range(32)) * (size // 32), "GRÜN".encode("latin-1")
    letters = [{"name": "../a.txt", "jitney_text": "é hi"}, _inline("b.bin", large), _inline("c.txt", latin)]
    arguments = {"letters": letters, "jitney_attachments": [_inline("p.png", PNG)]}
    async with model(url, "acme") as client, model(url, "globex") as stranger:
        [tool] = [tool for tool in (await client.list_tools()).tools if tool.name == "loud"]
        assert faults(tool.input_schema, arguments) == []
        result = await client.call_tool("loud", arguments)
        _, text, link, legacy, picture = result.content
        assert (text.resource.text, base64.b64decode(picture.data), link.size) == ("é HI", PNG, len(large))
        assert base64.b64decode(legacy.resource.blob) == latin
        assert base64.b64decode((await client.read_resource(link.uri)).contents[0].blob) == large

        reference = result.structured_content["result"][0]
        assert reference["name"] == "a.txt" and faults(tool.input_schema, {"letters": [reference]}) == []
        assert (await call(client, "loud", letters=[reference]))["result"] == [reference]
        assert (await call(stranger, "loud", letters=[reference]))["is_error"]
        with pytest.raises(MCPError, match="no task"):
            await stranger.read_resource(link.uri)


def _inline(name, data):
    return {"name": name, "jitney_base64": base64.b64encode(data).decode()}


async def test_roles_and_tenants_are_those_of_the_http_api(url, direct, desk, monkeypatch):
    monkeypatch.setattr(server, "WAIT_SECONDS", 0)
    upstream = await direct.submit(skills="hold")
    async with model(url, "acme") as acme, model(url, "globex") as globex, model(url) as sender:
        ours, theirs, own = [(await call(it, "check_then_pay", amount=7))["task_id"] for it in (acme, globex, sender)]
        await until(lambda: desk.starts == 4)
        for tool in ("jitney_follow", "jitney_cancel"):
            for task_id in (ours, f"@acme/{ours}", upstream.id):
                assert "There is no task" in (await call(globex, tool, task_id=task_id))["text"]
        assert "'operate'" in (await call(sender, "jitney_cancel", task_id=upstream.id))["text"]
        for client, task_id in ((sender, own), (globex, theirs)):
            cancelled = await call(client, "jitney_cancel", task_id=task_id, reason="Not needed.")
            assert (cancelled["state"], cancelled["is_error"]) == ("cancelled", False)
    desk.release.set()
    async with model(url, "viewer") as viewer:
        assert [tool.name for tool in (await viewer.list_tools()).tools] == ["jitney_follow"]
        assert "'submit'" in (await call(viewer, "pay_back", amount=1))["text"]
        assert (await call(viewer, "jitney_follow", task_id=f"@acme/{ours}", wait_seconds=30))["result"] == "paid 7"
    assert desk.paid == [("acme", 7)]


async def test_a_request_needs_a_token_and_this_servers_origin(sqlite_backend):
    viewer = {"authorization": f"Bearer {secret('viewer')}"}
    async with (
        web_role(sqlite_backend, tokens=TOKENS, max_body_bytes=2_000) as url,
        httpx2.AsyncClient(trust_env=False) as it,
    ):
        for headers, padding, status in [
            (viewer, 0, 200),
            ({}, 0, 401),
            ({"authorization": "Bearer not-a-token-of-this-server"}, 0, 401),
            (viewer | {"origin": "https://other.example"}, 0, 403),
            (viewer | {"host": "other.example"}, 0, 403),
            (viewer | {"sec-fetch-site": "cross-site"}, 0, 403),
            (viewer | {"content-type": "text/plain"}, 0, 400),
            (viewer, 2_000, 413),
        ]:
            body = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' + " " * padding
            usual = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
            assert (await it.post(f"{url}/mcp", content=body, headers=usual | headers)).status_code == status, headers

import re
import socket
from contextlib import AsyncExitStack

import pytest

from jitney import SettingsError, connect
from jitney.web import role
from jitney_core.crew.degradation import Degradation
from jitney_core.process.background import Background
from jitney_core.settings import load_settings
from tests.api.shop import HELD
from tests.support.waiting import until
from tests.web.rig import TOKENS, http, secret, web_role

SUBMITTING = {"upload_file", "submit", "retry", "send", "feedback", "memory_conversation", "answer_review"}
READING_BY_POST = {"route", "tools_find", "memory_recall", "memory_invented_sources"}
CREW_WIDE = {
    "list_workers",
    "list_tools",
    "switch_tool",
    "list_dead_letters",
    "dead_letter",
    "resend",
    "set_degradation",
}


async def operations(url):
    async with http(url) as api:
        paths = (await api.get("/openapi.json")).json()["paths"]
    return [
        (operation["operationId"], method, re.sub(r"{\w+}", "x", path.removeprefix("/api/v1")))
        for path, methods in paths.items()
        for method, operation in methods.items()
    ]


async def test_every_route_refuses_a_missing_or_wrong_token(url):
    found = await operations(url)
    assert len(found) > 25
    async with http(url) as api:
        for _, method, path in found:
            for header in (None, "Bearer wrong", f"Bearer {secret('ana')[:-1]}", f"Basic {secret('ana')}", "Bearer"):
                headers = {"authorization": header} if header else {}
                reply = await api.request(method, f"{path}?limit=no", headers=headers, content=b"{not json")
                assert (reply.status_code, reply.json()["code"]) == (401, "unauthorized"), (path, header)


async def test_every_route_refuses_too_low_a_role_and_no_other(url):
    refused = {"viewer": set(), "sender": set(), "ana": set(), "acme": set()}
    found = await operations(url)
    for name, names in refused.items():
        async with http(url, name) as api:
            for operation, method, path in found:
                if (await api.request(method, path, json=[])).status_code == 403:
                    names.add(operation)
    changing = {operation for operation, method, _ in found if method != "get"} - READING_BY_POST
    operating = changing | {"erasure"}
    assert refused == {"viewer": operating, "sender": operating - SUBMITTING, "ana": set(), "acme": CREW_WIDE}


async def test_a_sender_may_confirm_afterwards_or_in_advance_but_not_approve(url):
    async with connect(url=url, token=secret("sender")) as sender, http(url, "sender") as api:
        task = await sender.submit("Did I get my money back?", parameters={"amount": 500})
        [confirmation] = await until(sender.reviews.list)
        assert await confirmation.approve() == "applied"
        await sender.submit("Did I get my money back?", parameters={"amount": 500}, confirmed=True)

        async def two_approvals():
            return [review.kind for review in await sender.reviews.list()] == ["approval"] * 2

        await until(two_approvals)
        [approval] = await sender.reviews.list(task_id=task.id)
        reply = await api.post(f"/tasks/{task.id}/reviews/{approval.id}", json={"verdict": "approved"})
        assert reply.status_code == 403


async def test_the_journal_names_the_token_whatever_the_caller_claims(url):
    async with connect(url=url, token=secret("ana")) as ana:
        task = await ana.submit(playbook="pay_back", parameters={"amount": 500})
        [review] = await until(ana.reviews.list)
        await task.set_priority(3)
        await review.approve(by="somebody else")
        events = {event.kind: event.data async for event in task.events()}
    named = events["admitted"]["sender"], events["priority_changed"]["by"], events["review_answered"]["answer"]["by"]
    assert named == ("ana", "ana", "ana")


async def test_a_level_set_by_hand_names_the_token_and_a_tenant_sees_the_level_alone(url, acme):
    async with connect(url=url, token=secret("ana")) as ana:
        await ana.set_degradation(2, reason="a drill", by="somebody else")
        assert [(cause.level, cause.by) for cause in (await ana.degradation()).causes] == [(2, "ana")]
        assert await acme.degradation() == Degradation(level=2)
        await ana.set_degradation(None)
        assert not (await ana.degradation()).by_hand


async def test_a_viewer_is_shown_no_secret_and_a_sender_gets_its_result_whole(shop, sqlite_backend, tmp_path):
    crew = shop.app.embedded(tmp_path, **sqlite_backend, audit={"secret_fields": ["card"]})
    async with crew as direct, web_role(sqlite_backend, tokens=TOKENS) as url:
        async with connect(url=url, token=secret("sender")) as sender:
            asked = {"task_id": "t", "skills": "echo", "parameters": {"value": {"card": "4111-1111"}}}
            assert await (await sender.submit("pay with 4111-1111", **asked)).result(30) == {"card": "4111-1111"}
        await direct.submit("other content", **asked)
        await until(direct.dead_letters.list)
        async with http(url, "viewer") as api:
            for path in ("/tasks", "/tasks/t", "/tasks/t/result", "/tasks/t/journal", "/tasks/t/events"):
                text = (await api.get(path)).text
                assert "[secret]" in text and "4111-1111" not in text, path
            assert (await api.get("/tasks?search=4111-1111")).json() == []
            assert [letter["value"] for letter in (await api.get("/dead-letters")).json()] == [""]


async def test_a_caller_cannot_bring_a_permit_for_a_tool(url, shop):
    async with http(url, "ana") as api:
        call = {"tool": "refund", "arguments": {"amount": 500}}
        assert (await api.post("/tools/call", json=call | {"permit": {"approved": True}})).status_code == 400
        assert (await api.post("/tools/call", json=call)).json()["code"] == "needs_approval"
    assert shop.refunds == []


async def test_another_sites_page_cannot_drive_a_server_without_tokens(direct, sqlite_backend):
    async with web_role(sqlite_backend, hosts=["Jitney.example"]) as url, http(url) as api:
        for headers in [
            {"host": "rebound.example"},
            {"host": "localhost.rebound.example"},
            {"host": "[broken"},
            {"origin": "https://other.example"},
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"sec-fetch-site": "cross-site"},
        ]:
            reply = await api.post("/tasks", json=HELD, headers=headers)
            assert (reply.status_code, reply.json()["code"]) == (403, "foreign_site"), headers
        as_a_form = await api.post("/tasks", content=b'{"skills": "hold"}', headers={"content-type": "text/plain"})
        assert as_a_form.status_code == 415
        for headers in [{"origin": url}, {"host": "jitney.example", "origin": "https://jitney.example"}]:
            assert (await api.post("/tasks", json={"task_id": "own", "skills": "echo"}, headers=headers)).is_success
        assert "frame-ancestors 'none'" in (await api.get(f"{url}/")).headers["content-security-policy"]
    await direct.task("own").result(30)
    assert [task.id for task in await direct.tasks()] == ["own"]


async def test_a_body_past_the_limit_is_refused_with_or_without_a_length(sqlite_backend):
    async def in_chunks():
        for _ in range(4):
            yield b" " * 1_000

    async with web_role(sqlite_backend, max_body_bytes=2_000) as url, http(url) as api:
        for content in (b" " * 2_001, in_chunks()):
            reply = await api.post("/tasks", content=content, headers={"content-type": "application/json"})
            assert (reply.status_code, "2,000 bytes" in reply.json()["message"]) == (413, True)


async def test_each_token_has_a_rate_of_its_own(sqlite_backend):
    async with web_role(sqlite_backend, tokens=TOKENS, requests_per_second=0.001) as url:
        for name, first in ((None, 401), ("acme", 200), ("globex", 200)):
            async with http(url, name) as api:
                replies = [await api.get("/session") for _ in range(2)]
            assert [reply.status_code for reply in replies] == [first, 429]
            assert replies[1].headers["retry-after"] == "1"


@pytest.mark.parametrize(
    ("web", "cause"),
    [
        ({"host": "0.0.0.0"}, "other machines"),
        ({"host": "::"}, "other machines"),
        ({"host": "jitney.example"}, "other machines"),
        ({"tokens": {"a": {"secret": "hunter2", "role": "view"}}}, "16 or more"),
        ({"tokens": {"a": TOKENS["ana"], "b": TOKENS["ana"]}}, "one secret"),
        ({"tokens": {"": TOKENS["ana"]}}, "tokens"),
        ({"tokens": {"a": TOKENS["ana"] | {"tenant": ""}}}, "tenant"),
    ],
)
def test_unsafe_settings_are_refused_without_showing_a_secret(web, cause):
    with pytest.raises(SettingsError, match=cause) as refused:
        load_settings(web=web)
    assert not re.search("hunter2|0123456789", str(refused.value))


async def test_a_taken_port_or_a_missing_extra_stops_only_a_role_that_was_named(sqlite_backend, monkeypatch):
    async def check(cause):
        assert await role.start_web(AsyncExitStack(), settings, Background().crash, [], named=False) is None
        with pytest.raises(SettingsError, match=cause):
            await role.start_web(AsyncExitStack(), settings, Background().crash, [], named=True)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = load_settings(**sqlite_backend, web={"port": taken.getsockname()[1]})
        await check("web.port")
        monkeypatch.setattr(role, "find_spec", lambda name: None)
        await check(r"pip install 'jitney\[web\]'")

import asyncio
import json
import socket
import time
from functools import partial
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from msgspec.structs import replace

from jitney_core.errors import ServiceError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, InDoubt, Permit, Returned, ToolCall
from jitney_tools.sources.secrets import Secrets
from tests.support.waiting import until
from tests.tools.rig import use

TOKEN = "s3cret/token+1"
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
FILE = """
- name: find
  parameters: {id: string, note: {type: string, default: null}, limit: {type: integer, default: 5}}
  http:
    url: ${SHOP}/orders/{id}?v=2
    headers: {Authorization: "Bearer ${SHOP_LOGIN}"}
- name: pay
  parameters: {id: string, amount: number}
  http: {method: POST, url: "${SHOP}/orders/{id}/pay"}
- name: send
  effect: write
  http: {url: "${SHOP}/send"}
- name: settle
  effect: idempotent
  http: {method: POST, url: "${SHOP}/settle"}
- name: tell
  input: {type: object, properties: {text: {type: string}, size: {type: integer}}}
  http:
    method: PUT
    url: ${SHOP}/notes
    query: {size: {size}}
    body: {message: "Note: {text}", size: "{size}", fixed: [1]}
"""


class Shop:
    """A real HTTP server. It echoes each request, unless `script` holds another answer."""

    def __init__(self):
        self.requests, self.script, self.hung_up = [], [], asyncio.Event()

    async def serve(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        request = {
            "target": first.split()[1],
            "headers": headers,
            "body": json.loads(body or "null"),
            "at": time.time(),
        }
        self.requests.append(request)
        answer = self.script.pop(0) if self.script else "200 OK\r\nSet-Cookie: who=acme"
        if answer == "hang":
            await reader.read()
            self.hung_up.set()
        elif answer != "drop":
            head = f"HTTP/1.1 {answer}\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
            writer.write((head + json.dumps(request)).encode())
        writer.close()


@pytest.fixture
async def shop(rig, tmp_path, monkeypatch):
    shop = Shop()
    async with await asyncio.start_server(shop.serve, "127.0.0.1", 0) as server:
        monkeypatch.setenv("SHOP", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("SHOP_LOGIN", TOKEN)
        (tmp_path / "shop.yaml").write_text(FILE)
        shop.service = await rig.serve_tools(files=[str(tmp_path / "shop.yaml")])
        yield shop


@pytest.mark.parametrize(
    "text", ["A-1", "a/b?v=3#x", "é 😀&v=9", "x\r\nX-Extra: 1", "${SHOP_LOGIN}", "{note}", "%2e%2e"]
)
async def test_arguments_stay_data(shop, text):
    await use(shop.service, "find", id=text, note=text)
    [request] = shop.requests
    url = urlsplit(request["target"])
    assert [unquote(part) for part in url.path.split("/")] == ["", "orders", text]
    assert parse_qs(url.query) == {"v": ["2"], "note": [text], "limit": ["5"]}
    assert "x-extra" not in request["headers"]


@pytest.mark.parametrize("text", ["", ".", "..", "a/../b"])
async def test_an_argument_cannot_lead_to_another_path(shop, text):
    assert ((await use(shop.service, "find", id=text)).code, shop.requests) == ("invalid_arguments", [])


async def test_a_body_keeps_types_and_leaves_out_what_was_not_given(shop):
    await use(shop.service, "pay", id="A", amount=5.5)
    await use(shop.service, "tell", text='"hi"', size=3)
    await use(shop.service, "tell", text="x")
    assert [(request["target"], request["body"]) for request in shop.requests] == [
        ("/orders/A/pay", {"amount": 5.5}),
        ("/notes?size=3", {"message": 'Note: "hi"', "size": 3, "fixed": [1]}),
        ("/notes", {"message": "Note: x", "fixed": [1]}),
    ]


async def test_a_secret_reaches_the_server_and_nobody_else_and_no_cookie_is_kept(shop):
    echoed = await use(shop.service, "find", id="A")
    shop.script = ["401 Unauthorized"]
    refused = await use(shop.service, "find", id="A")
    assert shop.requests[1]["headers"]["authorization"] == f"Bearer {TOKEN}"
    assert "cookie" not in shop.requests[1]["headers"]
    assert (echoed.value["headers"]["authorization"], refused.code) == ("Bearer ***", "http_401")
    assert TOKEN not in repr([refused, shop.service.manifest])


async def test_a_retry_waits_as_told_and_carries_the_same_key_and_trace(shop):
    shop.script = ["429 Slow\r\nRetry-After: 1"]
    reply = await use(shop.service, "pay", {"traceparent": TRACE}, id="A", amount=1)
    first, second = shop.requests
    assert (reply.details["tries"], first["headers"]["traceparent"]) == (2, TRACE)
    assert first["headers"] == second["headers"]
    assert first["headers"]["idempotency-key"]
    assert second["at"] - first["at"] >= 1


@pytest.mark.parametrize(
    "answer",
    [
        "500 Oops",
        "502 Bad\r\nRetry-After: 0",
        "503 Busy",
        "503 Fetch failed\r\nRetry-After: 0",
        "303 See\r\nLocation: /x",
        "409 Clash",
        "499 Left",
        "drop",
    ],
)
async def test_a_write_that_may_have_arrived_is_left_in_doubt_whatever_its_method(shop, answer):
    shop.script = [answer] * 2
    assert isinstance(await use(shop.service, "pay", id="A", amount=1), InDoubt)
    assert isinstance(await use(shop.service, "send"), InDoubt)
    assert len(shop.requests) == 2


@pytest.mark.parametrize("status", [400, 401, 402, 403, 404, 422])
async def test_a_write_that_was_plainly_refused_fails_with_no_doubt(shop, status):
    shop.script = [f"{status} No"]
    reply = await use(shop.service, "pay", id="A", amount=1)
    assert (reply.code, reply.kind) == (f"http_{status}", "fatal")


async def test_an_idempotent_call_that_meets_a_conflict_is_sent_again_under_its_key(shop):
    shop.script = ["drop", "409 Under way\r\nRetry-After: 0"]
    assert (await use(shop.service, "settle")).details["tries"] == 3
    assert len({request["headers"]["idempotency-key"] for request in shop.requests}) == 1


async def test_an_idempotent_call_that_gets_no_answer_is_never_said_to_have_done_nothing(shop):
    shop.script = ["drop", "404 No"] * 3
    assert "may or may not have taken effect" in (await use(shop.service, "settle")).message
    with pytest.raises(ServiceError) as raised:
        await use(shop.service, "settle", {"task_id": ""})
    assert raised.value.code == "in_doubt"

    by_a_model = ToolCall("c1", "settle", {}, Permit(), page_characters=1_000)
    ask = partial(shop.service.handlers[CALL], Caller(task_id="t1", step="s", attempt=1))
    doubt = await ask(by_a_model)
    assert (await ask(by_a_model), len(shop.requests)) == (doubt, 6)
    assert isinstance(await ask(replace(by_a_model, permit=Permit(again=(doubt.question.id,)))), Returned)
    assert len({request["headers"]["idempotency-key"] for request in shop.requests[4:]}) == 1


def test_a_short_credential_is_masked_in_an_error_where_it_stands_alone(monkeypatch):
    monkeypatch.setenv("PIN", "4711")
    secrets = Secrets()
    secrets.expand("${PIN}", "Authorization")
    assert secrets.mask_error("No order 147110 for pin=4711.") == "No order 147110 for pin=***."


@pytest.mark.parametrize(
    ("answer", "code", "tries"),
    [
        ("502 Bad", "http_502", 3),
        ("drop", "connection_lost", 3),
        ("404 No", "http_404", 1),
        ("302 Moved\r\nLocation: /elsewhere", "http_302", 1),
        ("429 Slow\r\nRetry-After: 3600", "http_429", 1),
    ],
)
async def test_a_read_is_tried_again_only_if_that_may_help(shop, answer, code, tries):
    shop.script = [answer] * 3
    assert ((await use(shop.service, "find", id="A")).code, len(shop.requests)) == (code, tries)


async def test_a_refused_connection_did_nothing_so_even_a_write_is_tried_again(rig, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        (tmp_path / "t.yaml").write_text(f"name: pay\nhttp: {{method: POST, url: '{url}'}}")
        reply = await use(await rig.serve_tools(files=[str(tmp_path / "t.yaml")]), "pay")
    assert (reply.code, reply.details["tries"]) == ("unreachable", 3)


async def test_a_cancel_reaches_the_server(shop):
    shop.script = ["hang"]
    calling = asyncio.create_task(use(shop.service, "find", id="A"))
    await until(lambda: shop.requests)
    calling.cancel()
    await until(shop.hung_up.is_set)

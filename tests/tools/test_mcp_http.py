"""What an MCP server, or the gateway before it, can answer over HTTP, and what each answer proves."""

import asyncio
import json
import time

import pytest

from jitney_core.services.tools import InDoubt
from tests.tools.rig import use

PAIR = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}], "additionalItems": False}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {"line": PAIR}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": "order", "inputSchema": DRAFT_7},
            {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
        ]
    },
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}
IS_ERROR = ("200 OK", {"result": {"isError": True, "content": [{"type": "text", "text": "No stock."}]}})
BAD_PARAMS = {"error": {"code": -32602, "message": "No stock."}}


class Gateway:
    """It answers as a sound server would, unless `script` holds another answer for the method."""

    def __init__(self):
        self.requests, self.script = [], {}

    def times(self, method):
        return [at for asked, at in self.requests if asked == method]

    async def serve(self, reader, writer):
        _, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
        length = int(dict(line.split(": ", 1) for line in lines).get("content-length", 0))
        request = json.loads(await reader.readexactly(length) or "{}")
        method = request.get("method")
        self.requests.append((method, time.monotonic()))
        if self.script.get(method):
            status, reply = self.script[method].pop(0)
        elif "id" not in request:
            status, reply = "202 Accepted", None
        elif method in RESULTS:
            status, reply = "200 OK", {"result": RESULTS[method]}
        else:
            status, reply = "200 OK", {"error": {"code": -32601, "message": "No such method."}}
        if isinstance(reply, str):
            kind, body = "text/event-stream", reply
            self.server.close()
        else:
            kind, body = "application/json", json.dumps(reply and {"jsonrpc": "2.0", "id": request["id"], **reply})
        writer.write(f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nConnection: close\r\n\r\n{body}".encode())
        writer.close()


@pytest.fixture
async def gateway(rig):
    gateway = Gateway()
    async with await asyncio.start_server(gateway.serve, "127.0.0.1", 0) as gateway.server:
        url = f"http://127.0.0.1:{gateway.server.sockets[0].getsockname()[1]}/mcp"
        gateway.service = await rig.serve_tools(mcp={"shop": {"url": url}})
        yield gateway


@pytest.mark.parametrize(
    "answer",
    [
        IS_ERROR,
        ("200 OK", BAD_PARAMS),
        ("400 Bad", BAD_PARAMS),
        ("404 No", {"error": {"code": -32601, "message": "Nothing upstream has it."}}),
        ("202 Accepted", None),
        ("303 See\r\nLocation: /receipt", None),
        ("409 Conflict", None),
        ("502 Bad\r\nRetry-After: 0", None),
        pytest.param(("200 OK", "id: 1\nretry: 1\ndata:\n\n"), id="a stream that cannot be resumed"),
    ],
)
async def test_a_write_that_may_have_reached_its_tool_is_in_doubt(gateway, answer):
    gateway.script["tools/call"] = [answer]
    assert isinstance(await use(gateway.service, "order"), InDoubt)
    assert len(gateway.times("tools/call")) == 1


async def test_a_write_that_the_gateway_refuses_did_nothing(gateway):
    gateway.script["tools/call"] = [("403 Forbidden", None)]
    reply = await use(gateway.service, "order")
    assert (reply.code, reply.kind) == ("http_403", "fatal")


@pytest.mark.parametrize("answer", [IS_ERROR, ("200 OK", BAD_PARAMS)])
async def test_a_reads_error_goes_to_its_caller_and_does_not_open_the_breaker(gateway, answer):
    gateway.script["tools/call"] = [answer] * 6
    for _ in range(6):
        reply = await use(gateway.service, "look")
        assert (reply.code, reply.kind, "No stock." in reply.message) == ("mcp_error", "fatal", True)


@pytest.mark.parametrize("tool", ["order", "look"])
async def test_a_rate_limit_is_waited_out_on_the_same_connection(gateway, tool):
    slow_down = ("429 Slow\r\nRetry-After: 0.3", None)
    gateway.script = {"tools/call": [slow_down], "tools/list": [slow_down]}
    assert (await use(gateway.service, tool)).value == "done"
    first, second = gateway.times("tools/call")
    assert (second - first >= 0.3, len(gateway.times("initialize"))) == (True, 1)


async def test_a_schema_is_read_in_the_draft_that_it_names(gateway):
    assert (await use(gateway.service, "order", line=["tea", "2"])).details["repairs"] == ['line[1]: "2" read as 2']
    for line in (["tea", "two"], ["tea", 2, 3]):
        assert (await use(gateway.service, "order", line=line)).code == "invalid_arguments"

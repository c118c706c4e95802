"""`/mcp`. It keeps no sessions, so any process of the web role can take any request."""

import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

import anyio
import msgspec
from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from msgspec import Struct
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitney.web.mcp.server import Context, PlaybookServer
from jitney.web.scope import RequestScope
from jitney_core.settings import Settings

_NOTIFICATION_BYTES = 16 * 1024


@asynccontextmanager
async def serving(_: Settings) -> AsyncIterator[ASGIApp]:
    server = PlaybookServer(_scope_of)
    # The web role has already checked the body's size, and the request's Host and Origin.
    manager = StreamableHTTPSessionManager(server.sdk, stateless=True, max_request_body_size=sys.maxsize)
    cancels = _CancelNotices(manager.handle_request)
    server.sdk.middleware.append(cancels.cancellable)
    async with manager.run(), server.running():
        yield cancels


def _scope_of(ctx: Context) -> RequestScope:
    assert ctx.request is not None
    scope: RequestScope = ctx.request.state.scope
    return scope


class _Cancelled(Struct):
    requestId: int | str


class _Notice(Struct):
    method: Literal["notifications/cancelled"]
    params: _Cancelled


class _CancelNotices:
    """Before MCP 2026-07-28, a client cancels by a request of its own, which the SDK ignores unless it keeps sessions.

    All clients number their requests alike. So each is given a session id, which serves only to tell them apart.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: dict[tuple[str, str, int | str], anyio.CancelScope] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        is_first = not any(name in request.headers for name in (MCP_SESSION_ID_HEADER, MCP_PROTOCOL_VERSION_HEADER))

        async def receive_watched() -> Message:
            message = await receive()  # The web role hands a body on in one piece.
            if 0 < len(body := message.get("body", b"")) <= _NOTIFICATION_BYTES:
                with suppress(msgspec.DecodeError, RecursionError, KeyError):
                    self._open[_key(request, msgspec.json.decode(body, type=_Notice).params.requestId)].cancel()
            return message

        async def send_with_session(message: Message) -> None:
            if is_first and message["type"] == "http.response.start":
                MutableHeaders(scope=message)[MCP_SESSION_ID_HEADER] = uuid.uuid4().hex
            await send(message)

        await self._app(scope, receive_watched, send_with_session)

    async def cancellable(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        if ctx.request_id is None or ctx.request is None or MCP_SESSION_ID_HEADER not in ctx.request.headers:
            return await call_next(ctx)
        key = _key(ctx.request, ctx.request_id)
        try:
            with anyio.CancelScope() as self._open[key]:
                return await call_next(ctx)
        finally:
            self._open.pop(key, None)
        raise MCPError(REQUEST_CANCELLED, "The request was cancelled.")


def _key(request: Request, request_id: int | str) -> tuple[str, str, int | str]:
    return request.state.scope.identity.name, request.headers.get(MCP_SESSION_ID_HEADER, ""), request_id

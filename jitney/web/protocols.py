"""Serves other protocols beside the HTTP API, behind the same tokens, limits and origin checks.

A protocol's server is a module with a function `serving(settings)`: an async context manager that gives an ASGI app.
The app gets only requests that have a known token, and finds their `RequestScope` in `request.state.scope`. It must
check the role that each operation needs.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from fastapi.security.utils import get_authorization_scheme_param
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitney.web.access import Authenticator, HttpError, Identity
from jitney.web.endpoints import read_up_to
from jitney.web.scope import RequestScope
from jitney_core import limits
from jitney_core.errors import Unreachable
from jitney_core.process.background import Background, stop_tasks
from jitney_core.settings import Settings

_FILE_IN_BASE64_BYTES = 4 * (limits.FILE_BYTES // 3 + 1)


@dataclass(frozen=True)
class Protocol:
    paths: tuple[str, ...]
    module: str
    extra: str
    sdk: str
    """The package by which to tell that the extra is installed."""


PROTOCOLS = [
    Protocol(("/mcp", "/mcp/"), "jitney.web.mcp.over_http", extra="mcp", sdk="mcp"),
    Protocol(
        ("/a2a", "/a2a/", "/.well-known/agent-card.json", "/a2a/.well-known/agent-card.json"),
        "jitney.web.a2a",
        extra="a2a",
        sdk="a2a",
    ),
]


class ProtocolServer:
    """It starts at its first request, since an SDK is slow to import and most crews never use it."""

    def __init__(
        self,
        protocol: Protocol,
        settings: Settings,
        authenticator: Authenticator,
        scope_of: Callable[[Identity], RequestScope],
        background: Background,
    ) -> None:
        self.protocol = protocol
        self._settings = settings
        self._authenticator = authenticator
        self._scope_of = scope_of
        self._background = background
        self._is_closed = False
        self._running: list[asyncio.Task[None]] = []
        self._app: asyncio.Future[ASGIApp] = asyncio.get_running_loop().create_future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        scheme, secret = get_authorization_scheme_param(request.headers.get("authorization"))
        with self._authenticator.admitted(secret if scheme.lower() == "bearer" else None) as identity:
            unread = [await self._read_body(request, identity)]

            async def receive_again() -> Message:
                return {"type": "http.request", "body": unread.pop()} if unread else await receive()

            request.state.scope = self._scope_of(identity)
            app = await self._started()
            await app(scope, receive_again, send)

    async def close(self) -> None:
        self._is_closed = True
        await stop_tasks(*self._running)

    async def _read_body(self, request: Request, identity: Identity) -> bytes:
        limit = self._settings.web.max_body_bytes
        if identity.role == "view":
            return await read_up_to(request, limit, "web.max_body_bytes")
        return await read_up_to(request, limit + _FILE_IN_BASE64_BYTES, "web.max_body_bytes and one file in base64")

    async def _started(self) -> ASGIApp:
        if self._is_closed:
            raise Unreachable("The server is stopping.")
        if not self._running:
            if not find_spec(self.protocol.sdk):
                advice = f"Install it where the web role runs: pip install 'jitney[{self.protocol.extra}]'"
                raise HttpError(501, "not_installed", f"This needs the `{self.protocol.extra}` extra. {advice}")
            self._running.append(self._background.spawn(self._serve()))
        return await asyncio.shield(self._app)

    async def _serve(self) -> None:
        module = await asyncio.to_thread(import_module, self.protocol.module)
        async with module.serving(self._settings) as app:
            self._app.set_result(app)
            await asyncio.Event().wait()

"""The web role, from its socket to its last request."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from jitney.client.direct import DirectTransport, open_back_ends
from jitney.client.http.bodies import PREFIX
from jitney.web import problems
from jitney.web.access import Authenticator
from jitney.web.endpoints import mount
from jitney.web.origins import OriginGuard
from jitney.web.protocols import PROTOCOLS, ProtocolServer
from jitney.web.routes import ROUTES
from jitney.web.scope import RequestScope
from jitney_core.crew.health import Health
from jitney_core.crew.mailbox import Mailbox
from jitney_core.errors import SettingsError
from jitney_core.process.background import Background, stop_tasks
from jitney_core.settings import Settings
from jitney_core.settings.operations import WebSettings
from jitney_core.tasks.repository.index import OpenTasks

_CONSOLE = Path(__file__).parent / "console"
_DRAIN_SECONDS = 3


class CannotListen(SettingsError):
    pass


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The process has other roles, and stops them in its own order.


@asynccontextmanager
async def serving(
    settings: Settings, background: Background, share_health: Callable[[Health], None] = lambda _: None
) -> AsyncIterator[str]:
    """Serve until the block ends, on connections of its own. It yields the console's address."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.web))
        bus, store = await stack.enter_async_context(open_back_ends(settings))
        mailbox, health = await Mailbox.open(bus, "web"), Health("web", settings.lease_seconds, store)
        stack.push_async_callback(mailbox.close)
        for work in (mailbox.deliver(lambda _: None), health.watch(mailbox)):  # Only its own echoes come there.
            stack.push_async_callback(stop_tasks, background.spawn(work))
        share_health(health)
        transport = DirectTransport(bus, store, settings)
        protocols = AsyncExitStack()
        server = _Server(
            uvicorn.Config(
                _application(settings, transport, background, protocols),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,  # Longer than clients and proxies keep an idle connection.
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        stack.push_async_callback(asyncio.wait, [background.spawn(server.serve([listener]))])
        # Closing the transport ends every wait and stream, which would otherwise hold the server open.
        await stack.enter_async_context(transport)
        await stack.enter_async_context(protocols)  # They stop first, since they may have signals left to send.
        stack.callback(setattr, server, "should_exit", True)
        host, port = listener.getsockname()[:2]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _application(
    settings: Settings, transport: DirectTransport, background: Background, stack: AsyncExitStack
) -> ASGIApp:
    app = FastAPI(
        title="Jitney",
        version=version("jitney"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # Both of FastAPI's pages load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(problems.EXPECTED, problems.explain),
    )
    authenticator = Authenticator(settings.web)
    scope_of = partial(RequestScope, settings, transport, OpenTasks(transport.lookup.tasks))
    mount(app, ROUTES, settings.web, authenticator, scope_of)
    for protocol in PROTOCOLS:
        server = ProtocolServer(protocol, settings, authenticator, scope_of, background)
        stack.push_async_callback(server.close)
        app.router.routes += [Route(path, server) for path in protocol.paths]
    app.router.default = StaticFiles(directory=_CONSOLE, html=True)
    return OriginGuard(app, settings.web.hosts, [path for protocol in PROTOCOLS for path in protocol.paths])


def _listen(web: WebSettings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
        listener = socket.create_server((web.host, web.port), family=family, backlog=2_048)
    except OSError as error:
        reason = f"The web role cannot listen on {web.host}, port {web.port}: {error}. Set web.host or web.port."
        raise CannotListen(reason) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a reply's body waits 40 ms behind its headers.
    return listener

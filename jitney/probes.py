"""/livez, /readyz and /metrics. A thread serves them, so they answer while users' code blocks the event loop."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from jitney_core.crew.health import Health, fault_of
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.metrics import Histogram, Metric, Source
from jitney_core.services.operations import Caller, Handlers
from jitney_core.services.tools import HEALTH
from jitney_core.settings import Settings

_SCRAPE_SECONDS = 5.0
_CHECK_SECONDS = 3.0
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Probes:
    """Alive: no role has crashed, and the event loop is not stuck. Ready: started, not stopping, and not cut off."""

    def __init__(
        self, settings: Settings, background: Background, health: Sequence[Health], metrics: Sequence[Source]
    ) -> None:
        """`health` and `metrics` may still grow."""
        self._metrics = metrics
        self._health = health
        self._settings = settings
        self._background = background
        self._loop = asyncio.get_running_loop()
        self._unready = "The roles are starting."
        self._ticked_at = time.monotonic()

    @contextmanager
    def ready(self) -> Iterator[None]:
        self._unready = ""
        try:
            yield
        finally:
            self._unready = "The roles are stopping."

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        if self._settings.telemetry.port is None:
            yield
            return
        server, ticking = self._listen(self._settings.telemetry.port), self._background.spawn(self._tick())
        threading.Thread(target=server.serve_forever, args=(0.1,), name="jitney-probes", daemon=True).start()
        try:
            yield
        finally:
            await stop_tasks(ticking)
            await asyncio.to_thread(server.shutdown)
            server.server_close()

    def _listen(self, port: int) -> ThreadingHTTPServer:
        host, answer = self._settings.telemetry.host, self._answer
        try:
            import prometheus_client  # noqa: F401
        except ImportError:
            raise SettingsError("telemetry.port needs an extra: pip install 'jitney[telemetry]'") from None

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = answer(self.path.partition("?")[0])
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Type", _TEXT)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            return Server((host, port), Handler)
        except OSError as error:
            advice = "Each process on a host needs its own telemetry.port."
            raise SettingsError(f"Cannot listen on {host}:{port}: {error.strerror}. {advice}") from None

    async def _tick(self) -> None:
        while True:
            self._ticked_at = time.monotonic()
            await asyncio.sleep(1)

    def _answer(self, path: str) -> tuple[int, bytes]:
        try:
            if path == "/metrics":
                return 200, self._on_loop(self._exposition, _SCRAPE_SECONDS)
            if path not in ("/livez", "/readyz"):
                return 404, b"Paths: /livez, /readyz, /metrics.\n"
            trouble = self._liveness_fault()
            if path == "/readyz":
                trouble = trouble or self._unready or self._on_loop(self._fault, _CHECK_SECONDS)
        except TimeoutError:
            trouble = "The event loop is blocked."
        return 503 if trouble else 200, f"{trouble or 'ok'}\n".encode()

    def _liveness_fault(self) -> str:
        if self._background.crash.done():
            return "A role has crashed."
        # A step may block the loop, and keep its lease, for as long as it is allowed to run.
        if time.monotonic() - self._ticked_at > self._settings.step_timeout_seconds + 1:
            return "The event loop has been blocked for longer than step_timeout_seconds."
        return ""

    def _on_loop(self, work: Callable[[], Any], seconds: float) -> Any:
        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result(seconds)
        finally:
            future.cancel()

    async def _fault(self) -> str:
        return fault_of(self._health)

    async def _exposition(self) -> bytes:
        from jitney.exposition import as_text

        metrics: list[Metric | Histogram] = []
        for source in self._metrics:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    metrics += await source()
        return as_text(metrics)


def tool_metrics(handlers: Handlers) -> Source:
    async def collect() -> list[Metric]:
        breakers = Metric("gauge", "tool_breaker_open", "1 while a tool's breaker is open or half open.", "tool")
        switches = Metric("gauge", "tool_switched", "1 while an operator has a tool off, or on its fallback.", "tool")
        for tool in await handlers[HEALTH](Caller(), None):
            breakers.add((tool.name,), tool.breaker != "closed")
            switches.add((tool.name,), tool.switch != "on")
        return [breakers, switches]

    return collect

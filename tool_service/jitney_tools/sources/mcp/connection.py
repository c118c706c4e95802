"""Staying connected to an MCP server, and hearing when its tools change.

One task owns the connection, because the SDK must be entered and left in the same task. It connects again whenever
the connection is found dead, or the server frozen.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from jitney_core.errors import ToolError, shorten
from jitney_core.process.background import stop_tasks, wait_for_event
from jitney_core.process.upkeep import backoff
from jitney_tools.sources.mcp.transport import McpTransport, http_responses
from jitney_tools.sources.statuses import asks_to_wait

log = structlog.get_logger()

_START_SECONDS = 60
_CONNECT_SECONDS = 15
_FROZEN_SECONDS = 10
_RELIST_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10


class McpConnection:
    def __init__(self, transport: McpTransport, list_tools: Callable[[Client], Awaitable[None]]) -> None:
        """`list_tools` is called on connecting, when the server announces a change, and now and then."""
        self.transport = transport
        self.settled = asyncio.Event()
        """The latest try to connect has ended, well or badly."""
        self._list_tools = list_tools
        self._client: Client | None = None
        self._fault = "it is starting"
        self._wake = asyncio.Event()
        self._calls: set[asyncio.Future[None]] = set()
        self._closing = False

    def open(self) -> None:
        self._owner = asyncio.create_task(self._stay_connected())

    async def close(self) -> None:
        self._closing = True
        if self._client is None:
            self._owner.cancel()
        self._client = None
        self._wake.set()
        await asyncio.wait([self._owner], timeout=_FROZEN_SECONDS + _CONNECT_SECONDS)

    @property
    def fault(self) -> str:
        return f"{self.transport.label} is not connected: {self._fault}."

    async def client(self, *, checked: bool) -> Client:
        """With `checked`, the server is first seen to be alive. Raises `ToolError` if it cannot be reached."""
        client = await self._connected()
        return await self._connected() if checked and not await self._answers(client) else client

    def drop(self, client: Client, error: BaseException) -> None:
        if self._client is client:
            self._client, self._fault = None, self._describe(error)
            self._wake.set()

    @contextmanager
    def call_under_way(self) -> Iterator[None]:
        ended = asyncio.get_running_loop().create_future()
        self._calls.add(ended)
        try:
            yield
        except asyncio.CancelledError:
            self._wake.set()  # It may have timed out, so see whether the server still answers.
            raise
        finally:
            self._calls.remove(ended)
            ended.set_result(None)

    async def _connected(self) -> Client:
        if self._client is None:
            self.settled.clear()
            self._wake.set()
            await wait_for_event(self.settled, _CONNECT_SECONDS)
        if self._client is None:
            raise ToolError(self.fault, code="unreachable", kind="transient")
        return self._client

    async def _answers(self, client: Client) -> bool:
        try:
            await self._unless_frozen(_unless_told_to_wait(client.list_tools()))  # The current protocol has no ping.
        except (MCPError, RuntimeError, TimeoutError) as error:
            self.drop(client, error)
        except asyncio.CancelledError:
            self._wake.set()
            raise
        return self._client is client

    async def _unless_frozen(self, question: Coroutine[None, None, object]) -> None:
        """A server that does one thing at a time is only busy, for as long as an earlier call waits for it."""
        earlier: set[asyncio.Future[Any]] = set(self._calls)
        asking: asyncio.Future[Any] = asyncio.create_task(question)
        try:
            while earlier and not asking.done():
                ended, _ = await asyncio.wait([asking, *earlier], return_when=asyncio.FIRST_COMPLETED)
                earlier -= ended
            await asyncio.wait([asking], timeout=_FROZEN_SECONDS)
            if not asking.done():
                raise TimeoutError(f"it has not answered for {_FROZEN_SECONDS} s")
            asking.result()
        finally:
            if not asking.done():
                await stop_tasks(asking)

    async def _stay_connected(self) -> None:
        pause_seconds = _FIRST_PAUSE_SECONDS
        while not self._closing:
            self._wake.clear()
            was_connected = False
            try:
                async with asyncio.timeout(_START_SECONDS) as starting, self.transport.client(self._hear) as client:
                    await self._list_tools(client)
                    starting.reschedule(None)
                    self._client, was_connected, pause_seconds = client, True, _FIRST_PAUSE_SECONDS
                    self.settled.set()
                    await self._keep(client)
            except Exception as error:  # The SDK raises groups of whatever its transports do.
                self._client, self._fault = None, self._describe(error)
            if not self._closing:
                log.warning("An MCP server is not connected.", server=self.transport.label, reason=self._fault)
            if not was_connected:
                self._wake.clear()
                self.settled.set()
                await wait_for_event(self._wake, pause_seconds)
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    async def _keep(self, client: Client) -> None:
        listening = asyncio.create_task(self._listen(client))
        try:
            while self._client is client:
                await wait_for_event(self._wake, _RELIST_SECONDS)
                if self._client is client:
                    self._wake.clear()
                    try:
                        await self._unless_frozen(_unless_told_to_wait(self._list_tools(client)))
                    except TimeoutError as error:
                        self.drop(client, error)  # Now, so that no call is sent to it while it is being stopped.
        finally:
            await stop_tasks(listening)

    async def _listen(self, client: Client) -> None:
        """Since protocol 2026-07-28, a server announces changes only to those who ask. Before, `_hear` gets them."""
        tools = client.server_capabilities.tools
        pauses = backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        while tools and tools.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    if not changes.honored.tools_list_changed:
                        return
                    self._wake.set()  # What changed while nobody listened is not announced again.
                    async for _ in changes:
                        self._wake.set()
            except ListenNotSupportedError:
                return
            except (MCPError, SubscriptionLost) as error:
                log.debug("An MCP server's announcements have stopped.", reason=self._describe(error))
            await asyncio.sleep(next(pauses))

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._wake.set()

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return shorten(self.transport.secrets.mask_error(str(error) or type(error).__name__), 300).removesuffix(".")


async def _unless_told_to_wait(listing: Awaitable[object]) -> None:
    """A server that limits its rate is alive. To connect again would only break the calls that are under way."""
    with http_responses() as responses:
        try:
            await listing
        except MCPError:
            if not (responses and asks_to_wait(responses[-1])):
                raise

"""The tools of an MCP server, over stdio or streamable HTTP.

One task owns the connection, because the SDK must be entered and left in the same task. It connects again whenever
the connection is found dead, or the server frozen. The server's tools stay in the catalogue meanwhile.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, Self, TextIO

import httpx2
import structlog
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from jitney_core import schemas
from jitney_core.background import stop_tasks
from jitney_core.errors import DefinitionError, ToolError, nearest, shorten
from jitney_core.manifest import Effect
from jitney_core.plans.parsing import located
from jitney_core.settings.tools import McpServer
from jitney_core.values import Json
from jitney_tools.catalogue import ToolCatalogue
from jitney_tools.context import ToolContext
from jitney_tools.contract import Contract
from jitney_tools.sources import SchemaTool, Tool, Unsure
from jitney_tools.sources.endpoints import expand_headers
from jitney_tools.sources.http import new_client
from jitney_tools.sources.secrets import Secrets

log = structlog.get_logger()

_START_SECONDS = 60
_PATIENCE_SECONDS = 15
_FROZEN_SECONDS = 10
_RELIST_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 10
_MOST_PAGES = 100
_NOT_RUN = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


class McpSource:
    def __init__(self, name: str, server: McpServer) -> None:
        self.label = f"MCP server {name!r}"
        self._secrets = secrets = Secrets()
        self._server = server
        with located(prefix=f"{self.label}: "):
            self._command = [secrets.expand(word) for word in server.command]
            self._env = {name: secrets.expand(text, name) for name, text in server.env.items()}
            self._url = secrets.expand(server.url)
            self._headers = expand_headers(server.headers, secrets)
        self._client: Client | None = None
        self._tools: list[Tool] | None = None
        self._fault = "it is starting"
        self._settled = asyncio.Event()
        """The latest try to connect has ended, well or badly."""
        self._wake = asyncio.Event()
        self._listed = asyncio.Event()
        self._calls: set[asyncio.Future[None]] = set()
        self._closing = False

    async def __aenter__(self) -> Self:
        self._owner = asyncio.create_task(self._stay_connected())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        if self._client is None:
            self._owner.cancel()
        self._client = None
        self._wake.set()
        await asyncio.wait([self._owner], timeout=_FROZEN_SECONDS + _PATIENCE_SECONDS)

    async def first_listing(self) -> list[Tool] | None:
        """None if the server cannot be reached yet."""
        await self._settled.wait()
        self._listed.clear()
        return self._tools

    async def watch(self, catalogue: ToolCatalogue) -> None:
        while True:
            await self._listed.wait()
            self._listed.clear()
            # First, so that a misspelt addition keeps the tools out, as it would have at the start.
            was_awaited = catalogue.awaited.pop(self.label, None)
            try:
                catalogue.offer({self.label: self._tools or []})
            except DefinitionError as error:
                if was_awaited:
                    catalogue.awaited[self.label] = f"The tools of {self.label} cannot be used: {error}"
                log.error("An MCP server's new tools cannot be used.", server=self.label, reason=str(error))

    @property
    def fault(self) -> str:
        return f"{self.label} is not connected: {self._fault}."

    async def call(self, name: str, arguments: dict[str, Json], context: ToolContext, *, is_safe: bool) -> Json:
        client = await self._connected()
        if not is_safe and not await self._answers(client):  # A write sent to a dead server would be left in doubt.
            client = await self._connected()
        meta: Any = {"traceparent": context.traceparent} if context.traceparent else None
        try:
            with self._under_way():
                result = await client.call_tool(name, arguments, meta=meta)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._drop(client, error)
            if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, httpx2.ConnectError):
                raise ToolError(self.fault, code="unreachable", kind="transient") from None
            raise Unsure(f"The connection to {self.label} closed.", code="connection_lost") from None
        except MCPError as error:
            message = f"{self.label} said: {self._secrets.mask_error(str(error))}"
            if error.code in _NOT_RUN:
                raise ToolError(message, code="mcp_error") from None
            raise Unsure(message, code="mcp_error") from None
        if result.is_error:
            raise ToolError(self._secrets.mask_error(str(_content(result))), code="mcp_error")
        value = _content(result) if result.structured_content is None else result.structured_content
        return self._secrets.mask_result(value)

    @contextmanager
    def _under_way(self) -> Iterator[None]:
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
            self._settled.clear()
            self._wake.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._settled.wait()
        if self._client is None:
            raise ToolError(self.fault, code="unreachable", kind="transient")
        return self._client

    async def _answers(self, client: Client) -> bool:
        try:
            await self._unless_frozen(client.list_tools())  # The current protocol has no ping.
        except (MCPError, RuntimeError, TimeoutError) as error:
            self._drop(client, error)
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

    def _drop(self, client: Client, error: BaseException) -> None:
        if self._client is client:
            self._client, self._fault = None, self._describe(error)
            self._wake.set()

    async def _stay_connected(self) -> None:
        pause_seconds = 0.5
        while not self._closing:
            self._wake.clear()
            was_connected = False
            try:
                async with asyncio.timeout(_START_SECONDS) as starting, self._connection() as client:
                    await self._list(client)
                    starting.reschedule(None)
                    self._client, was_connected, pause_seconds = client, True, 0.5
                    self._settled.set()
                    self._wake.clear()
                    await self._keep(client)
            except Exception as error:  # The SDK raises groups of whatever its transports do.
                self._client, self._fault = None, self._describe(error)
            if not self._closing:
                log.warning("An MCP server is not connected.", server=self.label, reason=self._fault)
            if not was_connected:
                self._wake.clear()
                self._settled.set()
                await self._sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    async def _keep(self, client: Client) -> None:
        while self._client is client:
            await self._sleep(_RELIST_SECONDS)
            if self._client is client:
                self._wake.clear()
                try:
                    await self._unless_frozen(self._list(client))
                except TimeoutError as error:
                    self._drop(client, error)  # Now, so that no call is sent to it while it is being stopped.

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            if self._url:
                http = await stack.enter_async_context(new_client(self._headers))
                transport = streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)
            else:
                program = StdioServerParameters(command=self._command[0], args=self._command[1:], env=self._env)
                transport = stdio_client(program, stack.enter_context(self._error_log()))
            client = Client(transport, message_handler=self._hear, validate_tool_results=False, cache=None)
            yield await stack.enter_async_context(client)

    def _error_log(self) -> TextIO:
        """What the server writes here is logged, with its secrets masked."""
        reading, writing = os.pipe()

        def relay() -> None:
            with open(reading, errors="replace") as lines:
                for line in lines:
                    log.info(shorten(self._secrets.mask_error(line.rstrip())), server=self.label)

        threading.Thread(target=relay, name=self.label, daemon=True).start()
        return open(writing, "w")

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._wake.set()

    async def _list(self, client: Client) -> None:
        listed: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            listed |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        tools: list[Tool] = []
        for name in listed if self._server.only is None else self._server.only:
            try:
                if name not in listed:
                    raise DefinitionError(f"The server has no such tool. {nearest(name, listed)}")
                tools.append(_McpTool(self, listed[name], self._server.prefix))
            except DefinitionError as error:
                log.warning("An MCP tool is left out.", server=self.label, tool=name, reason=str(error))
        if self._tools is None or [tool.contract for tool in tools] != [tool.contract for tool in self._tools]:
            self._tools = tools
            self._listed.set()

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return shorten(self._secrets.mask_error(str(error) or type(error).__name__), 300).removesuffix(".")


class _McpTool(SchemaTool):
    def __init__(self, source: McpSource, tool: types.Tool, prefix: str) -> None:
        self._source = source
        self._name = tool.name
        self.contract = Contract(
            name=prefix + tool.name,
            description=tool.description or tool.title or "",
            input=tool.input_schema,
            output=tool.output_schema or {},
            effect=_effect(tool.annotations),
        )
        for schema in (self.contract.input, self.contract.output):
            schemas.faults(schema, {})  # Which compiles it.

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        return await self._source.call(self._name, arguments, context, is_safe=self.contract.effect != "write")


def _effect(hints: types.ToolAnnotations | None) -> Effect:
    if hints and hints.read_only_hint:
        return "read"
    return "idempotent" if hints and hints.idempotent_hint else "write"


def _content(result: types.CallToolResult) -> Json:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]

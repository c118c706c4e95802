"""Keeps the catalogue in step with what an MCP server lists. Its tools stay there while it is not connected."""

import asyncio

import structlog
from mcp import Client, types

from jitney_core.errors import DefinitionError, nearest
from jitney_core.settings.services import McpServer
from jitney_tools.contracts.tool import Tool
from jitney_tools.registry.catalogue import ToolCatalogue
from jitney_tools.sources.mcp.connection import McpConnection
from jitney_tools.sources.mcp.mcp_tool import McpTool
from jitney_tools.sources.mcp.transport import McpTransport

log = structlog.get_logger()

_MOST_PAGES = 100


class McpSource:
    def __init__(self, name: str, server: McpServer) -> None:
        self.label = f"MCP server {name!r}"
        self._server = server
        self.connection = McpConnection(McpTransport(self.label, server), self._list)
        self._tools: list[Tool] | None = None
        self._listed = asyncio.Event()

    async def first_listing(self) -> list[Tool] | None:
        """None if the server cannot be reached yet."""
        await self.connection.settled.wait()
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
                tools.append(McpTool(self.connection, listed[name], self._server.prefix))
            except DefinitionError as error:
                log.warning("An MCP tool is left out.", server=self.label, tool=name, reason=str(error))
        if self._tools is None or [tool.contract for tool in tools] != [tool.contract for tool in self._tools]:
            self._tools = tools
            self._listed.set()

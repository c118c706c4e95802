"""Fills a catalogue from the app and from the `[tools]` settings, and keeps it current."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from jitney_core.errors import SettingsError
from jitney_core.process.background import stop_tasks
from jitney_core.services.operations import Requester
from jitney_core.settings.services import ToolSettings
from jitney_tools.contracts.tool import Tool
from jitney_tools.registry.catalogue import Offer, ToolCatalogue


@asynccontextmanager
async def gathered(
    catalogue: ToolCatalogue, own: Sequence[Tool], settings: ToolSettings, services: Requester | None
) -> AsyncIterator[None]:
    """A fault at the start raises `DefinitionError`. A later one is logged, and the last good version stays."""
    offers: dict[str, Offer] = {f"app {catalogue.manifest.app!r}": own}
    watchers = []
    async with AsyncExitStack() as stack:
        if settings.builtin:
            from jitney_tools.sources.builtin import built_in

            offers["the built-in tools"] = built_in(settings, services, stack)
        if settings.files:
            from jitney_tools.sources.files import ToolFiles

            files = ToolFiles(settings)
            stack.push_async_callback(files.close)
            offers |= await asyncio.to_thread(files.read)
            catalogue.awaited |= files.awaited
            watchers.append(files.watch)
        if settings.mcp:
            try:
                from jitney_tools.sources.mcp.source import McpSource
            except ModuleNotFoundError as error:
                raise SettingsError(f"MCP servers need {error.name}: pip install 'jitney[tools]'") from None

            sources = [McpSource(name, server) for name, server in settings.mcp.items()]
            for source in sources:
                source.connection.open()
                stack.push_async_callback(source.connection.close)
            listings = await asyncio.gather(*(source.first_listing() for source in sources))
            for source, tools in zip(sources, listings, strict=True):
                if tools is None:
                    catalogue.awaited[source.label] = source.connection.fault
                offers[source.label] = tools or []
                watchers.append(source.watch)
        catalogue.offer(offers)
        stack.push_async_callback(stop_tasks, *(asyncio.create_task(watch(catalogue)) for watch in watchers))
        yield

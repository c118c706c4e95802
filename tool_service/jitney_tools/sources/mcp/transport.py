"""Reaching an MCP server: starting its program, or sending to its URL."""

import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import TextIO

import httpx2
import structlog
from mcp import Client, StdioServerParameters
from mcp.client.session import MessageHandlerFnT
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from jitney_core.errors import shorten
from jitney_core.plans.parsing import located
from jitney_core.settings.services import McpServer
from jitney_tools.sources.endpoints import expand_headers
from jitney_tools.sources.http import new_client
from jitney_tools.sources.secrets import Secrets

log = structlog.get_logger()

_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")


@contextmanager
def http_responses() -> Iterator[list[httpx2.Response]]:
    """Collect the HTTP responses to the requests that are made inside. Over stdio there are none.

    The SDK's errors keep neither the status nor the headers, but it sends each request in its caller's context.
    """
    token = _responses.set([])
    try:
        yield _responses.get()
    finally:
        _responses.reset(token)


async def _collect(response: httpx2.Response) -> None:
    _responses.get([]).append(response)


class McpTransport:
    def __init__(self, label: str, server: McpServer) -> None:
        self.label = label
        self.secrets = secrets = Secrets()
        with located(prefix=f"{label}: "):
            self._command = [secrets.expand(word) for word in server.command]
            self._env = {name: secrets.expand(text, name) for name, text in server.env.items()}
            self._url = secrets.expand(server.url)
            self._headers = expand_headers(server.headers, secrets)

    @asynccontextmanager
    async def client(self, hear: MessageHandlerFnT) -> AsyncIterator[Client]:
        """`hear` is given whatever the server sends unasked."""
        async with AsyncExitStack() as stack:
            if self._url:
                http = await stack.enter_async_context(new_client(self._headers))
                http.event_hooks["response"].append(_collect)
                streams = streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)
            else:
                program = StdioServerParameters(command=self._command[0], args=self._command[1:], env=self._env)
                streams = stdio_client(program, stack.enter_context(self._error_log()))
            client = Client(streams, message_handler=hear, validate_tool_results=False, cache=None)
            yield await stack.enter_async_context(client)

    def _error_log(self) -> TextIO:
        """What the server writes here is logged, with its secrets masked."""
        reading, writing = os.pipe()

        def relay() -> None:
            with open(reading, errors="replace") as lines:
                for line in lines:
                    log.info(shorten(self.secrets.mask_error(line.rstrip())), server=self.label)

        threading.Thread(target=relay, name=self.label, daemon=True).start()
        return open(writing, "w")

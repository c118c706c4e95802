"""The official Python client, connected to a web role."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.waiting import until
from tests.web.rig import secret

MODES = ["auto", "legacy"]
"""MCP 2026-07-28, and the handshake of earlier versions."""


@asynccontextmanager
async def model(url, token="sender", mode="auto"):
    headers = {"authorization": f"Bearer {secret(token)}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        if token != "viewer":
            await until(lambda: _has_playbooks(client))
        yield client


async def _has_playbooks(client):
    return len((await client.list_tools()).tools) > 2


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    return (result.structured_content or {"text": result.content[0].text}) | {"is_error": result.is_error}


async def abandon(client, tool, arguments, once):
    """Make a call, and cancel it once a condition holds, as a timeout or a stop button does."""
    calling = asyncio.create_task(client.call_tool(tool, arguments))
    await until(once)
    calling.cancel()
    with suppress(asyncio.CancelledError):
        await calling


async def only_task(direct, state):
    async def find():
        return [task.id for task in await direct.tasks() if task.state == state]

    [task_id] = await until(find)
    return direct.task(task_id)

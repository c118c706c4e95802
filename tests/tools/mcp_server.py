"""An MCP server to go wrong in known ways: `mcp_server.py FOLDER [PORT]`. Files in the folder show what it did."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

folder = Path(sys.argv[1])
server = MCPServer("test", log_level="ERROR")
READ = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ)
def look() -> str:
    if (folder / "broken").exists():
        os._exit(1)
    return f"key {os.environ.get('API_KEY')}, other {os.environ.get('OTHER_SECRET')}"


@server.tool(annotations=READ)
async def slow(name: str) -> None:
    (folder / f"{name}.started").touch()
    try:
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        (folder / f"{name}.cancelled").touch()
        raise


@server.tool()
def crash() -> None:
    os._exit(1)


@server.tool()
def pay_and_fail() -> None:
    (folder / "paid").touch()
    raise RuntimeError("The receipt could not be printed.")


@server.tool()
async def grow(name: str, ctx: Context) -> None:
    server.add_tool(lambda: "grown", name=name)
    await ctx.notify_tools_changed()


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()

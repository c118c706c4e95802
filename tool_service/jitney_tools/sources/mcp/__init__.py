"""The tools of an MCP server, over stdio or streamable HTTP."""

from jitney_tools.sources.mcp.source import McpSource

__all__ = ["McpSource"]

"""The tools of an MCP server, over stdio or streamable HTTP."""

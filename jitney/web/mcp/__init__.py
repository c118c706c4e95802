"""Playbooks as MCP tools: at `/mcp` in the web role, and on stdio. It needs the `mcp` extra."""

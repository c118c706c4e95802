"""`jitney mcp`: the playbooks as MCP tools, for a client that starts its servers itself."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from jitney.cli.invocation import Commands, Invocation
from jitney_core.errors import SettingsError

commands = Commands()


@commands.add()
async def mcp(
    invocation: Invocation,
    tenant: Annotated[str | None, Option("--tenant", metavar="NAME", help="Act for this tenant alone.")] = None,
) -> None:
    """Serve the playbooks as MCP tools on standard input and output. On SQLite, also run the app's roles."""
    if not all(map(find_spec, ("mcp", "fastapi"))):
        raise SettingsError("This needs the `mcp` extra. Install it with: pip install 'jitney[mcp]'")
    from jitney.web.mcp.over_stdio import serve_stdio
    from jitney_core.tasks.requests import check_name

    check_name("tenant", tenant or "")
    await serve_stdio(invocation.settings, tenant or None)

"""`jitney tools`: what the tool service has, and how each tool is doing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation, treat_sigterm_as_ctrl_c
from jitney.cli.options import ListsByDefault
from jitney_core.errors import InputError, nearest

if TYPE_CHECKING:
    from jitney.client.tools import Tools

commands = Commands(cls=ListsByDefault, help="List, find, call and switch tools.")

Name = Annotated[str, Argument(metavar="NAME", help="The tool's name.")]
AsTenant = Annotated[str, Option("--tenant", metavar="NAME", help="On behalf of this tenant.")]


@commands.add("list")
async def list_tools(invocation: Invocation) -> None:
    """List the tools, with their breakers and latency."""
    from jitney.cli.display.lists import show_tools, tool_fields

    async with _tools(invocation) as tools:
        report = await tools.health()
    invocation.reply_list(report, show_tools, "There are no tools.", tool_fields)


@commands.add()
async def show(invocation: Invocation, name: Name) -> None:
    """Print one tool's contract and health."""
    from jitney.cli.display.lists import show_tool, tool_fields

    async with _tools(invocation) as tools:
        report = {health.name: health for health in await tools.health()}
    if name not in report:
        raise InputError(f"There is no tool {name!r}. {nearest(name, report)}")
    invocation.reply(tool_fields(report[name]), lambda _: show_tool(report[name]))


@commands.add()
async def find(
    invocation: Invocation,
    query: Annotated[str, Argument(metavar="TEXT", help="What the tool should do.")],
    limit: Annotated[int, Option("--limit", metavar="N", min=1, help="How many to list.")] = 5,
    tenant: AsTenant = "",
    user: options.User = "",
) -> None:
    """List the tools that best fit a request."""
    from jitney.cli.display.text import one_line, show_json, show_table

    async with _tools(invocation) as tools:
        found = await tools.find(query, k=limit, tenant=tenant, user=user)
    if invocation.json:
        show_json(found)
    else:
        show_table(("tool", "purpose"), ((one_line(spec.name, "bold"), one_line(spec.description)) for spec in found))


@commands.add()
async def call(
    invocation: Invocation,
    name: Name,
    arguments: Annotated[str, Argument(metavar="[JSON]", help="The arguments, as an object.")] = "{}",
    parameters: options.Parameters = None,
    tenant: AsTenant = "",
    user: options.User = "",
) -> None:
    """Call a tool, with all its checks. A call that needs approval is refused."""
    from jitney.cli.display.text import compact
    from jitney.cli.submissions import parse_pairs
    from jitney_core import values

    if not isinstance(given := values.decode(arguments), dict):
        raise InputError(f'The arguments are {arguments!r}. Give an object, such as {{"order_id": "A-1042"}}.')
    given |= parse_pairs(parameters or (), "parameter")
    async with _tools(invocation) as tools:
        value = await tools.call(name, given, tenant=tenant, user=user)
    invocation.reply(value, value if isinstance(value, str) else compact(value))


@commands.add()
async def switch(
    invocation: Invocation,
    name: Name,
    position: Annotated[Literal["on", "fallback", "off"], Argument(help="`on` also closes its breaker.")],
) -> None:
    """Send a tool's calls to its fallback, refuse them, or serve them again."""
    async with _tools(invocation) as tools:
        await tools.switch(name, position)
    invocation.reply(
        {"name": name, "switch": position},
        f"Tool {name!r} is switched {'to its fallback' if position == 'fallback' else position}.",
    )


@asynccontextmanager
async def _tools(invocation: Invocation) -> AsyncIterator["Tools"]:
    """The tools of the running service. On SQLite, if none is running, one is started until the command ends."""
    from jitney.loading import app_of
    from jitney.roles import run_roles

    settings = invocation.settings
    if settings.bus.startswith("sqlite://") and not await _is_served(invocation) and (app := app_of(settings)):
        treat_sigterm_as_ctrl_c()
        async with run_roles(app, ("memory", "tools"), settings) as running:
            yield running.client.tools
    else:
        async with invocation.client() as client:
            yield client.tools


async def _is_served(invocation: Invocation) -> bool:
    from jitney_core.store import open_store
    from jitney_tools.registry import registrations

    store = await open_store(invocation.settings)
    try:
        return bool(await registrations.running(store))
    finally:
        await store.close()

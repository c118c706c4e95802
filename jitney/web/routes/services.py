"""Tools and memory. The services keep tenants apart themselves, given who is calling."""

import uuid
from typing import Any

from jitney.client.http.bodies import Call
from jitney.web.routing import Routes
from jitney.web.visit import Visit
from jitney_core.services import memory, tools
from jitney_core.services.operations import Caller, Operation
from jitney_core.settings.web import Role
from jitney_core.tasks.requests import check_name

routes = Routes()


@routes.add("GET", "/tools", "view", crew_wide=True)
async def list_tools(visit: Visit) -> list[tools.ToolHealth]:
    """Each tool's contract, breaker and latency."""
    return await visit.crew.transport.request(tools.HEALTH, None, _caller(visit, "", ""))


@routes.add("POST", "/tools/call", "operate")
async def call_tool(visit: Visit, body: Call, tenant: str = "", user: str = "") -> tools.ToolReply:
    """Run a tool, with all its checks. A call that needs approval is refused."""
    check_name("tool", body.tool)
    caller = _caller(visit, tenant, user)
    call = tools.ToolCall(caller.call_id, body.tool, body.arguments, request=body.request)
    return await visit.crew.transport.request(tools.CALL, call, caller)


@routes.add("POST", "/tools/switch", "operate", crew_wide=True)
async def switch_tool(visit: Visit, body: tools.Switch, user: str = "") -> None:
    """Send a tool's calls to its `fallback`, turn it `off`, or turn it `on`, which also closes its breaker."""
    await visit.crew.transport.request(tools.SWITCH, body, _caller(visit, "", visit.decider(user)))


def _pass_on(operation: Operation[Any, Any], role: Role, description: str) -> None:
    async def handler(visit: Visit, body: Any, tenant: str = "", user: str = "") -> Any:
        return await visit.crew.transport.request(operation, body, _caller(visit, tenant, user))

    handler.__name__, handler.__doc__ = f"{operation.role}_{operation.name}", description
    handler.__annotations__ |= {"body": operation.request, "return": operation.reply}
    routes.add("POST", f"/{operation.role}/{operation.name}", role)(handler)


def _caller(visit: Visit, tenant: str, user: str) -> Caller:
    check_name("tenant", tenant)
    check_name("user", user)
    return Caller(tenant=visit.tenant(tenant) or "", user=user, call_id=uuid.uuid4().hex)


_pass_on(tools.FIND, "view", "The contracts of the tools that best fit a request.")
_pass_on(memory.RECALL, "view", "Search a tenant's long-term memory.")
_pass_on(memory.READ_CONVERSATION, "submit", "What the ended tasks of a conversation said and were told.")
_pass_on(memory.REMEMBER, "operate", "Store a text, and return its id.")
_pass_on(memory.REINFORCE, "operate", "Raise or lower a memory's confidence, and return it.")
_pass_on(memory.FORGET, "operate", "Erase a memory, a scope or a tenant, and return how many went.")

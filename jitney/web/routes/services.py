"""Tools and memory. The services keep tenants apart themselves, given who is calling."""

import uuid
from typing import Any

from jitney.client.http.bodies import Call
from jitney.web.endpoints import Endpoints
from jitney.web.scope import RequestScope
from jitney_core.services import citations, memory, tools
from jitney_core.services.operations import Caller, Operation
from jitney_core.settings.operations import Role
from jitney_core.tasks.requests import check_name

routes = Endpoints()


@routes.add("GET", "/tools", "view", crew_wide=True)
async def list_tools(scope: RequestScope) -> list[tools.ToolHealth]:
    """Each tool's contract, breaker and latency."""
    return await scope.transport.request(tools.HEALTH, None, _caller(scope, "", ""))


@routes.add("POST", "/tools/call", "operate")
async def call_tool(scope: RequestScope, body: Call, tenant: str = "", user: str = "") -> tools.ToolReply:
    """Run a tool, with all its checks. A call that needs approval is refused."""
    check_name("tool", body.tool)
    caller = _caller(scope, tenant, user)
    call = tools.ToolCall(caller.call_id, body.tool, body.arguments, request=body.request)
    return await scope.transport.request(tools.CALL, call, caller)


@routes.add("POST", "/tools/switch", "operate", crew_wide=True)
async def switch_tool(scope: RequestScope, body: tools.Switch, user: str = "") -> None:
    """Send a tool's calls to its `fallback`, turn it `off`, or turn it `on`, which also closes its breaker."""
    await scope.transport.request(tools.SWITCH, body, _caller(scope, "", scope.actor(user)))


def _proxy(operation: Operation[Any, Any], role: Role, description: str) -> None:
    async def handler(scope: RequestScope, body: Any, tenant: str = "", user: str = "") -> Any:
        return await scope.transport.request(operation, body, _caller(scope, tenant, user))

    handler.__name__, handler.__doc__ = f"{operation.role}_{operation.name}", description
    handler.__annotations__ |= {"body": operation.request, "return": operation.reply}
    routes.add("POST", f"/{operation.role}/{operation.name}", role)(handler)


def _caller(scope: RequestScope, tenant: str, user: str) -> Caller:
    check_name("tenant", tenant)
    check_name("user", user)
    return Caller(tenant=scope.tenant(tenant) or "", user=user, call_id=uuid.uuid4().hex)


_proxy(tools.FIND, "view", "The contracts of the tools that best fit a request.")
_proxy(memory.RECALL, "view", "Search a tenant's long-term memory.")
_proxy(memory.READ_CONVERSATION, "submit", "What the ended tasks of a conversation said and were told.")
_proxy(memory.REMEMBER, "operate", "Store a text, and return its id.")
_proxy(memory.REINFORCE, "operate", "Raise or lower a memory's confidence, and return it.")
_proxy(memory.FORGET, "operate", "Erase a memory, a scope or a tenant, and return how many went.")
_proxy(citations.LIST_INVENTED, "view", "The cited sources that were not found, and those that are forbidden.")
_proxy(citations.FORBID, "operate", "Have prompts forbid a source, and checks refuse it.")
_proxy(citations.ALLOW, "operate", "Take a source off the list, and return how many entries went.")

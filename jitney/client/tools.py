"""Tools, called from outside any task."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from jitney.client.arguments import converted, login_name, whole_number
from jitney.client.files import fill_files, upload_all
from jitney.client.transport import Transport
from jitney_core.errors import ServiceError, ToolError
from jitney_core.plans.declarations import name_of, signature_of
from jitney_core.plans.manifest import ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.services.tools import (
    CALL,
    FIND,
    HEALTH,
    SWITCH,
    Find,
    InDoubt,
    Position,
    Raised,
    Returned,
    Switch,
    ToolCall,
    ToolHealth,
)
from jitney_core.tasks.requests import check_name
from jitney_core.values.file_type import File, collecting, may_hold_files, with_files


class Tools:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def call(
        self,
        tool: str | Callable[..., Any],
        arguments: Mapping[str, object] | None = None,
        *,
        tenant: str = "",
        user: str = "",
        request: str = "",
    ) -> Any:
        """Run a tool, with all its checks, and return its value as JSON, in which a file is a `File`.

        ToolError means that nothing was done, as when the call needs approval or review. A write raises ServiceError
        with the code `in_doubt` if its outcome is unknown, and `needs_review` if it took effect and its result is
        withheld. If the call succeeds, `find` learns that the tool serves `request`.
        """
        name, caller = name_of("tool", tool), _caller(tenant, user)
        check_name("tool", name)
        sent: dict[str, File] = {}
        with collecting(sent):
            plain = converted("arguments", arguments or {}, dict[str, Any], secrets=[])  # No journal will hold them.
        if arguments and (signature := signature_of(tool)):
            signature.check_arguments(arguments, plain)
        call = ToolCall(caller.call_id, name, plain)
        call.request = converted("request", request, str)
        await upload_all(self._transport, sent.values(), tenant, user)
        reply = await self._transport.request(CALL, call, caller)
        if isinstance(reply, Raised):
            raise ToolError(reply.message, code=reply.code, kind=reply.kind)
        if isinstance(reply, InDoubt):
            raise ServiceError(reply.question.text, code="in_doubt")
        assert isinstance(reply, Returned), "Only a task's calls are asked for a permit."
        if not may_hold_files(reply.value):
            return reply.value
        value = with_files(reply.value)
        await fill_files(self._transport, value, tenant, user)
        return value

    async def find(self, query: str, *, k: int = 5, tenant: str = "", user: str = "") -> list[ToolSpec]:
        """The contracts of the `k` tools that best fit a request, best first."""
        request = Find(converted("query", query, str), whole_number("k", k, least=1))
        return await self._transport.request(FIND, request, _caller(tenant, user))

    async def health(self) -> list[ToolHealth]:
        """Each tool's contract, breaker and latency."""
        return await self._transport.request(HEALTH, None, _caller("", ""))

    async def switch(self, tool: str | Callable[..., Any], position: Position, *, by: str = "") -> None:
        """Send a tool's calls to its `fallback`, turn it `off`, or turn it `on`, which also closes its breaker."""
        await self._transport.request(SWITCH, Switch(name_of("tool", tool), position), _caller("", by or login_name()))


def _caller(tenant: str, user: str) -> Caller:
    check_name("tenant", tenant)
    check_name("user", user)
    return Caller(tenant=tenant, user=user, call_id=uuid.uuid4().hex)

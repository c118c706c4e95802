"""Tools, called from outside any task."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from jitney.client.arguments import converted, name_of
from jitney.client.transport import Transport
from jitney_core.errors import ServiceError, ToolError
from jitney_core.requests import check_name
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, InDoubt, Raised, Returned, ToolCall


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
    ) -> Any:
        """Run a tool, with all its checks, and return its value as JSON.

        ToolError means that nothing was done, as when the call needs approval. A write whose outcome is unknown
        raises ServiceError with the code `in_doubt`.
        """
        name = name_of(tool)
        for what, text in (("tool", name), ("tenant", tenant), ("user", user)):
            check_name(what, text)
        call = ToolCall(uuid.uuid4().hex, name, converted("arguments", arguments or {}, dict[str, Any]))
        reply = await self._transport.request(CALL, call, Caller(tenant=tenant, user=user, call_id=call.id))
        if isinstance(reply, Raised):
            raise ToolError(reply.message, code=reply.code, kind=reply.kind)
        if isinstance(reply, InDoubt):
            raise ServiceError(reply.question.text, code="in_doubt")
        assert isinstance(reply, Returned), "Only a task's calls are asked for a permit."
        return reply.value

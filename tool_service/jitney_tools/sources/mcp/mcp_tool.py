"""A call to an MCP server's tool, and what each way of failing proves.

Neither `isError` nor a JSON-RPC error says that the tool did nothing: server SDKs make them of any exception, and of a
result that does not fit its schema. The only proof is that the request never reached the tool.
"""

from typing import Any

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types

from jitney_core.errors import ErrorKind, ToolError
from jitney_core.plans.manifest import Effect
from jitney_core.values import Json, schemas
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import SchemaTool, ToolContext, Unsure
from jitney_tools.sources.http import NEVER_SENT
from jitney_tools.sources.mcp.connection import McpConnection
from jitney_tools.sources.mcp.transport import http_responses
from jitney_tools.sources.statuses import failure_of

_WOULD_RECUR = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
_CARRY_RPC_ERRORS = (200, 400, 404)
"""The HTTP statuses with which a server may send a JSON-RPC error, which can be the tool's own."""


class McpTool(SchemaTool):
    def __init__(self, connection: McpConnection, tool: types.Tool, prefix: str) -> None:
        self._connection = connection
        self._secrets = connection.transport.secrets
        self._name = tool.name
        self.contract = Contract(
            name=prefix + tool.name,
            description=tool.description or tool.title or "",
            input=tool.input_schema,
            output=tool.output_schema or {},
            effect=_effect(tool.annotations),
        )
        for schema in (self.contract.input, self.contract.output):
            schemas.faults(schema, {})  # Which compiles it.

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        # A write that is sent to a dead server would be left in doubt.
        client = await self._connection.client(checked=self.contract.effect != "read")
        meta: Any = {"traceparent": context.traceparent} if context.traceparent else None
        with self._connection.call_under_way(), http_responses() as responses:
            try:
                result = await client.call_tool(self._name, arguments, meta=meta)
            except MCPError as error:
                raise self._failure(client, error, responses) from None
        if result.is_error:
            raise Unsure(self._quote(_content(result)), code="mcp_error", kind="fatal")
        value = _content(result) if result.structured_content is None else result.structured_content
        return self._secrets.mask_result(value)

    def _failure(self, client: Client, error: MCPError, responses: list[httpx2.Response]) -> ToolError | Unsure:
        connection = self._connection
        # One call can take several requests, as when a broken stream is resumed. A later one's refusal proves nothing.
        was_accepted = any(response.is_success for response in responses)
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            connection.drop(client, error)
            is_unsent = isinstance(error.__cause__, NEVER_SENT)
            if (is_unsent or isinstance(error, SessionNotFoundError)) and not was_accepted:
                return ToolError(connection.fault, code="unreachable", kind="transient")
            return Unsure(f"The connection to {connection.transport.label} closed.", code="connection_lost")
        if responses and responses[-1].status_code not in _CARRY_RPC_ERRORS:
            failure = failure_of(responses[-1], self._quote(error))
            if isinstance(failure, Unsure) or not was_accepted:
                return failure
        kind: ErrorKind = "fatal" if error.code in _WOULD_RECUR else "transient"
        return Unsure(self._quote(error), code="mcp_error", kind=kind)

    def _quote(self, said: object) -> str:
        return f"{self._connection.transport.label} said: {self._secrets.mask_error(str(said))}"


def _effect(hints: types.ToolAnnotations | None) -> Effect:
    if hints and hints.read_only_hint:
        return "read"
    return "idempotent" if hints and hints.idempotent_hint else "write"


def _content(result: types.CallToolResult) -> Json:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]

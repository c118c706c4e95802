"""An HTTP call as a tool."""

import logging
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from jitney_core import limits, values
from jitney_core.errors import InputError, ToolError, shorten
from jitney_core.process import logs
from jitney_core.values import Json
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import SchemaTool, ToolContext, Unsure
from jitney_tools.sources.endpoints import Endpoint
from jitney_tools.sources.statuses import failure_of

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_CONNECT_SECONDS = 5


def new_client(headers: dict[str, str] | None = None) -> httpx2.AsyncClient:
    """It keeps no cookies, which would pass from one tenant's call to another's."""
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs each URL, and one may hold a secret.
    return httpx2.AsyncClient(
        headers=headers,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        # With no ceiling, a slow tool cannot take every connection. Its own `concurrency` can hold it back.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=50, keepalive_expiry=1.5),
    )


class HttpTool(SchemaTool):
    def __init__(self, contract: Contract, endpoint: Endpoint, client: httpx2.AsyncClient) -> None:
        self.contract = contract
        self.endpoint = endpoint
        self._client = client

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Json]:
        self.endpoint.request(arguments)
        return super().interpret(arguments)

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        endpoint = self.endpoint
        method, url, own_headers, content = endpoint.request(arguments)
        headers = _common_headers(context)
        headers.update(own_headers)
        try:
            request = self._client.build_request(method, url, headers=headers, content=content)
        except httpx2.InvalidURL:
            raise ToolError("The arguments make the URL too long, or not valid.", code="invalid_arguments") from None
        try:
            response = await self._client.send(request, stream=True)
            try:
                body = await _read(response)
            finally:
                await response.aclose()
        except NEVER_SENT as error:
            reason = endpoint.secrets.mask_error(f"Tool {self.contract.name!r} could not connect: {error!r}.")
            raise ToolError(reason, code="unreachable", kind="transient") from None
        except httpx2.HTTPError as error:
            reason = endpoint.secrets.mask_error(f"The connection failed: {error!r}.")
            raise Unsure(reason, code="connection_lost") from None
        return endpoint.secrets.mask_result(self.result(response, body))

    def result(self, response: httpx2.Response, content: bytes) -> Json:
        """Raises the error for a response that holds none."""
        text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        if not response.is_success:
            raise failure_of(response, shorten(self.endpoint.secrets.mask_error(text).strip(), 500))
        return _value(response, text)


def _common_headers(context: ToolContext) -> httpx2.Headers:
    headers = httpx2.Headers({"Idempotency-Key": context.id, "Accept": "application/json, */*;q=0.5"})
    if logs.trace_id(context.traceparent) and context.traceparent.isascii() and context.traceparent.isprintable():
        headers["traceparent"] = context.traceparent.strip()
    return headers


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > limits.VALUE_BYTES:
            raise Unsure(f"The response is over {limits.VALUE_BYTES >> 20} MiB, the limit.", code="too_large")
    return bytes(body)


def _value(response: httpx2.Response, text: str) -> Json:
    if "json" in response.headers.get("content-type", "json").lower():
        with suppress(InputError):
            return values.decode(text)
    return text or None

"""Reaching a remote agent: its card, its credentials, and what each way of failing proves."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx2
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.utils import errors
from a2a.utils.constants import TransportProtocol

from jitney_core import limits
from jitney_core.errors import DefinitionError, ToolError, shorten, without_password
from jitney_tools.contracts.tool import Unsure
from jitney_tools.sources.endpoints import expand_headers
from jitney_tools.sources.http import new_client
from jitney_tools.sources.secrets import Secrets
from jitney_tools.sources.statuses import failure_of

REFUSED = "remote_refused"
UNFIT = "remote_invalid_input"
LOST = "remote_lost"
UNREACHABLE = "remote_unreachable"

_PATIENCE_SECONDS = 10.0
_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
_REFUSALS = (
    errors.ExtensionSupportRequiredError,
    errors.InvalidRequestError,
    errors.JSONParseError,
    errors.MethodNotFoundError,
    errors.UnsupportedOperationError,
    errors.VersionNotSupportedError,
)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class Connection(NamedTuple):
    client: Client
    streams: bool


class Endpoint:
    def __init__(self, name: str, url: str, headers: Mapping[str, str]) -> None:
        """`${NAME}` in the URL and the headers is read at each use, so only the processes that call need it."""
        self.label = f"Remote agent {name!r}"
        if not isinstance(headers, Mapping) or not all(isinstance(it, str) for it in (url, *headers.values())):
            raise DefinitionError(f"{self.label}: give `url` as text, and `headers` as a map of names to text.")
        if "${" not in url:
            self._parse(url)
        self._url = url
        self._headers = dict(headers)
        self.secrets = Secrets()
        for header, value in headers.items():
            self.secrets.note_header(header, value)

    @asynccontextmanager
    async def connect(self, *, streaming: bool = True, read_seconds: float | None = None) -> AsyncIterator[Connection]:
        """A failure in the block becomes `ToolError` if it proves that the agent did nothing, and else `Unsure`."""
        try:
            url = self._parse(self.secrets.expand(self._url, "url"))
            headers = expand_headers(self._headers, self.secrets)
        except DefinitionError as error:
            raise ToolError(self.secrets.mask_error(str(error)), code="invalid_definition") from None
        async with new_client(headers) as http:
            http.timeout = httpx2.Timeout(_PATIENCE_SECONDS, read=read_seconds)
            http.headers["accept-encoding"] = "identity"  # So that what is counted is what is kept in memory.
            http.event_hooks["response"].append(_limit_size)
            connection = await self._open(http, url, streaming)
            try:
                yield connection
            except errors.A2AError as error:
                raise self._failure(error) from None

    async def _open(self, http: httpx2.AsyncClient, url: httpx2.URL, streaming: bool) -> Connection:
        try:
            card = await A2ACardResolver(http, str(url)).get_agent_card(http_kwargs={"timeout": _PATIENCE_SECONDS})
            for interface in card.supported_interfaces:
                # The card gives only the path. Otherwise it could send the credentials and the task to any host.
                if interface.protocol_binding in _BINDINGS:
                    interface.url = str(url.copy_with(raw_path=httpx2.URL(interface.url).raw_path))
            config = ClientConfig(streaming=streaming, httpx_client=http, supported_protocol_bindings=_BINDINGS)
            return Connection(ClientFactory(config).create(card), card.capabilities.streaming)
        except (errors.A2AError, Unsure) as error:
            failure = error if isinstance(error, Unsure) else self._failure(error)
            raise ToolError(str(failure), code=failure.code, kind=failure.kind) from None  # Nothing has been sent.
        except (ValueError, httpx2.InvalidURL) as error:
            raise ToolError(self._say(f"has no card for JSON-RPC or HTTP+JSON: {error}"), code=REFUSED) from None

    def _failure(self, error: errors.A2AError) -> ToolError | Unsure:
        if isinstance(error, errors.TaskNotFoundError):
            return ToolError(self._say(f"no longer has the task. {error}"), code=LOST)
        if isinstance(error, errors.InvalidParamsError | errors.ContentTypeNotSupportedError):
            return ToolError(self._say(f"cannot use this: {error}"), code=UNFIT)
        if isinstance(error, _REFUSALS):
            return ToolError(self._say(f"refused: {error}"), code=REFUSED)
        if isinstance(error.__cause__, httpx2.HTTPStatusError):
            return failure_of(error.__cause__.response, self._say("did not take the request."))
        if isinstance(error.__cause__, _NEVER_SENT):
            return ToolError(self._say(f"cannot be reached. {error}"), code=UNREACHABLE, kind="transient")
        return Unsure(self._say(f"gave no usable answer. {error}"), code=UNREACHABLE)

    def _say(self, what: str) -> str:
        return shorten(self.secrets.mask_error(f"{self.label} {what}"))

    def _parse(self, url: str) -> httpx2.URL:
        try:
            parsed = httpx2.URL(url)
        except httpx2.InvalidURL:
            parsed = httpx2.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
            raise DefinitionError(
                f"{self.label}: url is {shorten(without_password(url).partition('?')[0], 200)!r}. Give an http or "
                "https address with no query or password. Credentials go in `headers`."
            )
        return parsed


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.PARCEL_BYTES:
                reason = f"The remote agent's reply is over {limits.PARCEL_BYTES >> 20} MiB, which is the limit."
                raise Unsure(reason, code="too_large", kind="fatal")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_size(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _LimitedStream(response.stream)

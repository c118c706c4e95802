"""Declares routes. None can be declared without the role that it needs.

A handler takes a `RequestScope`, perhaps a `body`, and FastAPI's usual parameters. Bodies and replies are the msgspec
types that the rest of Jitney uses, so this module decodes them, encodes them and describes them to OpenAPI.
"""

import inspect
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from jitney.client.http.bodies import PREFIX, Problem
from jitney.web.access import Authenticator, HttpError, Identity
from jitney.web.scope import RequestScope
from jitney_core import limits, values
from jitney_core.errors import InputError
from jitney_core.settings.operations import Role, WebSettings
from jitney_core.values.file_names import UNKNOWN_TYPE

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_JSON = "application/json"


@dataclass(frozen=True)
class Upload:
    """A body that is a file's bytes, and not JSON."""

    data: bytes
    media_type: str


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    role: Role
    crew_wide: bool
    """It cannot be narrowed to one tenant, so a bound token is refused."""
    status: int
    handler: Callable[..., Awaitable[Any]]

    @property
    def body(self) -> Any:
        return self.handler.__annotations__.get("body")

    @property
    def reply(self) -> Any:
        return self.handler.__annotations__["return"]


class Endpoints(list[Endpoint]):
    def add(
        self, method: str, path: str, role: Role, *, crew_wide: bool = False, status: int = 200
    ) -> Callable[[Handler], Handler]:
        def declare(handler: Handler) -> Handler:
            self.append(Endpoint(method, PREFIX + path, role, crew_wide, status, handler))
            return handler

        return declare


def mount(
    app: FastAPI,
    routes: list[Endpoint],
    web: WebSettings,
    authenticator: Authenticator,
    scope_of: Callable[[Identity], RequestScope],
) -> None:
    for route in routes:
        app.add_api_route(
            route.path,
            _endpoint(route, web, scope_of, authenticator),
            methods=[route.method],
            status_code=route.status,
            name=route.handler.__name__,
            operation_id=route.handler.__name__,
            description=inspect.getdoc(route.handler),
            openapi_extra={"x-role": route.role, "x-crew-wide": route.crew_wide},
        )
    _describe(app.openapi(), routes)


def _endpoint(
    route: Endpoint, web: WebSettings, scope_of: Callable[[Identity], RequestScope], authenticator: Authenticator
) -> Callable[..., Awaitable[Response]]:
    async def admit(bearer: _Bearer) -> AsyncIterator[RequestScope]:
        with authenticator.admitted(bearer.credentials if bearer else None) as identity:
            identity.require(route.role, crew_wide=route.crew_wide)
            yield scope_of(identity)

    async def endpoint(request: Request, **given: Any) -> Response:
        given |= {name: unquote(value) for name, value in request.path_params.items()}
        if route.body is Upload:
            data = await read_up_to(request, limits.FILE_BYTES, "the limit for a file")
            given["body"] = Upload(data, _media_type(request))
        elif route.body:
            given["body"] = await _read_body(request, route.body, web.max_body_bytes)
        reply = await route.handler(**given)
        return reply if isinstance(reply, Response) else Response(msgspec.json.encode(reply), route.status, None, _JSON)

    declared = inspect.signature(route.handler).parameters
    parameters = [
        inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Request),
        declared["scope"].replace(annotation=Annotated[RequestScope, Depends(admit)]),
        *(parameter for name, parameter in declared.items() if name not in ("scope", "body")),
    ]
    vars(endpoint)["__signature__"] = inspect.Signature(parameters)
    return endpoint


async def read_up_to(request: Request, limit: int, limit_name: str) -> bytes:
    too_large = HttpError(413, "too_large", f"The body is over {limit:,} bytes, which is {limit_name}.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limit:
            raise too_large
    return bytes(data)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _read_body(request: Request, kind: Any, limit: int) -> Any:
    data = await read_up_to(request, limit, "web.max_body_bytes")
    # A form on another site can send anything but JSON.
    if data and _media_type(request) != _JSON:
        raise HttpError(415, "bad_input", f"Send the body as JSON, with Content-Type: {_JSON}.")
    try:
        return msgspec.convert(values.decode(data.removeprefix(BOM_UTF8) or b"{}"), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"The body cannot be used. {str(error).rstrip('.')}.") from None


def _describe(document: dict[str, Any], routes: list[Endpoint]) -> None:
    streams = {route.reply for route in routes if inspect.isclass(route.reply) and issubclass(route.reply, Response)}
    kinds = list(dict.fromkeys([Problem, *(kind for route in routes for kind in (route.body, route.reply))]))
    kinds = [kind for kind in kinds if kind not in streams and kind is not Upload]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {kind: {_JSON: {"schema": schema}} for kind, schema in zip(kinds, schemas, strict=True)}
    content |= {kind: {str(kind.media_type): {"schema": {"type": "object"}}} for kind in streams}
    content[Upload] = {"*/*": {"schema": {"type": "string", "format": "binary"}}}
    content |= {kind: {UNKNOWN_TYPE: content[Upload]["*/*"]} for kind in streams if kind.media_type == UNKNOWN_TYPE}
    for unused in ("HTTPValidationError", "ValidationError"):
        document["components"]["schemas"].pop(unused, None)
    document["components"]["schemas"] |= components
    for route in routes:
        operation = document["paths"][route.path][route.method.lower()]
        operation["responses"] = {
            str(route.status): {"description": "Done.", "content": content[route.reply]},
            "default": {"description": "Refused.", "content": content[Problem]},
        }
        if route.body:
            operation["requestBody"] = {"content": content[route.body]}

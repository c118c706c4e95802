"""Every refusal has one shape: a `code` for programs, and a `message` for people."""

import msgspec
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from jitney.client.http.bodies import Problem
from jitney.web.access import HttpError
from jitney_core.errors import InputError, JitneyError, ServiceError, TaskNotFound, shorten
from jitney_core.services.operations import UNAVAILABLE

EXPECTED = (HttpError, JitneyError, RequestValidationError, HTTPException, ClientDisconnect)

_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}
_SERVICE_STATUS = {UNAVAILABLE: 503, "wrong_tenant": 403, "unknown_file": 404}


def problem(status: int, code: str, message: str) -> Response:
    body = msgspec.json.encode(Problem(code, shorten(message)))
    return Response(body, status, _HEADERS.get(status), "application/json")


async def explain(request: Request, error: Exception) -> Response:
    match error:
        case HttpError():
            return problem(error.status, error.code, str(error))
        case InputError():
            return problem(400, "bad_input", str(error))
        case RequestValidationError():
            faults = (f"`{fault['loc'][1]}`: {fault['msg']}." for fault in error.errors())
            return problem(400, "bad_input", " ".join(faults))
        case ClientDisconnect():
            return problem(400, "bad_input", "The body was cut short.")
        case TaskNotFound():
            return problem(404, "unknown_task", str(error))
        case ServiceError():
            return problem(_SERVICE_STATUS.get(error.code, 409), error.code, str(error))
        case HTTPException():
            response = problem(error.status_code, "no_route", f"There is no {request.method} {request.scope['path']}.")
            response.headers.update(error.headers or {})
            return response
    return problem(503, "unreachable", str(error))  # The bus or the store is down, or this server is stopping.

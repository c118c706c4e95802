"""What an HTTP status proves about the request that it answers, whether that went to an endpoint or an MCP server.

Only a status that is listed here proves that nothing was done. Among those that are not: a form's server redirects
after it has acted, 409 and 423 can mean that an earlier try is still under way, and a proxy answers 5xx when it loses
a request halfway. Retry-After changes nothing in that: Varnish adds it to the 503 for a request that timed out. The
method is no evidence either, since a GET can send a message.
"""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

from jitney_core.errors import ToolError
from jitney_tools.contracts.tool import RetryLater, Unsure

_REFUSED = {*range(400, 408), *range(410, 418), 421, 422, 426, 428, 431, 451}
_REFUSED_FOR_NOW = {408, 425, 429}
_UNDER_WAY = {202, 409, 423}


def failure_of(response: httpx2.Response, text: str = "") -> ToolError | Unsure:
    """The error for a response that holds no result. `text` is what to quote of its body."""
    status = response.status_code
    message = f"The server answered {status} {httpx2.codes.get_reason_phrase(status)}. {text}".strip()
    code = f"http_{status}"
    wait_seconds = _retry_after(response)
    if status in _REFUSED_FOR_NOW:
        return RetryLater(message, code=code, seconds=wait_seconds or 0)
    if status in _REFUSED:
        return ToolError(message, code=code)
    may_pass = status >= 500 or status in _UNDER_WAY
    return Unsure(message, code=code, kind="transient" if may_pass else "fatal", seconds=wait_seconds or 0)


def asks_to_wait(response: httpx2.Response) -> bool:
    """The server says to come back later. That does not prove that it did nothing."""
    status = response.status_code
    return status in _REFUSED_FOR_NOW or (status == 503 and _retry_after(response) is not None)


def _retry_after(response: httpx2.Response) -> float | None:
    text = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(text).timestamp() - time.time(), 0)
    return None

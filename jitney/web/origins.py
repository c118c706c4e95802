"""Refuses requests from other sites' pages, and sets the headers that confine the console to its own files."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitney.client.http.bodies import PREFIX
from jitney.web.problems import problem
from jitney_core.errors import shorten

_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class OriginGuard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], protocol_paths: Collection[str]) -> None:
        self._app = app
        self._protocol_paths = protocol_paths
        self._hosts = {_name_in(host) for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for_api = scope["path"].startswith(PREFIX) or scope["path"] in self._protocol_paths

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-store" if for_api else "no-cache"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        if for_api:
            # A task's id may hold a slash, so paths are matched as they were sent, and decoded afterwards.
            scope["path"] = scope["raw_path"].decode("latin-1")
        fault = self._fault(Headers(scope=scope), for_api)
        await (problem(403, "foreign_site", fault) if fault else self._app)(scope, receive, send_guarded)

    def _fault(self, headers: Headers, for_api: bool) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # DNS rebinding: the owner of any name can point it at this server, and their page then has the same origin.
        if not ((name := _name_in(host)) == "localhost" or name in self._hosts or _is_address(name)):
            return f"This server does not answer to {shorten(host, 100)!r}. If the name is yours, add it to web.hosts."
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return f"A page from {shorten(origin, 100)!r} may not use this server. A proxy must pass Host on unchanged."
        if for_api and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return "A page from another site may not use this server."
        return None


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

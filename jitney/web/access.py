"""Who is asking, what they may do, and how often."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import get_args

from jitney_core.settings.operations import Role, WebSettings

_RANKS = get_args(Role)
_BURST_SECONDS = 5
_OPEN_REQUESTS = 1_000


class HttpError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


@dataclass(frozen=True)
class Identity:
    name: str
    role: Role
    tenant: str | None

    def require(self, role: Role, *, crew_wide: bool) -> None:
        if _RANKS.index(self.role) < _RANKS.index(role):
            raise HttpError(
                403, "forbidden", f"This needs the role {role!r}, and token {self.name!r} has {self.role!r}."
            )
        if crew_wide and self.tenant is not None:
            raise HttpError(403, "forbidden", f"This concerns every tenant, and token {self.name!r} is tied to one.")


class _RequestLimit:
    """A token bucket, and a cap on the waits and streams that are open at once."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._left = self._most = max(1.0, per_second * _BURST_SECONDS)
        self._filled_at = time.monotonic()
        self._open = 0

    @contextmanager
    def spent(self) -> Iterator[None]:
        now = time.monotonic()
        self._left, self._filled_at = min(self._most, self._left + (now - self._filled_at) * self._per_second), now
        if self._left < 1:
            raise HttpError(429, "too_many_requests", f"The limit is {self._per_second:g} requests a second.")
        if self._open >= _OPEN_REQUESTS:
            raise HttpError(429, "too_many_requests", f"The limit is {_OPEN_REQUESTS:,} requests at once.")
        self._left -= 1
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1


class Authenticator:
    def __init__(self, settings: WebSettings) -> None:
        # By digest, so that the time a look-up takes says nothing about a secret.
        self._known = {
            _digest(token.secret.get_secret_value()): Identity(name, token.role, token.tenant)
            for name, token in settings.tokens.items()
        }
        self._limits = {name: _RequestLimit(settings.requests_per_second) for name in ("", *settings.tokens)}

    @contextmanager
    def admitted(self, secret: str | None) -> Iterator[Identity]:
        """Requests without a known token share one limit, so they cannot use up the limit of a real token."""
        identity = self._known.get(_digest(secret or "")) if self._known else Identity("", "operate", None)
        with self._limits[identity.name if identity else ""].spent():
            if identity is None:
                fault = "The token is not known here." if secret else "Send a token: Authorization: Bearer SECRET."
                raise HttpError(401, "unauthorized", fault)
            yield identity


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()

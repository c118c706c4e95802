"""The token for OAUTHBEARER: from a file that something else renews, or by OAuth's client credentials grant."""

import asyncio
import re
import time
from urllib.parse import quote_plus

from jitney_core.bus.kafka.setbacks import Denied, Setback
from jitney_core.errors import InputError
from jitney_core.settings.operations import KafkaSettings
from jitney_core.values.files import read_text

_BEARER_TOKEN = re.compile(r"[!-~]+")
_UNSTATED_LIFETIME_SECONDS = 60
_USED_SHARE = 0.8
"""Of a token's lifetime. The rest is for clocks that differ, and for the time that connecting takes."""
_REFUSALS = (400, 401, 403)


class Tokens:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._token = ""
        self._renew_at = float("-inf")
        self._turn = asyncio.Lock()

    async def current(self) -> str:
        if path := self._settings.token_file:
            try:
                return _checked(read_text(path).strip(), f"kafka.token_file {path}")
            except InputError as error:
                raise Denied(str(error).rstrip(".")) from None
        async with self._turn:
            if time.monotonic() >= self._renew_at:
                await self._renew()
            return self._token

    def forget(self) -> None:
        self._renew_at = float("-inf")

    async def _renew(self) -> None:
        import httpx2

        settings, asked_at = self._settings, time.monotonic()
        assert settings.token_url and settings.user and settings.password is not None
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        credentials = quote_plus(settings.user), quote_plus(settings.password.get_secret_value())  # RFC 6749, 2.3.1.
        try:
            async with httpx2.AsyncClient() as client:
                response = await client.post(settings.token_url, data=form, auth=credentials)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Setback(f"kafka.token_url gave no answer ({type(error).__name__})") from None
        if (status := response.status_code) != 200:  # The body is never shown: it may quote what was sent.
            raise (Denied if status in _REFUSALS else Setback)(f"kafka.token_url answered with status {status}")
        try:
            grant = response.json()
            self._token = _checked(grant["access_token"], "the answer from kafka.token_url")
            self._renew_at = asked_at + _USED_SHARE * float(grant.get("expires_in") or _UNSTATED_LIFETIME_SECONDS)
        except (ValueError, KeyError, TypeError):
            raise Denied("the answer from kafka.token_url is not JSON with an access_token") from None


def _checked(token: str, origin: str) -> str:
    if not _BEARER_TOKEN.fullmatch(token):
        raise Denied(f"{origin} does not hold a token")
    return token

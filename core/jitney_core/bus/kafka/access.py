"""Connecting to a broker with TLS and SASL. No error from here holds a password or a token."""

import asyncio
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection

from jitney_core.bus.kafka.request_errors import AuthenticationError, RetriableError
from jitney_core.errors import InputError, SettingsError
from jitney_core.settings.operations import KafkaSettings
from jitney_core.values.files import read_text


class Access:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._tokens = OAuthTokens(settings)
        self._tls = _tls_context(settings) if settings.encrypted else None
        self.protocol = ("SASL_" if settings.sasl else "") + ("SSL" if self._tls else "PLAINTEXT")

    async def connect(self, host: str, port: int, client_id: str, timeout_seconds: float) -> Any:
        settings = self._settings
        bearer = _Bearer(await self._tokens.current(), settings.extensions) if settings.sasl == "oauthbearer" else None
        connection = AIOKafkaConnection(
            host,
            port,
            client_id=client_id,
            request_timeout_ms=timeout_seconds * 1000,
            security_protocol=self.protocol,
            ssl_context=self._tls,
            sasl_mechanism=settings.sasl and settings.sasl.upper(),
            sasl_plain_username=settings.user,
            sasl_plain_password=settings.password and settings.password.get_secret_value(),
            sasl_oauth_token_provider=bearer,
        )
        connection.authenticator_oauth = lambda: bearer
        try:
            await connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise AuthenticationError(f"its certificate is not trusted ({error.verify_message.rstrip('.')})") from None
        except errors.UnsupportedSaslMechanismError:
            raise AuthenticationError(f"it does not offer the mechanism {settings.sasl}") from None
        except errors.IllegalSaslStateError:
            raise AuthenticationError("this port does not use SASL") from None
        except errors.SaslAuthenticationFailed:
            self._tokens.forget()
            refused = "the token" if bearer else f"user {settings.user!r} with this password"
            raise AuthenticationError(f"it does not accept {refused}") from None
        except ValueError:  # How aiokafka says that the broker's half of SCRAM is wrong.
            raise AuthenticationError("it could not prove that it knows the password") from None
        return connection


class _Bearer(AbstractTokenProvider):  # type: ignore[misc]
    """The OAUTHBEARER exchange (RFC 7628). aiokafka's own takes a broker's refusal of a token for its consent."""

    def __init__(self, token: str, extensions: Mapping[str, str] | None) -> None:
        self._token = token
        self._pairs = {"auth": f"Bearer {token}", **(extensions or {})}

    async def token(self) -> str:
        return self._token

    async def step(self, answer: bytes | None) -> tuple[bytes, bool] | None:
        if answer is None:
            pairs = "".join(f"{name}={value}\x01" for name, value in self._pairs.items())
            return f"n,,\x01{pairs}\x01".encode(), True
        if answer:
            raise errors.SaslAuthenticationFailed
        return None


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file and settings.ca_file.expanduser())
    except OSError as error:
        raise _unusable(f"kafka.ca_file {settings.ca_file}", error, "It must hold certificates as PEM.") from None
    if certificate := settings.certificate_file:
        key = settings.key_file or certificate
        # Never None, or OpenSSL would ask at the terminal.
        password = settings.key_password.get_secret_value() if settings.key_password else ""
        try:
            context.load_cert_chain(certificate.expanduser(), key.expanduser(), password)
        except OSError as error:
            advice = "They must be a pair, as PEM. An encrypted key needs key_password."
            raise _unusable(f"kafka.certificate_file {certificate} with the key in {key}", error, advice) from None
    return context


def _unusable(what: str, error: OSError, advice: str) -> SettingsError:
    reason = advice if isinstance(error, ssl.SSLError) else f"{error.strerror}."
    return SettingsError(f"The setting {what} cannot be used. {reason}")


_BEARER_TOKEN = re.compile(r"[!-~]+")
_UNSTATED_LIFETIME_SECONDS = 60
_USED_SHARE = 0.8
"""Of a token's lifetime. The rest is for clocks that differ, and for the time that connecting takes."""
_REFUSALS = (400, 401, 403)


class OAuthTokens:
    """The token for OAUTHBEARER: from a file that something else renews, or by OAuth's client credentials grant."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._token = ""
        self._renew_at = float("-inf")
        self._lock = asyncio.Lock()

    async def current(self) -> str:
        if path := self._settings.token_file:
            try:
                return _checked(read_text(path).strip(), f"kafka.token_file {path}")
            except InputError as error:
                raise AuthenticationError(str(error).rstrip(".")) from None
        async with self._lock:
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
            raise RetriableError(f"kafka.token_url gave no answer ({type(error).__name__})") from None
        if (status := response.status_code) != 200:  # The body is never shown: it may quote what was sent.
            raise (AuthenticationError if status in _REFUSALS else RetriableError)(
                f"kafka.token_url answered with status {status}"
            )
        try:
            grant = response.json()
            self._token = _checked(grant["access_token"], "the answer from kafka.token_url")
            self._renew_at = asked_at + _USED_SHARE * float(grant.get("expires_in") or _UNSTATED_LIFETIME_SECONDS)
        except (ValueError, KeyError, TypeError):
            raise AuthenticationError("the answer from kafka.token_url is not JSON with an access_token") from None


def _checked(token: str, origin: str) -> str:
    if not _BEARER_TOKEN.fullmatch(token):
        raise AuthenticationError(f"{origin} does not hold a token")
    return token

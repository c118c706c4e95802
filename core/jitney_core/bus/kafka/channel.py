"""A connection to one broker, made when it is needed and closed after any failure."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from aiokafka.errors import KafkaConnectionError, KafkaError

from jitney_core.bus.kafka.access import Access
from jitney_core.bus.kafka.request_errors import RetriableError
from jitney_core.errors import SettingsError

REQUEST_SECONDS = 20.0

Versions = Mapping[int, tuple[int, int]]
"""By a request's number, the oldest and newest versions of it that a broker takes."""

_CONNECT_SECONDS = 4
_CLIENT_THROTTLES_FROM = {0: 6, 1: 8, 2: 3, 3: 6, 11: 3, 14: 2, 23: 2}
"""By a request's number, the version from which the client must wait out a throttle itself (KIP-219)."""
_ADDRESS = re.compile(
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<name>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(?P<port>[0-9]{1,5}))?", re.ASCII
)

# Every failure comes back as an exception, and is reported once. At the debug level it would log users' records.
logging.getLogger("aiokafka.conn").setLevel(logging.CRITICAL)


class BrokerAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def addresses_in(url: str) -> list[BrokerAddress]:
    if "@" in url:
        raise SettingsError("The bus URL holds a user or a password. Write kafka://host:9092, and use [kafka].")
    addresses = []
    for part in url.rstrip("/").split(","):
        match = _ADDRESS.fullmatch(part.strip().removeprefix("kafka://"))
        if not match or not 0 < (port := int(match["port"] or 9092)) < 65_536:
            raise SettingsError(f"{url!r} is not a list of brokers. Write kafka://host:9092 or kafka://a:9092,b:9092.")
        addresses.append(BrokerAddress(match["ipv6"] or match["name"], port))
    return addresses


def supports(versions: Versions, request: Any) -> bool:
    oldest, newest = versions.get(request.API_KEY, (0, -1))
    return bool(oldest <= request.API_VERSION <= newest)


class Channel:
    """A broker answers one request of a connection at a time, so whatever may wait long has a channel of its own."""

    def __init__(self, address: BrokerAddress, access: Access, client_id: str, timeout_seconds: float) -> None:
        self.address = address
        self.waiting_since: float | None = None
        self._connect = partial(access.connect, *address, client_id, timeout_seconds)
        self._protocol = access.protocol
        self._connection: Any = None
        self._lock = asyncio.Lock()
        self._throttled_until = 0.0

    async def ask(self, request: Any) -> Any:
        async with self._lock:
            # The broker reads nothing from a throttled connection, so a request sent now could time out and repeat.
            if (throttled_seconds := self._throttled_until - time.monotonic()) > 0:
                await asyncio.sleep(throttled_seconds)
            self.waiting_since = time.monotonic()
            try:
                if not (self._connection and self._connection.connected()):
                    self.close()
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        self._connection = await self._connect()
                response = await self._connection.send(request)
                self._throttled_until = time.monotonic() + _throttle_seconds(response)
                return response
            except (OSError, KafkaError) as error:
                self.close()
                raise RetriableError(_describe(error, self._protocol)) from error
            except asyncio.CancelledError:
                self.close()  # Or the next request would queue behind this one.
                raise
            finally:
                self.waiting_since = None

    def close(self) -> None:
        """Fail the request that is waiting, if any. The next one connects again."""
        if self._connection:
            self._connection.close()
            self._connection = None


def _throttle_seconds(response: Any) -> float:
    first_version = _CLIENT_THROTTLES_FROM.get(response.API_KEY)
    return 0 if first_version is None or first_version > response.API_VERSION else response.throttle_time_ms / 1000


def _describe(error: Exception, protocol: str) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, KafkaConnectionError | ConnectionResetError | ssl.SSLError):
        # A broker that wants another protocol, or a certificate, just hangs up.
        return f"it closed a {protocol} connection"
    return str(getattr(error, "strerror", None) or error)

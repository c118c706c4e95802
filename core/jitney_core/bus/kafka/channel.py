"""A connection to one broker, made when it is needed and dropped at the first doubt."""

import asyncio
import logging
import re
import time
from typing import Any, NamedTuple

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError, for_code

from jitney_core.errors import SettingsError

REQUEST_SECONDS = 20.0

_CONNECT_SECONDS = 4
_ADDRESS = re.compile(
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<name>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(?P<port>[0-9]{1,5}))?", re.ASCII
)

# Every failure comes back as an exception, and is reported once. At the debug level it would log users' records.
logging.getLogger("aiokafka.conn").setLevel(logging.CRITICAL)


class Setback(Exception):
    """A request failed, and may work if it is made again, perhaps to another broker."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def addresses_in(url: str) -> list[Address]:
    if "@" in url:
        raise SettingsError("The bus URL holds a user or a password, which is not supported. Write kafka://host:9092.")
    addresses = []
    for part in url.rstrip("/").split(","):
        match = _ADDRESS.fullmatch(part.strip().removeprefix("kafka://"))
        if not match or not 0 < (port := int(match["port"] or 9092)) < 65_536:
            raise SettingsError(f"{url!r} is not a list of brokers. Write kafka://host:9092 or kafka://a:9092,b:9092.")
        addresses.append(Address(match["ipv6"] or match["name"], port))
    return addresses


def check(error_code: int) -> None:
    if error_code:
        raise Setback(name_of(error_code))


def name_of(error_code: int) -> str:
    error = for_code(error_code)
    return str(error.message) if error.errno == error_code else f"error {error_code}"


class Channel:
    """A broker answers one request of a connection at a time, so whatever may wait long has a channel of its own."""

    def __init__(self, address: Address, client_id: str = "jitney", timeout_seconds: float = REQUEST_SECONDS) -> None:
        self.address = address
        self.waiting_since: float | None = None
        self._options = {"client_id": client_id, "request_timeout_ms": timeout_seconds * 1000}
        self._connection: Any = None
        self._turn = asyncio.Lock()

    async def ask(self, request: Any) -> Any:
        async with self._turn:
            self.waiting_since = time.monotonic()
            try:
                if not (self._connection and self._connection.connected()):
                    self.close()
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        self._connection = await create_conn(*self.address, **self._options)
                return await self._connection.send(request)
            except (OSError, KafkaError) as error:
                self.close()
                raise Setback(_describe(error)) from error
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


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(getattr(error, "strerror", None) or error)

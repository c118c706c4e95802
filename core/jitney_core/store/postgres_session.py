"""One connection to the primary of a PostgreSQL cluster, made when it is needed and dropped at the first doubt."""

import asyncio
from typing import Any
from urllib.parse import parse_qs, urlsplit

import asyncpg

from jitney_core.errors import SettingsError, Unreachable, shorten, without_password

_CONNECT_SECONDS = 3
"""For each host, so that one which does not answer leaves time for the next."""
_ANSWER_SECONDS = 7
_FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_REFUSALS = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.ClientConfigurationError,
)


class Session:
    """It runs one statement at a time, and each is a transaction of its own that leaves nothing behind in the session.

    So a pooler may give every statement to another server connection, and a frozen client holds no lock.
    """

    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        parts = urlsplit(url)
        credentials, at, hosts = parts.netloc.rpartition("@")
        self._urls = [url.replace(parts.netloc, f"{credentials}{at}{host}", 1) for host in hosts.split(",")]
        self._connection: Any = None

    async def fetch(self, statement: str, *arguments: object, extra_seconds: float = 0) -> list[Any]:
        try:
            if self._connection is None or self._connection.is_closed():
                self._connection = await self._connect()
            answer = asyncio.create_task(self._connection.fetch(statement, *arguments))
            # A statement that is late is not cancelled. PostgreSQL would answer the cancel by ending its wait for the
            # standby, and so show others a commit that a failover can still lose.
            await asyncio.wait([answer], timeout=_ANSWER_SECONDS + extra_seconds)
            if not answer.done():
                self.close()
                await asyncio.gather(answer, return_exceptions=True)
                raise TimeoutError
            return list(answer.result())
        except _FAULTS as error:
            self.close()  # The server may have been demoted, and the next connection looks for the primary again.
            reason = shorten(str(error).rstrip("."), 300) or "it did not answer in time"
            if isinstance(error, _REFUSALS):
                raise SettingsError(f"The store at {self.name} cannot be used: {reason}.") from None
            raise Unreachable(f"The store at {self.name} is not available: {reason}. Check the server.") from error

    def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

    async def _connect(self) -> Any:
        """Try each host once, beginning with the one that last worked."""
        for _ in self._urls[1:]:
            try:
                return await _connect_to(self._urls[0])
            except _FAULTS:
                self._urls.append(self._urls.pop(0))
        return await _connect_to(self._urls[0])


async def _connect_to(url: str) -> Any:
    try:
        connection = await asyncpg.connect(
            url, timeout=_CONNECT_SECONDS, statement_cache_size=0, target_session_attrs="read-write"
        )
    except asyncpg.UndefinedObjectError as error:  # asyncpg takes an option that it lacks for a setting of the server.
        raise asyncpg.ClientConfigurationError(f"{error}. Take it out of the URL") from None
    except FileNotFoundError:
        if not parse_qs(urlsplit(url).query).keys() & {"sslrootcert", "sslcert", "sslkey", "sslcrl"}:
            raise  # The socket of a server that is down.
        raise asyncpg.ClientConfigurationError("a certificate or key that the URL names does not exist") from None
    except ValueError as error:
        if isinstance(error, _FAULTS):  # Such as a certificate that cannot be verified.
            raise
        raise asyncpg.ClientConfigurationError("write postgresql://user:password@host:5432/database") from None
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await _learn_array_types(connection)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _learn_array_types(connection: Any) -> None:
    """asyncpg looks a type up at its first use, between two statements that switch JIT off and on for the session.

    Only a transaction keeps those on one of a pooler's connections. Otherwise the look-up may be compiled, which takes
    seconds, and JIT may be left off for the pooler's other clients.
    """
    await connection.execute("BEGIN")
    await connection.fetch("SELECT $1::bytea[], $2::bigint[]", [], [])
    await connection.execute("ROLLBACK")

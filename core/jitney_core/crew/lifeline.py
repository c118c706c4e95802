"""Proof that a process has died, which comes sooner than the end of its lease.

The process holds a TCP port open. The operating system keeps its connections up however slow or frozen it is, and
closes them when it dies. It sends a token and reads nothing, so the port gives no way in.
"""

import asyncio
import ipaddress
import resource
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import cast

import structlog

from jitney_core.settings import Settings
from jitney_core.wire import Lifeline

_log = structlog.get_logger()

_CONNECT_SECONDS = 1.5
"""Long enough for one lost packet to be sent again."""
_RETRY_SECONDS = 60.0


def most_connections() -> int:
    """The rest of a process's files are for its work."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limit // 4 if limit > 0 else 10_000


@asynccontextmanager
async def offered(settings: Settings) -> AsyncIterator[Lifeline | None]:
    """Without one, as where no port may be opened, a death is still found by the lease."""
    machine, token = socket.gethostname(), uuid.uuid4().hex
    held: set[asyncio.BaseTransport] = set()

    class Holder(asyncio.Protocol):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self._transport = transport
            if len(held) >= most_connections():
                transport.close()
            else:
                held.add(transport)
                cast(asyncio.Transport, transport).write(token.encode())

        def data_received(self, data: bytes) -> None:
            self._transport.close()

        def connection_lost(self, error: Exception | None) -> None:
            held.discard(self._transport)

    server = None
    if settings.lifeline != "off":
        try:
            host = machine if settings.lifeline == "network" else "127.0.0.1"
            server = await asyncio.get_running_loop().create_server(Holder, host, 0)
        except OSError as error:
            _log.warning("no lifeline, so this process's death would take a lease to be noticed", reason=str(error))
    if server is None:
        yield None
        return
    try:
        host, port, *_ = server.sockets[0].getsockname()
        yield Lifeline(machine=machine, host=host, port=port, token=token)
    finally:
        server.close()
        for transport in list(held):
            transport.close()


def is_in_reach(lifeline: Lifeline) -> bool:
    """Another machine's loopback address would lead to some stranger on this one."""
    with suppress(ValueError):
        is_local = ipaddress.ip_address(lifeline.host).is_loopback
        return 0 < lifeline.port < 65_536 and (not is_local or lifeline.machine == socket.gethostname())
    return False


async def wait_for_death(lifeline: Lifeline) -> None:
    """Return once the process has answered, has hung up, and is no longer there.

    A proxy may hang up on a live process, so a dropped connection alone proves nothing. Nor does a port that never
    answered, which may be behind a firewall.
    """
    while not await _hold(lifeline):
        await asyncio.sleep(_RETRY_SECONDS)
    while await _hold(lifeline):
        await asyncio.sleep(_CONNECT_SECONDS / 10)  # Or a proxy that hangs up at once would keep this loop spinning.


async def _hold(lifeline: Lifeline) -> bool:
    """Stay connected until the other end hangs up, and say whether that was the process."""
    answered, token = False, lifeline.token.encode()
    with suppress(OSError, EOFError):
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(lifeline.host, lifeline.port)
        with closing(writer):
            # There is no time limit here: a frozen process is connected to, and answers when it wakes.
            if answered := await reader.readexactly(len(token)) == token:
                await reader.read(1)
    return answered

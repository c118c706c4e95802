"""Proof that a process has died, which comes sooner than the end of its lease.

The process holds a TCP port open. The operating system keeps its connections up however slow or frozen it is, and
closes them when it dies. It sends a token and reads nothing, so the port gives no way in.
"""

import asyncio
import errno
import ipaddress
import resource
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from enum import Enum, auto
from typing import cast

import structlog

from jitney_core.settings import Settings
from jitney_core.wire import Lifeline

_log = structlog.get_logger()

_CONNECT_SECONDS = 1.5
"""Long enough for one lost packet to be sent again."""
_RETRY_SECONDS = 60.0
_PAUSE_SECONDS = 0.05
"""Or a proxy that hangs up at once would keep a supervisor spinning."""
_TRIES_AFTER_HANG_UP = 3
"""A dying process may close its connections a moment before its port."""
_NOBODY_THERE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.EHOSTDOWN)


class _Outcome(Enum):
    HUNG_UP = auto()
    """The process answered, and the connection was later closed in good order, as it is at a death."""
    NOBODY_THERE = auto()
    """The port is closed, or the address has gone, as that of a container does."""
    UNCLEAR = auto()
    """A stranger, a reset by the network, or either end out of files."""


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
        if settings.lifeline == "network" and ipaddress.ip_address(host).is_loopback:
            _log.warning("the host name means loopback, so other machines cannot hold the lifeline", machine=machine)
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
    tries_left = 0
    while True:
        outcome = await _hold(lifeline)
        if outcome is _Outcome.NOBODY_THERE and tries_left:
            return
        tries_left = _TRIES_AFTER_HANG_UP if outcome is _Outcome.HUNG_UP else max(tries_left - 1, 0)
        await asyncio.sleep(_PAUSE_SECONDS if tries_left else _RETRY_SECONDS)


async def _hold(lifeline: Lifeline) -> _Outcome:
    """Stay connected for as long as the other end does."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(lifeline.host, lifeline.port)
    except OSError as error:
        is_absent = isinstance(error, TimeoutError) or error.errno in _NOBODY_THERE
        return _Outcome.NOBODY_THERE if is_absent else _Outcome.UNCLEAR
    token = lifeline.token.encode()
    with closing(writer), suppress(OSError, EOFError):
        # There is no time limit here: a frozen process is connected to, and answers when it wakes.
        if await reader.readexactly(len(token)) == token and not await reader.read(1):
            return _Outcome.HUNG_UP
    return _Outcome.UNCLEAR

"""A way to servers on loopback that a test can cut, in one direction or both."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Literal, Self
from urllib.parse import urlsplit

from jitney_core.process.background import Background
from tests.support.servers.process import HOST, free_port

Cut = Literal["reset", "silence", "no replies"]


class Link:
    """One proxy for each server in a URL. `url` names the proxies, and so do a Kafka broker's answers."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        scheme, addresses = parts.scheme, parts.netloc.rpartition("@")[2]
        self.ports = {int(address.rpartition(":")[2]): free_port() for address in addresses.split(",")}
        """The proxy's port for each server's."""
        self.url = url.replace(addresses, ",".join(f"{HOST}:{port}" for port in self.ports.values()), 1)
        self._is_kafka = scheme == "kafka"
        self._cuts: dict[int, Cut] = {}
        self._mended = asyncio.Condition()
        self._connections: dict[int, Background] = {port: Background() for port in self.ports}
        self._listeners: list[asyncio.Server] = []

    @asynccontextmanager
    async def cut(self, how: Cut, *servers: int) -> AsyncIterator[None]:
        """To these servers, by their ports, or to all. As in TCP, what is held back arrives when the cut ends."""
        self._cuts = dict.fromkeys(servers or self.ports, how)
        try:
            if how == "reset":
                for server in self._cuts:
                    await self._connections[server].close()
            yield
        finally:
            self._cuts = {}
            async with self._mended:
                self._mended.notify_all()

    def alter(self, request: bytes, reply: bytes) -> bytes:
        """Each is one message of Kafka's, without its size."""
        if int.from_bytes(request[:2]) in (3, 10):  # Metadata and FindCoordinator name brokers.
            for server, own in self.ports.items():
                reply = reply.replace(HOST.encode() + server.to_bytes(4), HOST.encode() + own.to_bytes(4))
        return reply

    async def __aenter__(self) -> Self:
        for server, own in self.ports.items():
            self._listeners.append(await asyncio.start_server(partial(self._accept, server), HOST, own))
        return self

    async def __aexit__(self, *error: object) -> None:
        for listener in self._listeners:
            listener.close()
        for connections in self._connections.values():
            await connections.close()

    def _accept(self, server: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._cuts.get(server) == "reset":
            writer.close()
        else:
            self._connections[server].spawn(self._carry(server, reader, writer)).add_done_callback(
                lambda _: writer.close()
            )

    async def _carry(self, server: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        requests: list[bytes] = []

        async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter, held_by: set[Cut]) -> None:
            with closing(sink), suppress(OSError, asyncio.IncompleteReadError):
                while data := await self._read(source):
                    async with self._mended:
                        await self._mended.wait_for(lambda: self._cuts.get(server) not in held_by)
                    if self._is_kafka:
                        if source is from_client:
                            requests.append(data)
                        else:
                            data = self.alter(requests.pop(0), data)
                        data = len(data).to_bytes(4) + data
                    sink.write(data)
                    await sink.drain()

        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection(HOST, server)
            with closing(to_server):
                await asyncio.gather(
                    forward(from_client, to_server, {"silence"}),
                    forward(from_server, to_client, {"silence", "no replies"}),
                )

    async def _read(self, source: asyncio.StreamReader) -> bytes:
        if self._is_kafka:
            return await source.readexactly(int.from_bytes(await source.readexactly(4)))
        return await source.read(1 << 16)

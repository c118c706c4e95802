"""Redis servers that work together: a cluster, and a sentinel."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from redis import Redis

from tests.support.servers.process import HOST, free_port
from tests.support.servers.redis import RedisServer
from tests.support.waiting import until

SLOTS = 16_384


def command(server: RedisServer, *words: object):
    with Redis(HOST, server.port, decode_responses=True, protocol=2) as client:
        return client.execute_command(*words)


@asynccontextmanager
async def redis_cluster(size: int = 3) -> AsyncIterator[list[RedisServer]]:
    """Masters that share the slots evenly."""
    with ExitStack() as stack:
        ports = [free_port() for _ in range(size)]
        nodes = [stack.enter_context(RedisServer({"cluster-enabled": "yes", "cluster-port": port})) for port in ports]
        for i, node in enumerate(nodes):
            command(node, "CLUSTER", "SET-CONFIG-EPOCH", i + 1)
            command(node, "CLUSTER", "ADDSLOTSRANGE", SLOTS * i // size, SLOTS * (i + 1) // size - 1)
        for i, node in enumerate(nodes):
            for other, port in zip(nodes[:i], ports, strict=False):
                command(node, "CLUSTER", "MEET", HOST, other.port, port)
        await until(lambda: all("cluster_state:ok" in command(node, "CLUSTER", "INFO") for node in nodes))
        yield nodes


class Sentinel(RedisServer):
    """Watches one master, which it calls `main`."""

    def __init__(self, master: RedisServer) -> None:
        super().__init__()
        (self.folder / "redis.conf").write_text(
            f"bind {HOST}\nport {self.port}\n"
            f"sentinel monitor main {HOST} {master.port} 1\nsentinel down-after-milliseconds main 500\n"
        )

    def _command(self) -> list[str]:
        return [*super()._command(), "--sentinel"]

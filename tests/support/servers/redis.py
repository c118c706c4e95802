"""A local Redis that keeps what it acknowledges."""

import socket
from collections.abc import Mapping

from tests.support.servers.process import HOST, ServerProcess
from tests.support.servers.programs import redis_program

DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class RedisServer(ServerProcess):
    """`config` adds to redis.conf or overrides it, as in `{"cluster-enabled": "yes"}`."""

    def __init__(self, config: Mapping[str, object] | None = None, *, port: int | None = None) -> None:
        self._program = redis_program()
        super().__init__(port)
        self.url = f"redis://{HOST}:{self.port}"
        config = {"bind": HOST, "port": self.port, "save": '""', **DURABLE, **(config or {})}
        (self.folder / "redis.conf").write_text("".join(f"{key} {value}\n" for key, value in config.items()))

    def _command(self) -> list[str]:
        return [self._program, "redis.conf"]

    def _is_ready(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False

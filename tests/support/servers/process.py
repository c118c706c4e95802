"""A server process on loopback that a test can kill, freeze and bring back."""

import random
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
START_SECONDS = 120

# Below the ports that the system gives to outgoing connections, so none takes a server's port while it is down.
_PORTS = range(20_000, 32_000)
_given: set[int] = set()


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    # Not the module's generator: tests seed that one, and parallel runs would then choose alike.
    ports = random.SystemRandom().sample(_PORTS, 100)
    port = next(port for port in ports if port not in _given and is_free(port))
    _given.add(port)
    return port


class ServerProcess(ABC):
    """`with` starts it, and at the end kills it and deletes its data. Every method blocks."""

    def __init__(self, port: int | None) -> None:
        self.port = port or free_port()
        self._folder = tempfile.TemporaryDirectory(prefix="jitney-server-")
        self.folder = Path(self._folder.name)
        self.log = self.folder / "server.log"
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def pid(self) -> int:
        assert self._process, "The server has not been started."
        return self._process.pid

    def launch(self) -> None:
        """Start without waiting, for servers that need each other to come up."""
        if not is_free(self.port):
            raise RuntimeError(f"Port {self.port} is in use. Stop what listens there, or choose another.")
        command = self._command()
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        assert self._process, "The server has not been started."
        deadline = time.monotonic() + START_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                ending = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{type(self).__name__} did not start on port {self.port}. Its log ends:\n{ending}")
            time.sleep(0.05)

    def kill(self) -> None:
        """As `kill -9`. The data stays."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        """Connections stay open, and nothing answers."""
        assert self._process, "The server has not been started."
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self._process, "The server has not been started."
        self._process.send_signal(signal.SIGCONT)

    def restart(self) -> None:
        """Kill it if it runs, start it on the same port and data, and wait until it serves."""
        self.kill()
        self.launch()
        self.wait_until_ready()

    def close(self) -> None:
        self.kill()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        try:
            self.restart()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

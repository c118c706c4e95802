"""The peers' servers, on loopback."""

import shutil
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

from benchmarks.contenders.installing import from_conda_forge, from_npm
from tests.support.servers import RedisServer, free_port
from tests.support.servers.process import HOST, ServerProcess


def celery_redis() -> RedisServer:
    """Synced once a second, as Celery is usually run. Jitney's Redis syncs at every commit."""
    return RedisServer({"appendfsync": "everysec"})


class RestateServer(ServerProcess):
    """With its defaults, so it syncs its log at every commit."""

    def __init__(self) -> None:
        [self._program] = from_npm("@restatedev/restate-server", "1.8.1").glob("@restatedev/*/bin/restate-server")
        super().__init__(None)
        self._admin = free_port()
        self.url = f"http://{HOST}:{self.port} http://{HOST}:{self._admin} {free_port()}"
        """The ingress, the admin API, and a port for the handlers."""

    def _command(self) -> list[str]:
        ports = [f"RESTATE_INGRESS__BIND_PORT={self.port}", f"RESTATE_ADMIN__BIND_PORT={self._admin}"]
        options = [f"--bind-ip={HOST}", f"--advertised-host={HOST}", f"--bind-port={free_port()}", "--log-filter=error"]
        return ["env", "RESTATE_DISABLE_TELEMETRY=true", *ports, str(self._program), "--listen-mode=tcp", *options]

    def _is_ready(self) -> bool:
        with suppress(OSError), closing(HTTPConnection(HOST, self.port)) as connection:
            connection.request("GET", "/restate/health")
            return connection.getresponse().status == 200
        return False


class TemporalDevServer(ServerProcess):
    _DYNAMIC_CONFIG = (
        "frontend.enableServerVersionCheck=false",  # It would report to Temporal's makers.
        "history.transferProcessorMaxPollRPS=10000",  # The default doubles the latency of an idle server.
    )

    def __init__(self) -> None:
        self._program = shutil.which("temporal") or str(from_conda_forge("temporalio-cli") / "temporal")
        super().__init__(None)
        self.url = f"{HOST}:{self.port}"

    def _command(self) -> list[str]:
        options = ["--headless", f"--ip={HOST}", f"--port={self.port}", "--db-filename=db", "--log-level=error"]
        options += [f"--dynamic-config-value={value}" for value in self._DYNAMIC_CONFIG]
        return [self._program, "server", "start-dev", *options]

    def _is_ready(self) -> bool:
        probe = [self._program, "operator", "namespace", "describe", "--namespace=default", f"--address={self.url}"]
        return subprocess.run(probe, capture_output=True).returncode == 0

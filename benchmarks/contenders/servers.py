"""The peers' servers, on loopback."""

import shutil
import subprocess

from benchmarks.contenders.installing import from_conda_forge
from tests.support.servers import RedisServer
from tests.support.servers.process import HOST, ServerProcess


def celery_redis() -> RedisServer:
    """Synced once a second, as Celery is usually run. Jitney's Redis syncs at every commit."""
    return RedisServer({"appendfsync": "everysec"})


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

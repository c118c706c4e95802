"""The peers' servers, on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

from benchmarks.contenders.installing import from_conda_forge
from tests.support.servers import RedisServer, Unavailable
from tests.support.servers.process import HOST, ServerProcess


def celery_redis() -> RedisServer:
    """Synced once a second, as Celery is usually run. Jitney's Redis syncs at every commit."""
    return RedisServer({"appendfsync": "everysec"})


class Postgres(ServerProcess):
    def __init__(self) -> None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = debian[-1].parent if debian else from_conda_forge("postgresql")
        super().__init__(None)
        self.url = f"postgresql://postgres@{HOST}:{self.port}/diamond"
        self._as_user = []
        if os.geteuid() == 0:  # Postgres does not run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
        initdb = [*self._as_user, str(self._programs / "initdb"), "data", "--username=postgres", "--auth=trust"]
        run = subprocess.run([*initdb, "--no-sync", "--encoding=UTF8"], cwd=self.folder, capture_output=True, text=True)
        if run.returncode:
            raise Unavailable(f"Postgres could not make its database: {run.stderr.strip()}")

    def kill(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGQUIT)  # SIGKILL would leave its children and shared memory behind.
            self._process.wait()

    def _command(self) -> list[str]:
        options = ["-D", "data", "-h", HOST, "-p", str(self.port), "-c", "unix_socket_directories="]
        return [*self._as_user, str(self._programs / "postgres"), *options]

    def _is_ready(self) -> bool:
        probe = [str(self._programs / "pg_isready"), "--quiet", "-h", HOST, "-p", str(self.port), "-U", "postgres"]
        return subprocess.run(probe).returncode == 0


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

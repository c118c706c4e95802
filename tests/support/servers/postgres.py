"""A local PostgreSQL, its standby, and PgBouncer in front of it."""

import os
import pwd
import signal
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.servers.process import HOST, ServerProcess
from tests.support.servers.programs import Unavailable, find_program, from_conda_forge


def _as_another_user(folder: Path) -> list[str]:
    """Neither program runs as root."""
    if os.geteuid():
        return []
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


def _programs() -> Path:
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].parent
    return Path(from_conda_forge("postgresql", "Install PostgreSQL (Debian: apt install postgresql)")).parent


class PostgresServer(ServerProcess):
    """`config` holds server settings, as in `{"fsync": "off"}`. With `standby_of`, it replicates that server."""

    def __init__(self, config: Mapping[str, object] | None = None, standby_of: "PostgresServer | None" = None) -> None:
        self._programs = _programs()
        super().__init__(None)
        self.url = f"postgresql://postgres@{HOST}:{self.port}/postgres"
        self._config = {"unix_socket_directories": "", **(config or {})}
        self._as_user = _as_another_user(self.folder)
        if standby_of:
            self._run("pg_basebackup", "-D", "data", "-d", standby_of.url, "-R", "--checkpoint=fast", "--no-sync")
        else:
            self._run("initdb", "data", "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def sql(self, statement: str) -> str:
        return self._run("psql", self.url, "--no-psqlrc", "--tuples-only", "--no-align", "-c", statement).strip()

    def kill(self) -> None:
        if self._process and self._process.poll() is None:
            self.thaw()
            self._process.send_signal(signal.SIGQUIT)  # SIGKILL would leave its children and shared memory behind.
            self._process.wait()

    def freeze(self) -> None:
        super().freeze()
        self._signal_children(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_children(signal.SIGCONT)
        super().thaw()

    def _signal_children(self, number: int) -> None:
        """Each connection is served by a process of its own."""
        for child in psutil.Process(self.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def _run(self, program: str, *arguments: str) -> str:
        command = [*self._as_user, str(self._programs / program), *arguments]
        run = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if run.returncode:
            raise Unavailable(f"{program} failed: {run.stderr.strip()}")
        return run.stdout

    def _command(self) -> list[str]:
        settings = [f"--{key}={value}" for key, value in self._config.items()]
        return [*self._as_user, str(self._programs / "postgres"), "-D", "data", "-h", HOST, f"-p{self.port}", *settings]

    def _is_ready(self) -> bool:
        return subprocess.run([self._programs / "pg_isready", "--quiet", "-d", self.url]).returncode == 0


class PgBouncer(ServerProcess):
    """In transaction mode, with so few server connections that clients must share them."""

    def __init__(self, server: PostgresServer) -> None:
        self._program = find_program("pgbouncer", "Debian: apt install pgbouncer")
        super().__init__(None)
        self.url = f"postgresql://postgres@{HOST}:{self.port}/postgres"
        self._as_user = _as_another_user(self.folder)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host={HOST} port={server.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\n"
        )

    def _command(self) -> list[str]:
        return [*self._as_user, self._program, "pgbouncer.ini"]

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

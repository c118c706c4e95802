"""Who is measured, and what each needs."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from benchmarks.contenders import WORKLOADS, installing, servers
from benchmarks.contenders.trial import Figures, Trial
from tests.support.servers.postgres import PostgresServer

ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2]), "LANGSMITH_TRACING": "false"}


@dataclasses.dataclass(frozen=True)
class Entry:
    title: str
    module: str
    in_flight: int
    """Enough tasks at once to keep it busy."""
    requirements: tuple[str, ...] = ()
    server: Callable[[], Any] | None = None
    warm_up_seconds: float = 3
    workloads: tuple[str, ...] = WORKLOADS

    def python(self) -> str:
        return installing.python_with(self.requirements) if self.requirements else sys.executable

    def measure(self, trial: Trial) -> Figures:
        """In a process and on servers of its own, which are gone when this returns."""
        environment = os.environ | ENVIRONMENT
        python = self.python()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
            folder.chmod(0o711)  # A PostgreSQL that the trial starts in it may run as another user.
            if self.server:
                environment["BENCHMARK_SERVER"] = stack.enter_context(self.server()).url
            command = [python, "-m", "benchmarks.contenders.trial", self.module, json.dumps(dataclasses.asdict(trial))]
            process = subprocess.Popen(
                command, cwd=folder, env=environment | {"TMPDIR": str(folder)}, stdout=sys.stderr, process_group=0
            )
            stack.callback(_end_group, process)
            if code := process.wait(trial.longest_seconds):
                raise subprocess.CalledProcessError(code, self.module)
            return Figures(**json.loads((folder / "figures.json").read_text()))


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


_RESTATE = ("restate-sdk==1.5.5", "granian==2.8.10", "aiohttp==3.14.5")
LINEUP = {
    "embedded": Entry("Jitney, embedded", "jitney_crew:embedded", 100),
    "langgraph": Entry(
        "LangGraph, SQLite", "on_langgraph:contender", 20, ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2")
    ),
    # The broker's JVM takes this long to compile its hot paths.
    "kafka": Entry("Jitney, Kafka + Redis", "jitney_crew:on_kafka", 100, warm_up_seconds=90),
    "postgres": Entry("Jitney, Kafka + PostgreSQL", "jitney_crew:on_postgres", 100, warm_up_seconds=90),
    "restate": Entry("Restate, ctx.run", "on_restate:with_blocks", 100, _RESTATE, servers.RestateServer),
    "restate-calls": Entry("Restate, handler calls", "on_restate:with_calls", 100, _RESTATE, servers.RestateServer),
    "celery": Entry(
        "Celery, Redis",
        "on_celery:contender",
        20,
        ("celery[redis]==5.7.0", "hiredis==3.5.0", "gevent==26.9.0"),
        servers.celery_redis,
        workloads=("diamond",),
    ),
    "dbos": Entry("DBOS, Postgres", "on_dbos:contender", 20, ("dbos==3.9.0",), PostgresServer),
    "temporal": Entry(
        "Temporal, dev server",
        "on_temporal:contender",
        20,
        ("temporalio==1.38.0",),
        servers.TemporalDevServer,
        workloads=("diamond",),
    ),
}

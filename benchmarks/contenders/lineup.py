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

from benchmarks.contenders import installing, servers
from benchmarks.contenders.trial import Figures, Trial
from tests.support.servers.postgres import PostgresServer


@dataclasses.dataclass(frozen=True)
class Entry:
    title: str
    module: str
    in_flight: int
    """Enough tasks at once to keep it busy."""
    requirements: tuple[str, ...] = ()
    server: Callable[[], Any] | None = None
    warm_up_seconds: float = 3

    def python(self) -> str:
        return installing.python_with(self.requirements) if self.requirements else sys.executable

    def measure(self, trial: Trial) -> Figures:
        """In a process and on servers of its own, which are gone when this returns."""
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "LANGSMITH_TRACING": "false"}
        python = self.python()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
            folder.chmod(0o711)  # A PostgreSQL that the trial starts in it may run as another user.
            if self.server:
                environment["DIAMOND_SERVER"] = stack.enter_context(self.server()).url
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


LINEUP = {
    "embedded": Entry("Jitney, embedded", "jitney_crew:embedded", 100),
    "langgraph": Entry(
        "LangGraph, SQLite", "on_langgraph:contender", 20, ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2")
    ),
    # The broker's JVM takes this long to compile its hot paths.
    "kafka": Entry("Jitney, Kafka + Redis", "jitney_crew:on_kafka", 100, warm_up_seconds=90),
    "postgres": Entry("Jitney, Kafka + PostgreSQL", "jitney_crew:on_postgres", 100, warm_up_seconds=90),
    "celery": Entry(
        "Celery, Redis",
        "on_celery:contender",
        20,
        ("celery[redis]==5.7.0", "hiredis==3.5.0", "gevent==26.9.0"),
        servers.celery_redis,
    ),
    "dbos": Entry("DBOS, Postgres", "on_dbos:contender", 20, ("dbos==3.9.0",), PostgresServer),
    "temporal": Entry(
        "Temporal, dev server", "on_temporal:contender", 20, ("temporalio==1.38.0",), servers.TemporalDevServer
    ),
}

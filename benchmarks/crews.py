"""A running crew to measure: embedded on SQLite, or on Kafka and Redis with every role in its own process."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import uvloop

import jitney
from jitney.loading import load_app
from tests.support.crew import ROLES, Crew
from tests.support.servers import KafkaCluster, RedisServer, Unavailable, free_port

BACKENDS = ("sqlite", "kafka")


@asynccontextmanager
async def running(app: Path, backend: str, *, metrics: bool = False) -> AsyncIterator[jitney.Client]:
    """A crew with default settings, on fresh state and servers of its own, which are children of this process."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        settings = {"bus": f"sqlite:///{folder}", "store": f"sqlite:///{folder}", "log_level": "warning"}
        if backend == "kafka":
            # The JVM options that suit tests would turn its optimising compiler off.
            settings["bus"] = stack.enter_context(KafkaCluster(jvm=())).url
            settings["store"] = stack.enter_context(RedisServer()).url
        async with connected(app, settings, folder, metrics=metrics) as client:
            yield client


@asynccontextmanager
async def connected(
    app: Path, settings: Mapping[str, Any], folder: Path, *, metrics: bool = False
) -> AsyncIterator[jitney.Client]:
    """A crew for the app in a file, on the bus and store that the settings name."""

    def telemetry() -> dict[str, Any]:
        return {"telemetry": {"port": free_port()}} if metrics else {}

    if settings["bus"].startswith("sqlite:"):
        async with load_app(str(app)).embedded(folder, **settings, **telemetry()) as client:
            yield client
        return
    with Crew(folder, settings, app=app) as crew:
        for process in [crew.launch(role, **telemetry()) for role in ROLES]:
            await process.ready()
        async with jitney.connect(**settings) as client:
            yield client


def run(main: Coroutine[Any, Any, None]) -> None:
    """Run a benchmark on the event loop that the `jitney` command uses."""
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(main)
    except Unavailable as error:
        raise SystemExit(str(error)) from None

"""A running crew to measure: embedded on SQLite, or on Kafka and a store with every role in its own process."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import uvloop

import jitney
from jitney.loading import load_app
from jitney_core.bus import Topic, open_bus
from jitney_core.bus.layout import lanes_of
from jitney_core.settings import Settings
from tests.support.crew import ROLES, Crew
from tests.support.servers import KafkaCluster, RedisServer, Unavailable, free_port
from tests.support.servers.postgres import PostgresServer
from tests.support.waiting import until

BACKENDS = ("sqlite", "kafka")
STORES = {"kafka": RedisServer, "postgres": PostgresServer}
"""The server of each back end that has Kafka as its bus."""


@asynccontextmanager
async def running(app: Path, backend: str, *, metrics: bool = False) -> AsyncIterator[jitney.Client]:
    """A crew with default settings, on fresh state and servers of its own, which are children of this process."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        settings = {"bus": f"sqlite:///{folder}", "store": f"sqlite:///{folder}", "log_level": "warning"}
        if backend in STORES:
            # The JVM options that suit tests would turn its optimising compiler off.
            settings["bus"] = stack.enter_context(KafkaCluster(jvm=())).url
            settings["store"] = stack.enter_context(STORES[backend]()).url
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
    await make_namespace(settings)
    with Crew(folder, settings, app=app) as crew:
        for process in [crew.launch(role, **telemetry()) for role in ROLES]:
            await process.ready()
        async with jitney.connect(**settings) as client:
            yield client


async def make_namespace(settings: Mapping[str, Any]) -> None:
    """A broker that has just started can take longer to make the partitions than a role waits for them."""

    async def is_served() -> bool:
        with suppress(jitney.Unreachable):
            bus = await open_bus(Settings(**settings))
            try:
                return bool(await bus.extents(lanes_of(bus.partitions, Topic)))
            finally:
                await bus.close()
        return False

    await until(is_served, 120)


def run(main: Coroutine[Any, Any, None]) -> None:
    """Run a benchmark on the event loop that the `jitney` command uses."""
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(main)
    except Unavailable as error:
        raise SystemExit(str(error)) from None

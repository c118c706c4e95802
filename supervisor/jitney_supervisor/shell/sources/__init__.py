"""Sources: topics of plain JSON events, each bound to a playbook in the settings."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import structlog

from jitney_core.bus import Bus
from jitney_core.crew.health import Health
from jitney_core.process.background import Background, stop_tasks
from jitney_core.settings import Settings
from jitney_core.store import Store


@asynccontextmanager
async def reading_sources(
    bus: Bus, store: Store, settings: Settings, background: Background, supervisor_id: str, health: Health
) -> AsyncIterator[None]:
    """Once inside, each source that Kafka can serve has its starting point, and misses nothing published later."""
    async with AsyncExitStack() as stack:
        for name in settings.sources:
            if not settings.bus.startswith("kafka://"):
                structlog.get_logger().warning("A source is not read, as the bus is not Kafka.", source=name)
                continue
            from jitney_supervisor.shell.sources.relay import Relay

            relay = Relay(name, bus, store, settings, supervisor_id)
            stack.push_async_callback(relay.close)
            await relay.try_to_begin()
            stack.push_async_callback(stop_tasks, background.spawn(_while_working(health, relay.run)))
        yield


async def _while_working(health: Health, run: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """A relay that is cancelled leaves its group, so the source's partitions go to supervisors that can work."""
    while True:
        await health.unless_cut_off(run())
        await health.recovered()

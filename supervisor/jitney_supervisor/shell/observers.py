"""What runs beside the supervisor's loop and hears of each commit. What is not configured is not started."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from jitney_core.errors import SettingsError
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.metrics import Source
from jitney_core.store import Store
from jitney_core.values.functions import in_thread
from jitney_supervisor.decisions.world import Share, World
from jitney_supervisor.shell.degradation import Governor
from jitney_supervisor.shell.telemetry.metrics import Meter
from jitney_supervisor.shell.telemetry.tracing import Tracer

Observer = Callable[[Share], None]
"""Called after a share's commit, while it still holds what was committed."""

_FLUSH_SECONDS = 3.0


@asynccontextmanager
async def watching(
    world: World, store: Store, background: Background, woken: asyncio.Event, metrics: list[Source]
) -> AsyncIterator[list[Observer]]:
    settings, governor = world.settings, Governor(world, store, woken)
    observers: list[Observer] = [governor.observe]
    async with AsyncExitStack() as stack:
        await governor.confer()
        stack.push_async_callback(stop_tasks, background.spawn(governor.run()))
        if settings.models:
            stack.push_async_callback(stop_tasks, background.spawn(governor.keep_probing()))
        if settings.telemetry.port:
            meter = Meter(world)
            observers.append(meter.observe)
            metrics.append(meter.collect)
        if url := settings.telemetry.otlp_url:
            observers.append(await stack.enter_async_context(_tracing(url, world, store, background)))
        yield observers


@asynccontextmanager
async def _tracing(url: str, world: World, store: Store, background: Background) -> AsyncIterator[Observer]:
    try:
        from jitney_supervisor.shell.telemetry.otlp import Exporter
    except ImportError as error:
        raise SettingsError(f"telemetry.otlp_url needs an extra ({error}): pip install 'jitney[telemetry]'") from None
    exporter = Exporter(url, world.settings)
    tracer = Tracer(world, store, exporter.export)
    running = background.spawn(tracer.run())
    try:
        yield tracer.observe
    finally:
        await stop_tasks(running)
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await tracer.catch_up()
                await in_thread(exporter.close, "flush-spans")

"""Putting roles together in one process.

They start in this order: memory, the app's lifespans (which may seed it), tools and workers (which need what the
lifespans open), the supervisor. Workers stop first, so that the steps they finish can still be gated, served and
recorded.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from jitney.client import Client
from jitney.client.direct import DirectTransport, open_back_ends
from jitney.collector import collecting_less_often
from jitney.definition import AppDefinition, settings_app_name, with_agents_from
from jitney.erasure import Eraser
from jitney.probes import Probes, tool_metrics
from jitney.stale_apps import forget_clashing_apps, is_local
from jitney_core.bus import Bus
from jitney_core.crew import lifeline
from jitney_core.crew.health import Health
from jitney_core.errors import SettingsError, nearest
from jitney_core.models.pacing import Pacer
from jitney_core.plans.manifest import Manifest
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.metrics import Source
from jitney_core.services.blobs import StoredChunks
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.host import ServiceHost
from jitney_core.services.operations import Handlers, Requester
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.store.moves import refuse_if_moved
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.state import PLANNER_SKILL, REFLECTOR_SKILL
from jitney_core.wire import Lifeline
from jitney_workers.agents import tool_runner
from jitney_workers.context import Context
from jitney_workers.worker import Worker

if TYPE_CHECKING:
    from jitney_supervisor.service import Supervisor
    from jitney_tools.invocation.tool_run import Interceptor

T = TypeVar("T")

ROLES = ("supervisor", "worker", "tools", "memory")
APP_ROLES = ("worker", "tools")
"""Those that run the user's code."""

# No other process is on its way with a missing name, and the program that is leaving should not be kept waiting.
_EMBEDDED_DEFAULTS = {"grace_seconds": 0.0, "drain_seconds": 0.0}


@dataclass(frozen=True)
class Running:
    client: Client
    crash: asyncio.Future[BaseException]
    """Its result is the error of the first role to die. The client's calls fail from then on."""
    health: list[Health]
    """That of each role."""
    bus: Bus
    store: Store
    supervisor: "Supervisor | None"


@asynccontextmanager
async def run_roles(
    app: AppDefinition | None,
    roles: Collection[str],
    settings: Settings,
    *,
    only: Collection[str] = (),
    accepted_loss: str = "",
    embedded: bool = False,
    interceptors: Sequence["Interceptor"] = (),
) -> AsyncIterator[Running]:
    """If `only` names agents, the worker hosts no others. The same goes for tools."""
    if app is None and "tools" in roles and settings.tools.has_sources:
        app = AppDefinition(settings_app_name())
    app = app and with_agents_from(settings, app)
    _check(app, roles, only)
    if embedded:
        unset = {key: value for key, value in _EMBEDDED_DEFAULTS.items() if key not in settings.model_fields_set}
        settings = settings.model_copy(update=unset)
    async with open_back_ends(settings) as (bus, store), AsyncExitStack() as stack:
        await refuse_if_moved(store, settings.store)
        if set(roles) - {"worker"} and not settings.trust_store:  # A worker keeps nothing in the store.
            await store.check_durability()
        stack.enter_context(collecting_less_often())
        background = Background()
        stack.push_async_callback(background.close)
        # Among servers, a lifespan that seeds memory may start before the memory service does.
        transport = DirectTransport(bus, store, settings, crash=background.crash, wait_for_services=not embedded)
        client = Client(await stack.enter_async_context(transport))
        if app and embedded and is_local(settings):
            await forget_clashing_apps(app, bus, store, client)
        process = _Process(bus, store, settings, background)
        process.interceptors += interceptors
        probes = Probes(settings, background, process.health, process.metrics)
        await stack.enter_async_context(probes.serving())

        if "memory" in roles:
            await process.start_memory(stack)
        if app and any(role in roles for role in APP_ROLES):
            for lifespan in app.lifespans:
                await lifespan.enter(stack, client)
        if app and "tools" in roles:
            await process.start_tools(stack, app, only, transport)
        if not embedded and {"supervisor", "worker"}.intersection(roles):  # A supervisor has built-in agents.
            process.lifeline = await stack.enter_async_context(lifeline.offered(settings))
        after_workers = await stack.enter_async_context(AsyncExitStack())
        if "supervisor" in roles:
            await process.start_worker(stack, _built_in_app(settings), ())
        if app and "worker" in roles:
            await process.start_worker(stack, app, only)
        if "supervisor" in roles:
            await process.start_supervisor(after_workers, accepted_loss)
        stack.enter_context(probes.ready())
        yield Running(client, background.crash, process.health, bus, store, process.supervisor)
        if embedded and process.supervisor:
            await process.supervisor.finish_reflecting()


class _Process:
    """Each role is imported as it starts, since some need heavy packages."""

    def __init__(self, bus: Bus, store: Store, settings: Settings, background: Background) -> None:
        self.metrics: list[Source] = []
        self.health: list[Health] = []
        self.interceptors: list[Interceptor] = []
        self.lifeline: Lifeline | None = None
        self._bus = bus
        self._store = store
        self._settings = settings
        self._background = background
        self._host = partial(ServiceHost, bus=bus, store=store, settings=settings, background=background)
        self._manifests: list[Manifest] = []
        self._file_handlers: Handlers = {}
        """Set if the memory role is in this process. Its workers then reach files without the bus."""
        self.supervisor: Supervisor | None = None

    async def start_memory(self, stack: AsyncExitStack) -> None:
        from jitney_memory.service import MemoryService

        service = MemoryService(self._store, self._settings, self._bus.partitions, bus=self._bus)
        await stack.enter_async_context(service)
        handlers = service.handlers | StoredChunks(self._store).handlers() | Pacer(self._store).handlers()
        self._file_handlers = StoredFiles(
            TaskRepository(self._store, self._bus.partitions), self._settings.retention_seconds
        ).handlers()
        host = self._host("memory", handlers | self._file_handlers)
        await stack.enter_async_context(host.running())
        self.health.append(host.health)

    async def start_tools(
        self, stack: AsyncExitStack, app: AppDefinition, only: Collection[str], services: Requester
    ) -> None:
        from jitney_tools.service import ToolService

        service = ToolService(
            app.name,
            app.version,
            list(app.tools.values()),
            bus=self._bus,
            store=self._store,
            settings=self._settings,
            services=services,
            only=only,
        )
        service.interceptors += self.interceptors
        await stack.enter_async_context(service)
        host = self._host("tools", service.handlers, manifest=lambda: service.manifest, finish=service.writes.finish)
        await stack.enter_async_context(host.running())
        self.health.append(host.health)
        self._manifests.append(service.manifest)
        self.metrics.append(tool_metrics(service.handlers))

    async def start_worker(self, stack: AsyncExitStack, app: AppDefinition, only: Collection[str]) -> None:
        worker = Worker(
            app.declared,
            app.version,
            _chosen(app.agents, only),
            list(app.playbooks.values()),
            bus=self._bus,
            settings=self._settings,
            background=self._background,
            local=self._file_handlers,
        )
        heartbeat = await stack.enter_async_context(worker.running())
        if self.lifeline:
            heartbeat.offer(self.lifeline)
        self.health.append(worker.health)
        self._manifests.append(worker.manifest)

    async def start_supervisor(self, stack: AsyncExitStack, accepted_loss: str) -> None:
        from jitney_supervisor.service import Supervisor

        self.supervisor = supervisor = Supervisor(
            bus=self._bus,
            store=self._store,
            settings=self._settings,
            background=self._background,
            manifests=self._manifests,
            accepted_loss=accepted_loss,
        )
        await stack.enter_async_context(supervisor.running())
        eraser = Eraser(self._bus, self._store, self._settings, is_in_charge=partial(supervisor.owns, 0))
        stack.push_async_callback(stop_tasks, self._background.spawn(eraser.run()))
        self.health.append(supervisor.health)
        self.metrics += supervisor.metrics


def _built_in_app(settings: Settings) -> AppDefinition:
    app, runner = AppDefinition(BUILT_IN_APP), tool_runner()
    app.agents[runner.name] = runner

    @app.agent(name=PLANNER_SKILL, capacity=256)
    async def plan(ctx: Context, brief: Any) -> Any:
        from jitney_supervisor.agents.planner.agent import answer

        return await answer(ctx, brief, settings)

    @app.agent(name=REFLECTOR_SKILL, capacity=4)
    async def reflect(ctx: Context, brief: Any) -> Any:
        from jitney_supervisor.agents.reflector.agent import reflect

        return await reflect(ctx, brief, settings)

    return app


def _check(app: AppDefinition | None, roles: Collection[str], only: Collection[str]) -> None:
    for role in roles:
        if role not in ROLES:
            raise SettingsError(f"There is no role {role!r}. Roles: {', '.join(ROLES)}.")
        if role in APP_ROLES and app is None:
            raise SettingsError(f"The {role} role needs an app. Set JITNEY_APP to module:attribute, or to a .py file.")
    if app and app.name == BUILT_IN_APP:
        raise SettingsError(f"The app name {BUILT_IN_APP!r} is kept for the built-in agents. Choose another.")
    known = [*app.agents, *app.tools] if app else []
    for name in only:
        if name not in known:
            raise SettingsError(f"The app has no agent or tool {name!r}. {nearest(name, known)}")


def _chosen(declared: dict[str, T], only: Collection[str]) -> list[T]:
    return [value for name, value in declared.items() if name in only] or list(declared.values())

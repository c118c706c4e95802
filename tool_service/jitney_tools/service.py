"""The tool service, as its host sees it: handlers to put on the bus, and a manifest to announce."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Self

import structlog

from jitney_core.bus import Bus
from jitney_core.errors import InputError, ServiceError, Unreachable, nearest, shorten
from jitney_core.plans.manifest import Manifest
from jitney_core.plans.names import AmbiguousName
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import repeat, retry_until_reachable
from jitney_core.services import tools as operations
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.operations import UNAVAILABLE, Caller, Handlers, Requester
from jitney_core.services.tools import Raised, Returned, Switch, ToolCall, ToolHealth, ToolReply, UndoReply
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import TaskRepository
from jitney_tools.contracts.tool import Tool
from jitney_tools.discovery.directory import Directory, named, visible
from jitney_tools.discovery.tool_search import ToolSearch
from jitney_tools.handling.local_calls import LocalCalls
from jitney_tools.handling.pipeline import Pipeline
from jitney_tools.handling.retrying import RetryingCaller
from jitney_tools.handling.shutdown import WritesInFlight
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Interceptor
from jitney_tools.ledger.ledger import Ledger
from jitney_tools.ledger.other_apps import OtherApps
from jitney_tools.ledger.undo import prepare_undo, release_once
from jitney_tools.protection.breakers import Breakers, Circuit
from jitney_tools.protection.latency import Latencies, LatencyHistogram
from jitney_tools.protection.limiter import Limits
from jitney_tools.registry import registrations
from jitney_tools.registry.catalogue import ToolCatalogue
from jitney_tools.registry.keys import Keys
from jitney_tools.results.escalations import Escalations
from jitney_tools.results.pages import Pages
from jitney_tools.results.stale import StaleResults
from jitney_tools.sources.gathering import gathered

log = structlog.get_logger()

_SAVE_SECONDS = 1.0
_TRIES_FOR_A_SUGGESTION = 20


class ToolService:
    def __init__(
        self,
        app: str,
        version: str,
        tools: Sequence[Tool],
        *,
        bus: Bus,
        store: Store,
        settings: Settings,
        services: Requester | None = None,
        only: Collection[str] = (),
    ) -> None:
        """`tools` are the app's own, and the settings may name more. `services` lets `search` reach memory.

        If `only` names any of them, the others run here only as fallbacks.
        """
        self.interceptors: list[Interceptor] = []
        """Put round every try, the last outermost. This is the place to inject faults or to shed load."""
        self._store = store
        self._settings = settings
        self._catalogue = catalogue = ToolCatalogue(app, version, only)
        self._sources = gathered(catalogue, tools, settings.tools, services)
        self._directory = Directory(catalogue, store)
        self.search = ToolSearch(catalogue, self._directory, store, settings)
        self._ledger = Ledger(bus, store, settings, OtherApps(catalogue, store))
        self._breakers = Breakers(store, settings.tools.breaker_seconds)
        self._limits = Limits(store, self._ledger.lease, self._breakers, settings.tools.max_waiting)
        self._latencies = Latencies(store)
        self._stale = StaleResults(store)
        pages = Pages(store, settings.retention_seconds)
        self.writes = WritesInFlight(settings.lease_seconds)
        files = StoredFiles(TaskRepository(store, bus.partitions), settings.retention_seconds)
        tries = RetryingCaller(
            self._ledger, self._breakers, self._limits, self._latencies, self.writes, settings, self.interceptors, files
        )
        self._pipeline = Pipeline(catalogue, tries, self._stale, pages, Escalations(store, bus.partitions))
        local = LocalCalls(self._ledger, bus, store, settings.lease_seconds)
        self._registered: Manifest | None = None
        self._stack = AsyncExitStack()
        self.handlers: Handlers = {
            operations.CALL: self._call,
            operations.BEGIN_LOCAL: local.begin,
            operations.RENEW_LOCAL: local.renew,
            operations.END_LOCAL: local.end,
            operations.PREPARE_UNDO: self._prepare_undo,
            operations.RELEASE: self._release,
            operations.PAGE: pages.read,
            operations.DESCRIBE: self.search.describe,
            operations.FIND: self.search.find,
            operations.SWITCH: self._switch,
            operations.HEALTH: self._health,
        }

    @property
    def manifest(self) -> Manifest:
        return self._catalogue.manifest

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._catalogue.keys = await retry_until_reachable(lambda: Keys.load(self._store))
            await retry_until_reachable(self._directory.read)  # To go by, should the store be down at the first call.
            await stack.enter_async_context(self._sources)
            stack.push_async_callback(self._deregister)
            stack.push_async_callback(self._breakers.close)
            await stack.enter_async_context(self._ledger)
            stack.push_async_callback(self._limits.close)
            loops = [
                repeat(_SAVE_SECONDS, self._save),
                repeat(_SAVE_SECONDS, self.search.learn),
                repeat(registrations.RENEWAL_SECONDS, self._expire),
            ]
            stack.push_async_callback(stop_tasks, *map(asyncio.create_task, loops))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _call(self, caller: Caller, request: ToolCall) -> ToolReply:
        if isinstance(tool := await self._tool_for(caller, request), Raised):
            return tool
        reply = await self._pipeline.answer(caller, request, tool)
        if isinstance(reply, Returned) and not (reply.review or caller.shadow):
            self.search.note_served(caller.tenant, tool.contract.key, request.request)
        return reply

    async def _prepare_undo(self, caller: Caller, request: ToolCall) -> UndoReply:
        if isinstance(write := await self._earlier_write(caller, request), Raised):
            return write
        if (undo := self._catalogue.tools.get(write.contract.undo or "")) is None:
            return Raised(f"Tool {request.tool!r} no longer has an undo.", "no_undo", "fatal")
        return await prepare_undo(self._ledger.lookup, write, undo.contract)

    async def _release(self, caller: Caller, request: ToolCall) -> Raised | None:
        if isinstance(write := await self._earlier_write(caller, request), Raised):
            return write
        await release_once(self._store, write)
        return None

    async def _earlier_write(self, caller: Caller, request: ToolCall) -> CheckedCall | Raised:
        if isinstance(tool := await self._tool_for(caller, request), Raised):
            return tool
        try:
            return CheckedCall.checked(caller, request, tool)
        except InputError as error:  # Its contract has changed since the write.
            return Raised(str(error), "invalid_arguments", "fatal")

    async def _tool_for(self, caller: Caller, request: ToolCall) -> Tool | Raised:
        try:
            full = await self._directory.resolve(request.tool, caller.app)
        except AmbiguousName as error:
            return Raised(str(error), error.code, "fatal")
        if full and full.app != self.manifest.app:
            raise ServiceError(
                f"Tool {full.name!r} belongs to app {full.app!r}, whose tool service is not running.", code=UNAVAILABLE
            )
        if full is None or (tool := self._catalogue.tools.get(full.name)) is None:
            return await self._unknown(caller, request.tool)
        if full.name not in self._catalogue.served:
            raise ServiceError(f"No tool service that hosts {request.tool!r} is running.", code=UNAVAILABLE)
        return tool

    async def _unknown(self, caller: Caller, name: str) -> Raised:
        if left_out := self._catalogue.left_out.get(name.removeprefix(f"{self.manifest.app}.")):
            return Raised(left_out.reason, "unknown_tool", "fatal")
        known = [spec.name for spec in visible(named(await self._directory.read(), caller.app).values(), caller)]
        message = f"There is no tool {shorten(name, 200)!r}. {nearest(name, known)}"
        if awaited := " ".join(self._catalogue.awaited.values()):
            return Raised(f"{message} {awaited}", "unknown_tool", "transient")
        return Raised(message, "unknown_tool", "fatal")

    async def _switch(self, caller: Caller, request: Switch) -> None:
        tools = await self._directory.read()
        if (full := tools.resolve(request.tool)) is None or (spec := tools.things[full]) is None:
            known = [spec.name for spec in named(tools, "").values()]
            raise InputError(f"There is no tool {shorten(request.tool, 200)!r}. {nearest(request.tool, known)}")
        if request.position == "fallback" and not spec.fallback:
            raise InputError(f"Tool {request.tool!r} has no fallback. Give it one, or switch it off.")
        await self._breakers.switch(self._catalogue.keys.of(full)[0], request.position)
        log.info("A tool was switched.", tool=request.tool, position=request.position, by=caller.user)

    async def _health(self, caller: Caller, request: None) -> list[ToolHealth]:
        circuits, histograms = await self._breakers.read(), await self._latencies.read()
        report = []
        for full, spec in sorted(named(await self._directory.read(), "").items(), key=lambda it: it[1].name):
            key = self._catalogue.keys.of(full)[0]
            circuit, times = circuits.get(key, Circuit()), histograms.get(key, LatencyHistogram())
            p99 = times.quantile(0.99)
            report.append(
                ToolHealth(
                    spec.name,
                    spec,
                    circuit.breaker,
                    circuit.switch,
                    times.tries,
                    times.failures,
                    p50_seconds=times.quantile(0.5),
                    p99_seconds=p99,
                    timeout_seconds=spec.timeout_seconds or self._settings.tools.timeout_seconds,
                    suggested_timeout_seconds=2 * p99 if p99 and times.tries >= _TRIES_FOR_A_SUGGESTION else None,
                )
            )
        return report

    async def _save(self) -> None:
        await self._latencies.save()
        await self._stale.save()
        if (manifest := self.manifest) is not self._registered:
            await registrations.register(self._store, self._ledger.lease.instance, manifest)
            self._registered = manifest

    async def _expire(self) -> None:
        self._registered = None
        await registrations.running(self._store)
        await self._stale.expire()

    async def _deregister(self) -> None:
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(2):
                await self._latencies.save()
                await self._stale.save()
                await registrations.deregister(self._store, self._ledger.lease.instance)

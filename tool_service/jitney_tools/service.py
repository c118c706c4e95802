"""The tool service, as its host sees it: handlers to put on the bus, and a manifest to announce."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Self

import structlog

from jitney_core.background import stop_tasks
from jitney_core.bus import Bus
from jitney_core.errors import InputError, ServiceError, Unreachable, nearest, shorten
from jitney_core.manifest import Manifest
from jitney_core.services import tools as operations
from jitney_core.services.operations import UNAVAILABLE, Caller, Handlers, Requester
from jitney_core.services.tools import Raised, Returned, Switch, ToolCall, ToolHealth, ToolReply
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.upkeep import repeat
from jitney_tools.catalogue import ToolCatalogue
from jitney_tools.discovery import roll
from jitney_tools.discovery.directory import Directory, visible
from jitney_tools.discovery.search import Search
from jitney_tools.ledger import Ledger
from jitney_tools.pipeline import Pipeline
from jitney_tools.protection.breakers import Breakers, Circuit
from jitney_tools.protection.latency import Histogram, Latencies
from jitney_tools.protection.limits import Limits
from jitney_tools.results.escalations import Escalations
from jitney_tools.results.pages import Pages
from jitney_tools.results.stale import StaleResults
from jitney_tools.runs import Interceptor
from jitney_tools.sources import Tool
from jitney_tools.sources.gathering import gathered
from jitney_tools.tries import Tries
from jitney_tools.writes import Writes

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
        self.search = Search(self._directory, store, settings)
        self._ledger = Ledger(bus, store, settings)
        self._breakers = Breakers(store, settings.tools.breaker_seconds)
        self._limits = Limits(store, self._ledger.lease, self._breakers, settings.tools.max_waiting)
        self._latencies = Latencies(store)
        self._stale = StaleResults(store)
        pages = Pages(store, settings.retention_seconds)
        self.writes = Writes(settings.lease_seconds)
        tries = Tries(
            self._ledger, self._breakers, self._limits, self._latencies, self.writes, settings, self.interceptors
        )
        self._pipeline = Pipeline(catalogue, tries, self._stale, pages, Escalations(store, bus.partitions))
        self._signed: Manifest | None = None
        self._stack = AsyncExitStack()
        self.handlers: Handlers = {
            operations.CALL: self._call,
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
            await stack.enter_async_context(self._sources)
            stack.push_async_callback(self._sign_off)
            stack.push_async_callback(self._breakers.close)
            await stack.enter_async_context(self._ledger)
            stack.push_async_callback(self._limits.close)
            chores = [
                repeat(_SAVE_SECONDS, self._save),
                repeat(_SAVE_SECONDS, self.search.learn),
                repeat(roll.RENEWAL_SECONDS, self._tidy),
            ]
            stack.push_async_callback(stop_tasks, *map(asyncio.create_task, chores))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _call(self, caller: Caller, request: ToolCall) -> ToolReply:
        if (tool := self._catalogue.tools.get(request.tool)) is None:
            return await self._unknown(caller, request.tool)
        if request.tool not in self._catalogue.served:
            raise ServiceError(f"No tool service that hosts {request.tool!r} is running.", code=UNAVAILABLE)
        reply = await self._pipeline.answer(caller, request, tool)
        if isinstance(reply, Returned) and not (reply.review or caller.shadow):
            self.search.note_served(caller.tenant, request.tool, request.request)
        return reply

    async def _unknown(self, caller: Caller, name: str) -> Raised:
        owners = {tool.name: manifest.app for manifest in await self._directory.other_apps() for tool in manifest.tools}
        if name in owners:
            raise ServiceError(
                f"Tool {name!r} belongs to app {owners[name]!r}, whose tool service is not running.", code=UNAVAILABLE
            )
        known = [spec.name for spec in visible((await self._directory.specs()).values(), caller, None)]
        message = f"There is no tool {shorten(name, 200)!r}. {nearest(name, known)}"
        if awaited := " ".join(self._catalogue.awaited.values()):
            return Raised(f"{message} {awaited}", "unknown_tool", "transient")
        return Raised(message, "unknown_tool", "fatal")

    async def _switch(self, caller: Caller, request: Switch) -> None:
        specs = await self._directory.specs()
        if request.tool not in specs:
            raise InputError(f"There is no tool {shorten(request.tool, 200)!r}. {nearest(request.tool, specs)}")
        if request.position == "fallback" and not specs[request.tool].fallback:
            raise InputError(f"Tool {request.tool!r} has no fallback. Give it one, or switch it off.")
        await self._breakers.switch(request.tool, request.position)
        log.info("A tool was switched.", tool=request.tool, position=request.position, by=caller.user)

    async def _health(self, caller: Caller, request: None) -> list[ToolHealth]:
        circuits, histograms = await self._breakers.read(), await self._latencies.read()
        report = []
        for name, spec in sorted((await self._directory.specs()).items()):
            circuit, times = circuits.get(name, Circuit()), histograms.get(name, Histogram())
            p99 = times.quantile(0.99)
            report.append(
                ToolHealth(
                    name,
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
        if (manifest := self.manifest) is not self._signed:
            await roll.sign(self._store, self._ledger.lease.instance, manifest)
            self._signed = manifest

    async def _tidy(self) -> None:
        self._signed = None
        await roll.running(self._store)
        await self._stale.expire()

    async def _sign_off(self) -> None:
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(2):
                await self._latencies.save()
                await self._stale.save()
                await roll.strike(self._store, self._ledger.lease.instance)

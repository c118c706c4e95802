"""The tool service, as its host sees it: handlers to put on the bus, and a manifest to announce."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

from jitney_core.bus import Bus
from jitney_core.errors import ServiceError, nearest, shorten
from jitney_core.journal.tables import MANIFESTS
from jitney_core.manifest import Manifest
from jitney_core.services.operations import UNAVAILABLE, Caller, Handlers
from jitney_core.services.tools import CALL, Raised, ToolCall, ToolReply
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_tools.catalogue import ToolCatalogue
from jitney_tools.ledger import Ledger
from jitney_tools.pipeline import Pipeline
from jitney_tools.sources import Tool

_unpack = lru_cache(maxsize=64)(Manifest.unpack)


class ToolService:
    def __init__(
        self, app: str, version: str, tools: Sequence[Tool], *, bus: Bus, store: Store, settings: Settings
    ) -> None:
        self.handlers: Handlers = {CALL: self._call}
        self._store = store
        self._catalogue = ToolCatalogue(app, version)
        self._catalogue.offer(f"app {app!r}", tools)
        self._ledger = Ledger(bus, store, settings)
        self._pipeline = Pipeline(self._ledger, settings)

    @property
    def manifest(self) -> Manifest:
        return self._catalogue.manifest

    async def __aenter__(self) -> Self:
        await self._ledger.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._ledger.__aexit__()

    async def _call(self, caller: Caller, request: ToolCall) -> ToolReply:
        if tool := self._catalogue.tools.get(request.tool):
            return await self._pipeline.answer(caller, request, tool)
        return await self._unknown(request.tool)

    async def _unknown(self, name: str) -> Raised:
        [rows] = await self._store.rows([MANIFESTS])
        others = [manifest for row in rows.values() if (manifest := _unpack(row)).app != self.manifest.app]
        owners = {tool.name: manifest.app for manifest in others for tool in manifest.tools}
        if name in owners:
            raise ServiceError(
                f"Tool {name!r} belongs to app {owners[name]!r}, whose tool service is not running.", code=UNAVAILABLE
            )
        known = self._catalogue.tools.keys() | owners.keys()
        return Raised(f"There is no tool {shorten(name, 200)!r}. {nearest(name, known)}", "unknown_tool", "fatal")

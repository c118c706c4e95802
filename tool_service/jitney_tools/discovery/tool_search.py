"""The operations that tell a caller which tools it has."""

import asyncio
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from jitney_core.errors import InputError
from jitney_core.plans.manifest import ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.services.tools import Describe, Find
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_tools.discovery.directory import Directory, named, visible
from jitney_tools.registry.catalogue import ToolCatalogue

if TYPE_CHECKING:
    from jitney_tools.discovery.ranker import ToolRanker

_MOST_UNLEARNED = 200


class ToolSearch:
    def __init__(self, catalogue: ToolCatalogue, directory: Directory, store: Store, settings: Settings) -> None:
        self._catalogue = catalogue
        self._directory = directory
        self._store = store
        self._settings = settings
        self._unlearned: dict[tuple[str, str, str], None] = {}
        self._learning = asyncio.Lock()

    async def describe(self, caller: Caller, request: Describe) -> list[ToolSpec]:
        specs = named(await self._directory.read(), caller.app, request.names)
        return sorted(visible(specs.values(), caller), key=lambda spec: spec.name)

    async def find(self, caller: Caller, request: Find) -> list[ToolSpec]:
        if not request.query.strip():
            raise InputError("The query is blank. Say in a few words what the tool should do.")
        if request.k < 1:
            raise InputError(f"k is {request.k}. Give a whole number, 1 or more.")
        tools = await self._directory.read()
        wanted = named(tools, caller.app, request.among)
        if next(visible(wanted.values(), caller), None) is None:
            return []
        # One index, of every app's tools under their bare names, serves all callers.
        specs = {full: spec for full, spec in tools.things.items() if spec}
        keys = {self._catalogue.keys.of(full)[0]: full for full in specs}
        ranked = await self._ranker.rank(caller.tenant, request.query, {key: specs[full] for key, full in keys.items()})
        best = (wanted[keys[key]] for key in ranked if keys[key] in wanted)
        return list(islice(visible(best, caller), min(request.k, len(wanted))))

    def note_served(self, tenant: str, key: str, request: str) -> None:
        """Queue the request for `learn`, so that no call waits for it. Once the queue is full, requests are dropped."""
        if request.strip() and len(self._unlearned) < _MOST_UNLEARNED:
            self._unlearned[tenant, key, request] = None

    async def learn(self) -> None:
        """On return, `find` knows of every request that was noted."""
        async with self._learning:
            unlearned, self._unlearned = self._unlearned, {}
            for lesson in unlearned:
                await self._ranker.learn(*lesson)

    @cached_property
    def _ranker(self) -> "ToolRanker":
        from jitney_tools.discovery.ranker import ToolRanker

        return ToolRanker(self._store, self._settings.embedding)

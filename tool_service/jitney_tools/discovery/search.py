"""The operations that tell a caller which tools it has."""

import asyncio
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from jitney_core.errors import InputError
from jitney_core.manifest import ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.services.tools import Describe, Find
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_tools.discovery.directory import Directory, visible

if TYPE_CHECKING:
    from jitney_tools.discovery.finder import Finder

_MOST_UNLEARNED = 200


class Search:
    def __init__(self, directory: Directory, store: Store, settings: Settings) -> None:
        self._directory = directory
        self._store = store
        self._settings = settings
        self._unlearned: dict[tuple[str, str, str], None] = {}
        self._learning = asyncio.Lock()

    async def describe(self, caller: Caller, request: Describe) -> list[ToolSpec]:
        specs = await self._directory.specs()
        return sorted(visible(specs.values(), caller, request.names), key=lambda spec: spec.name)

    async def find(self, caller: Caller, request: Find) -> list[ToolSpec]:
        if not request.query.strip():
            raise InputError("The query is blank. Say in a few words what the tool should do.")
        if request.k < 1:
            raise InputError(f"k is {request.k}. Give a whole number, 1 or more.")
        specs = list((await self._directory.specs()).values())
        if next(visible(specs, caller, request.among), None) is None:
            return []
        ranked = await self._finder.rank(caller.tenant, request.query, specs)
        return list(islice(visible(ranked, caller, request.among), min(request.k, len(specs))))

    def note_served(self, tenant: str, tool: str, request: str) -> None:
        """Nobody waits for the learning. Under load, it makes do with a sample."""
        if request.strip() and len(self._unlearned) < _MOST_UNLEARNED:
            self._unlearned[tenant, tool, request] = None

    async def learn(self) -> None:
        """On return, `find` knows of every request that was noted."""
        async with self._learning:
            unlearned, self._unlearned = self._unlearned, {}
            for lesson in unlearned:
                await self._finder.learn(*lesson)

    @cached_property
    def _finder(self) -> "Finder":
        from jitney_tools.discovery.finder import Finder

        return Finder(self._store, self._settings.embedding)

"""The tools of the whole namespace: this instance's own, and other apps' as the store knows them."""

import asyncio
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec.structs import replace

from jitney_core.errors import Unreachable
from jitney_core.plans.manifest import Manifest, ToolSpec, tools_in
from jitney_core.plans.names import FullName, Names
from jitney_core.services.operations import Caller
from jitney_core.services.tools import may_ever_call
from jitney_core.store import Store
from jitney_core.tasks.repository import read_packed_manifests
from jitney_tools.registry import registrations
from jitney_tools.registry.catalogue import ToolCatalogue

_STORE_WAIT_SECONDS = 0.5

_unpack = lru_cache(maxsize=64)(Manifest.unpack)

Tools = Names[ToolSpec | None]
"""A tool has no contract here until a supervisor has heard from its service."""


class Directory:
    def __init__(self, catalogue: ToolCatalogue, store: Store) -> None:
        self._catalogue = catalogue
        self._store = store
        self._rows: dict[str, bytes] = {}
        self._running: set[FullName] = set()
        self._built: tuple[object, Tools] | None = None

    async def read(self) -> Tools:
        self._rows, instances = await asyncio.gather(
            read_packed_manifests(self._store), registrations.running(self._store)
        )
        self._running = {FullName(it.app, name) for it in instances for name in it.digests}
        return self._last_read()

    async def resolve(self, name: str, home: str) -> FullName | None:
        """Raises `AmbiguousName`. A call to one of this app's tools goes on working while the store is down."""
        app, own = self._catalogue.manifest.app, self._catalogue.tools
        if home == app and name in own:
            return FullName(app, name)
        try:
            is_own = name in own or name.removeprefix(f"{app}.") in own
            async with asyncio.timeout(_STORE_WAIT_SECONDS if is_own else None):
                await self.read()
        except (Unreachable, TimeoutError):
            if not is_own:
                raise
        return self._last_read().resolve(name, home)

    def _last_read(self) -> Tools:
        own = self._catalogue.manifest
        sources = (own, self._rows, self._running)
        if self._built is None or self._built[0] != sources:
            known = dict.fromkeys(self._running) | tools_in(map(_unpack, self._rows.values()))
            tools = {full: spec for full, spec in known.items() if full.app != own.app}
            tools |= {FullName(own.app, name): tool.contract.spec for name, tool in self._catalogue.tools.items()}
            self._built = sources, Names("tool", tools)
        return self._built[1]


def named(tools: Tools, home: str, wanted: list[str] | None = None) -> dict[FullName, ToolSpec]:
    """Contracts, each under a name that means it to the app `home`. Raises `AmbiguousName`.

    `wanted` holds names and patterns. A tool that is asked for by its full name, or as `billing.*`, keeps that name.
    """
    names: dict[FullName, str] = {}
    for pattern in ["*"] if wanted is None else wanted:
        if "*" not in pattern:
            if full := tools.resolve(pattern, home):
                names.setdefault(full, pattern)
            continue
        for full in tools.things:
            if fnmatchcase(shortest := tools.shortest(full, home), pattern):
                names.setdefault(full, shortest)
            elif pattern.startswith(f"{full.app}.") and fnmatchcase(str(full), pattern):
                names.setdefault(full, str(full))
    return {full: replace(spec, name=name) for full, name in names.items() if (spec := tools.things[full])}


def visible(specs: Iterable[ToolSpec], caller: Caller) -> Iterator[ToolSpec]:
    """Lazily, since a search needs only the first few, and each may have a rule to decide."""
    return (spec for spec in specs if may_ever_call(spec.allow, caller))

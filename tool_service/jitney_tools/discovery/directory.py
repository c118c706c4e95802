"""The contracts of the whole namespace: this instance's own, and other apps' as supervisors remember them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from jitney_core.journal.tables import MANIFESTS
from jitney_core.manifest import Manifest, ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.services.permissions import may_ever_call
from jitney_core.store import Store
from jitney_tools.catalogue import ToolCatalogue

_unpack = lru_cache(maxsize=64)(Manifest.unpack)


class Directory:
    def __init__(self, catalogue: ToolCatalogue, store: Store) -> None:
        self._catalogue = catalogue
        self._store = store

    async def other_apps(self) -> list[Manifest]:
        own = self._catalogue.manifest.app
        [rows] = await self._store.rows([MANIFESTS])
        return [manifest for _, row in sorted(rows.items()) if (manifest := _unpack(row)).app != own]

    async def specs(self) -> dict[str, ToolSpec]:
        others = {spec.name: spec for manifest in await self.other_apps() for spec in manifest.tools}
        return others | {name: tool.contract.spec for name, tool in self._catalogue.tools.items()}


def visible(specs: Iterable[ToolSpec], caller: Caller, names: list[str] | None) -> Iterator[ToolSpec]:
    """Lazily, since a search needs only the first few, and each may have a rule to decide."""
    wanted = None if names is None else set(names)
    return (spec for spec in specs if (wanted is None or spec.name in wanted) and may_ever_call(spec.allow, caller))

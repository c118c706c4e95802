"""A dry run of routing: the supervisor's own router, on the playbooks that supervisors know."""

from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.model import Playbook
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import read_packed_manifests
from jitney_supervisor.routing.route import Route
from jitney_supervisor.routing.router import Router


class DryRouter:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._router = Router(store, settings)
        self._rows: dict[str, bytes] = {}
        self._playbooks: list[Playbook] = []

    async def route(self, text: str) -> Route:
        rows = await read_packed_manifests(self._store)
        if rows != self._rows:
            catalogue = Catalogue(map(Manifest.unpack, rows.values()))
            self._rows, self._playbooks = rows, list(catalogue.playbooks.values())
        return await self._router.route(text, self._playbooks)

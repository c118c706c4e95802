"""The `once` records that other apps hold for a tool of the same name.

While another app serves its tool, the two are different tools, and each writes for itself. Once it no longer does, that
app may have been renamed to this one, or its tool moved here. Only a person can tell, so a person is asked.
"""

from jitney_core.plans.names import FullName
from jitney_core.store import Change, Store, Table
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.ledger.entries import LedgerEntry, once_places_of
from jitney_tools.registry import registrations
from jitney_tools.registry.catalogue import ToolCatalogue


class OtherApps:
    def __init__(self, catalogue: ToolCatalogue, store: Store) -> None:
        self._catalogue = catalogue
        self._store = store

    async def left_behind(self, call: CheckedCall) -> tuple[str, LedgerEntry] | None:
        """An app that no longer serves the tool, and its record for the call's `once` value."""
        name, keys = call.contract.name, self._catalogue.keys
        if not once_places_of(call, call.contract.keys):
            return None
        found = [
            (app, row)
            for app in sorted(await self._other_apps(name))
            for row in await self._store.get(once_places_of(call, keys.of(FullName(app, name))))
            if row
        ]
        if not found:
            return None
        serving = {instance.app for instance in await registrations.running(self._store) if name in instance.digests}
        return next(((app, LedgerEntry.decode(row)) for app, row in found if app not in serving), None)

    async def _other_apps(self, name: str) -> set[str]:
        """This app is added to the list here, before its first record. Unlike a manifest, the row outlasts the app."""
        app, table = self._catalogue.manifest.app, Table("tools", f"once-apps:{name}")
        [apps] = await self._store.rows([table])
        if app not in apps:
            await self._store.commit(Change(table.shard).put(table, app, b"1"))
        return {*apps, *self._catalogue.keys.first_owners(name)} - {app}

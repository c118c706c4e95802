"""A real store that one process can lose its way to, while the others keep theirs."""

from jitney_core.errors import Unreachable
from jitney_core.store import open_store

_REQUESTS = ("get", "rows", "scan", "count", "commit", "probe")


class Severable:
    def __init__(self, store):
        self.is_cut = False
        self._store = store

    @classmethod
    def opener(cls, opened):
        """Stands in for `open_store`, and adds each store to `opened`."""

        async def open_severable(*arguments, **options):
            opened.append(cls(await open_store(*arguments, **options)))
            return opened[-1]

        return open_severable

    def __getattr__(self, name):
        return _refuse if self.is_cut and name in _REQUESTS else getattr(self._store, name)


async def _refuse(*_, **__):
    raise Unreachable("The way to the store is cut.")

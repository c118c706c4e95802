"""What each tool has served well, for each tenant: one summed vector and the commonest word stems, never the text."""

import uuid
from collections import Counter
from functools import partial

import msgspec
import numpy as np
from msgspec import Struct, field

from jitney_core.store import Change, Store, Table, rows
from jitney_tools.contracts.normalisation import digest
from jitney_tools.discovery.index import Profile

_VERSIONS = Table("served", "versions")
_REMEMBERED_REQUESTS = 32
_REMEMBERED_TERMS = 200


class _Served(Struct):
    recent: list[str] = field(default_factory=list)
    """Digests, so that a repeat teaches nothing."""
    terms: dict[str, int] = field(default_factory=dict)
    embedder: str = ""
    vector: bytes = b""


class ServedRequests:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(self, tenant: str, tool: str, request: str, profile: Profile, embedder: str) -> None:
        change = partial(_with_request, digest([tenant, request])[:12], profile, embedder)
        before, after = await rows.update(self._store, _table(tenant), tool, _Served(), change)
        if after != before:
            await self._store.commit(Change(_VERSIONS.shard).put(_VERSIONS, tenant, uuid.uuid4().bytes))

    async def version(self, tenant: str) -> bytes | None:
        """None until the tenant has been served."""
        [version] = await self._store.get([(_VERSIONS, tenant)])
        return version

    async def profiles(self, tenant: str, embedder: str) -> dict[str, Profile]:
        [found] = await self._store.rows([_table(tenant)])
        return {tool: _profile(msgspec.json.decode(row, type=_Served), embedder) for tool, row in found.items()}


def _table(tenant: str) -> Table:
    return Table(_VERSIONS.shard, f"tenant:{tenant}")


def _profile(served: _Served, embedder: str) -> Profile:
    is_comparable = served.vector and served.embedder == embedder
    return Profile(Counter(served.terms), np.frombuffer(served.vector, np.float32) if is_comparable else None)


def _with_request(mark: str, request: Profile, embedder: str, served: _Served) -> _Served:
    if mark in served.recent:
        return served
    terms, vector = _profile(served, embedder)
    if terms.total() > 4 * _REMEMBERED_TERMS:  # Old requests fade, and never drown out the contract.
        terms = Counter({term: count // 2 for term, count in terms.items()})
    recent = [*served.recent, mark][-_REMEMBERED_REQUESTS:]
    commonest = dict((request.terms + terms).most_common(_REMEMBERED_TERMS))
    if request.vector is None:
        return _Served(recent, commonest, served.embedder, served.vector)
    fading = 1 - 1 / _REMEMBERED_REQUESTS if len(recent) == _REMEMBERED_REQUESTS else 1
    total = request.vector if vector is None else request.vector + fading * vector
    return _Served(recent, commonest, embedder, total.astype(np.float32).tobytes())

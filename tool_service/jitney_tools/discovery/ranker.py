"""`find`: keeps an index of the contracts up to date, and one for each tenant whose requests it has learned from."""

import asyncio
import uuid
from collections import Counter, OrderedDict
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import numpy as np
import structlog
from msgspec import Struct, field

from jitney_core.plans.manifest import ToolSpec
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.store import Change, Store, Table, rows
from jitney_core.text.embedding import EmbedderUnavailable, load_embedder
from jitney_core.text.embedding.supplements import MULTILINGUAL, load_supplement
from jitney_core.text.language import is_foreign
from jitney_core.text.words import terms
from jitney_core.values.functions import in_thread
from jitney_tools.contracts.normalisation import digest
from jitney_tools.discovery.index import Profile, ToolIndex, text_of

log = structlog.get_logger()

_TENANTS_INDEXED = 32
_CHARACTERS = 8_000
_VERSIONS = Table("served", "versions")
"""By tenant. A row changes whenever its tenant's index must be rebuilt, and is absent until a request is learned."""
_REMEMBERED_REQUESTS = 32
_REMEMBERED_TERMS = 200

_is_foreign = lru_cache(10_000)(is_foreign)


class _Built(NamedTuple):
    specs: list[tuple[str, ToolSpec]]
    embedder: str
    version: bytes | None
    tools: ToolIndex


class ToolRanker:
    def __init__(self, store: Store, settings: EmbeddingSettings) -> None:
        self._settings = settings
        self._store = store
        self._profiles: dict[tuple[str, str], Profile] = {}
        self._built: OrderedDict[tuple[str | None, bool], _Built] = OrderedDict()
        self._building = asyncio.Lock()
        self._warned = False

    async def rank(self, tenant: str, query: str, by_key: dict[str, ToolSpec]) -> list[str]:
        """The tools' keys, best first."""
        specs = list(by_key.items())
        query = query[:_CHARACTERS]
        foreign = is_foreign(query)
        reading = self._read(query, foreign)
        (asked, embedder), [version] = await asyncio.gather(reading, self._store.get([(_VERSIONS, tenant)]))
        async with self._building:
            index = await self._index(tenant, version, specs, embedder, foreign)
        across = {} if foreign else await self._cosines_of_foreign_tools(query, specs)
        return [specs[row][0] for row in index.rank(query, asked.vector, across)]

    async def learn(self, tenant: str, key: str, request: str) -> None:
        profile, embedder = await self._read(request, is_foreign(request))
        change = partial(_with_request, digest([tenant, request])[:12], profile, embedder)
        before, after = await rows.update(self._store, _table(tenant), key, _Served(), change)
        if after != before:
            await self._store.commit(Change(_VERSIONS.shard).put(_VERSIONS, tenant, uuid.uuid4().bytes))

    async def _cosines_of_foreign_tools(self, query: str, specs: list[tuple[str, ToolSpec]]) -> dict[int, float]:
        """By row. The multilingual model reads only these for an English query, since it reads English less well."""
        if not (tools := {row: spec for row, (_, spec) in enumerate(specs) if _is_foreign(spec.description)}):
            return {}
        asked, embedder = await self._read(query, foreign=True)
        async with self._building:
            profiles = await self._contract_profiles(list(tools.values()), embedder, foreign=True)
        return {
            row: float(profile.vector @ asked.vector)
            for row, profile in zip(tools, profiles, strict=True)
            if profile.vector is not None and asked.vector is not None
        }

    async def _index(
        self, tenant: str, version: bytes | None, specs: list[tuple[str, ToolSpec]], embedder: str, foreign: bool
    ) -> ToolIndex:
        key = tenant if version else None, foreign
        built = self._built.get(key)
        if built is None or (built.specs, built.embedder, built.version) != (specs, embedder, version):
            contracts = await self._contract_profiles([spec for _, spec in specs], embedder, foreign)
            texts = {text_of(spec) for _, spec in specs}
            self._profiles = {read: profile for read, profile in self._profiles.items() if read[1] in texts}
            [found] = await self._store.rows([_table(tenant)]) if version else [{}]
            served = {tool: _profile(msgspec.json.decode(row, type=_Served), embedder) for tool, row in found.items()}
            profiles = [
                profile.with_served(served[tool]) if tool in served else profile
                for (tool, _), profile in zip(specs, contracts, strict=True)
            ]
            index = await in_thread(lambda: ToolIndex(profiles), "tool index")
            self._built[key] = built = _Built(specs, embedder, version, index)
        self._built.move_to_end(key)
        if len(self._built) > _TENANTS_INDEXED:
            self._built.popitem(last=False)
        return built.tools

    async def _contract_profiles(self, specs: list[ToolSpec], embedder: str, foreign: bool) -> list[Profile]:
        keys = [(embedder, text_of(spec)) for spec in specs]
        for key in keys:  # One at a time, so that a caller who gives up leaves the work so far for the next.
            if key not in self._profiles:
                profile, used = await self._read(key[1], foreign)
                if used != embedder:
                    return [Profile(Counter(terms(text)), None) for _, text in keys]
                self._profiles[key] = profile
        return [self._profiles[key] for key in keys]

    async def _read(self, text: str, foreign: bool) -> tuple[Profile, str]:
        """The text's profile, and the identity of its embedder, which is empty if there are only words."""

        def read() -> tuple[Profile, str]:
            counts = Counter(terms(text[:_CHARACTERS]))
            try:
                multilingual = load_supplement(self._settings, MULTILINGUAL) if foreign else None
                embedder = multilingual or load_embedder(self._settings)
                return Profile(counts, embedder.embed([text])[0]), embedder.identity
            except EmbedderUnavailable as error:
                if not self._warned:
                    self._warned = True
                    log.warning("Tools are being found by keywords alone.", reason=str(error))
                return Profile(counts, None), ""

        return await in_thread(read, "tool finder")


async def forget_requests(store: Store, tenant: str) -> None:
    """All of the tenant's, since the sums cannot be told apart by user. They are learned again from later calls."""
    if await store.count(_table(tenant)):
        await store.commit(Change(_VERSIONS.shard).drop(_table(tenant)).put(_VERSIONS, tenant, uuid.uuid4().bytes))


class _Served(Struct):
    """The requests that a tool has served for one tenant, as a summed vector and word stems, never as text."""

    recent: list[str] = field(default_factory=list)
    """Digests of the latest requests, so that a repeated one is not counted twice."""
    terms: dict[str, int] = field(default_factory=dict)
    embedder: str = ""
    vector: bytes = b""
    before: dict[str, bytes] = field(default_factory=dict)
    """The vector of the embedder before this one, since requests may come in two languages by turns."""


def _table(tenant: str) -> Table:
    return Table(_VERSIONS.shard, f"tenant:{tenant}")


def _profile(served: _Served, embedder: str) -> Profile:
    vector = served.vector if served.embedder == embedder else served.before.get(embedder)
    return Profile(Counter(served.terms), np.frombuffer(vector, np.float32) if vector else None)


def _with_request(mark: str, request: Profile, embedder: str, served: _Served) -> _Served:
    if mark in served.recent:
        return served
    terms, vector = _profile(served, embedder)
    if terms.total() > 4 * _REMEMBERED_TERMS:  # Old requests fade, and never drown out the contract.
        terms = Counter({term: count // 2 for term, count in terms.items()})
    recent = [*served.recent, mark][-_REMEMBERED_REQUESTS:]
    commonest = dict((request.terms + terms).most_common(_REMEMBERED_TERMS))
    if request.vector is None:
        return _Served(recent, commonest, served.embedder, served.vector, served.before)
    fading = 1 - 1 / _REMEMBERED_REQUESTS if len(recent) == _REMEMBERED_REQUESTS else 1
    total = request.vector if vector is None else request.vector + fading * vector
    before = served.before if served.embedder in (embedder, "") else {served.embedder: served.vector}
    return _Served(recent, commonest, embedder, total.astype(np.float32).tobytes(), before)

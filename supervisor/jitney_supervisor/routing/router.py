"""Choosing a playbook for free text. All the computing is done in threads, away from the caller's event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import structlog
from msgspec.structs import replace

from jitney_core.errors import Unreachable
from jitney_core.plans.model import Playbook
from jitney_core.process import clock
from jitney_core.process.background import settle
from jitney_core.settings import Settings
from jitney_core.store import Change, Store, Table
from jitney_core.text.embedding import Embedder, EmbedderUnavailable, load_embedder
from jitney_core.text.embedding.supplements import MULTILINGUAL, load_supplement
from jitney_core.text.language import is_foreign
from jitney_core.values.functions import in_thread
from jitney_supervisor.routing.examples import Examples
from jitney_supervisor.routing.feedback import FeedbackStore
from jitney_supervisor.routing.learning import Learning, Trained
from jitney_supervisor.routing.reader import Languages, Reader, load_reader
from jitney_supervisor.routing.route import Route

if TYPE_CHECKING:
    from jitney_supervisor.routing.classifier import Classifier, Ranking

_log = structlog.get_logger()

CLASSIFIERS = Table("routing", "classifiers")
TRAINED_AT = Table("routing", "trained-at")
KEPT = 6
"""Classifiers in the store. During a deploy, old and new catalogues are both in use, each in several languages."""

VERSION = 4
"""Raise it with any change to what a classifier learns or how it is packed, so that stored ones are passed over."""

_BATCH = 32  # The first text of a burst should not wait for the last.
_CANDIDATES = 5


@dataclass(slots=True)
class _PendingRoute:
    text: str
    tenant: str
    playbooks: Sequence[Playbook]
    answer: asyncio.Future[Route]


class Router:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._waiting: list[_PendingRoute] = []
        self._serving: asyncio.Task[None] | None = None
        self._embedder: Embedder | None = None
        self._embedder_tried = False
        self._multilingual: asyncio.Future[Embedder | None] | None = None
        self._playbooks: Sequence[Playbook] | None = None
        self._examples = Examples([])
        self._trained: dict[Languages, Trained] = {}
        self._learning = Learning(FeedbackStore(store))

    async def route(self, text: str, playbooks: Sequence[Playbook], tenant: str = "") -> Route:
        """The first call, and the first after the examples change, waits for training or for the stored result."""
        await self._wait_for_multilingual(text)
        request = _PendingRoute(text, tenant, tuple(playbooks), asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._serving is None:
            self._serving = asyncio.create_task(self._serve(), name="routing")
        try:
            return await request.answer
        except asyncio.CancelledError:
            self._stop_if_unwanted()
            raise

    async def _wait_for_multilingual(self, text: str) -> None:
        """A text waits for that download before it joins the queue, where it would hold up the English ones."""
        if not (self._multilingual and self._multilingual.done()) and is_foreign(text):
            load = partial(load_supplement, self._settings.embedding, MULTILINGUAL)
            self._multilingual = self._multilingual or in_thread(load, "load-multilingual")
            await asyncio.shield(self._multilingual)

    def _stop_if_unwanted(self) -> None:
        if self._serving and all(request.answer.done() for request in reversed(self._waiting)):
            self._serving.cancel()
            self._serving = None
            self._waiting.clear()

    async def _serve(self) -> None:
        while self._waiting:
            playbooks = self._waiting[0].playbooks
            batch = list(takewhile(lambda request: request.playbooks == playbooks, self._waiting[:_BATCH]))  # noqa: B023
            await self._answer([request for request in batch if not request.answer.done()], playbooks)
            del self._waiting[: len(batch)]
        self._serving = None

    async def _answer(self, batch: list[_PendingRoute], playbooks: Sequence[Playbook]) -> None:
        try:
            if playbooks != self._playbooks:
                await self._read_catalogue(playbooks)
            routes = await self._route_all(batch)
        except Exception as error:
            for request in batch:
                settle(request.answer, error)
        else:
            for request, route in zip(batch, routes, strict=True):
                settle(request.answer, route)

    async def _route_all(self, batch: list[_PendingRoute]) -> list[Route]:
        examples = self._examples
        if not examples.names:
            return [Route(None, 0.0, [])] * len(batch)
        keys = [(request.tenant, examples.languages_with(request.text)) for request in batch]
        judges = {}
        for tenant, languages in dict.fromkeys(keys):
            trained = await self._trained_for(languages)
            taught = await self._learning.classifier(tenant, trained) if self._settings.routing.learn else None
            judges[tenant, languages] = trained, taught
        return await asyncio.to_thread(
            lambda: [
                self._choose(examples, request.text, *judges[key]) for request, key in zip(batch, keys, strict=True)
            ]
        )

    def _choose(self, examples: Examples, text: str, trained: Trained, taught: Classifier | None) -> Route:
        if not text.strip():
            return Route(None, 0.0, examples.names[:_CANDIDATES])
        rankings = trained.classifier.rank(text, trained.reader, taught)
        if (least := self._settings.routing.min_confidence) is None:
            least = rankings[0].evidence.usual_minimum
        routes = [_judge(examples, ranking, least) for ranking in rankings]
        shared, route = routes[0], routes[-1]
        if owner := examples.owner(text):
            return Route(owner, 1.0, list(dict.fromkeys([owner, *route.candidates]))[:_CANDIDATES])
        return replace(route, learned=route.playbook not in (None, shared.playbook))

    async def _read_catalogue(self, playbooks: Sequence[Playbook]) -> None:
        examples = await asyncio.to_thread(Examples, playbooks)
        if (examples.digest, examples.names) != (self._examples.digest, self._examples.names):
            self._trained = {}
        self._playbooks, self._examples = playbooks, examples

    async def _trained_for(self, languages: Languages) -> Trained:
        trained = self._trained.get(languages)
        if trained and not trained.reader.is_provisional:
            return trained
        await self._load_embedder()
        examples, settings = self._examples, self._settings.embedding
        reader = await in_thread(partial(load_reader, settings, self._embedder, languages), "load-reader")
        if not trained or reader != trained.reader:
            key = f"{VERSION}:{examples.digest}:{reader.identity}:{reader.spelling_share}"
            classifier = await self._load_stored(key) or await self._train(key, examples, reader)
            self._trained[languages] = Trained(examples, languages, reader, classifier)
        return self._trained[languages]

    async def _load_embedder(self) -> None:
        if self._embedder_tried:
            return
        try:
            self._embedder = await in_thread(partial(load_embedder, self._settings.embedding), "load-embedder")
        except EmbedderUnavailable as error:
            _log.warning("routing by keywords alone", reason=str(error))
        self._embedder_tried = True

    async def _load_stored(self, key: str) -> Classifier | None:
        try:
            [packed] = await self._store.get([(CLASSIFIERS, key)])
            return await asyncio.to_thread(_unpack, packed) if packed else None
        except (Unreachable, BadZipFile, EOFError, ValueError) as error:
            _log.warning("cannot read the stored router, so training again", reason=str(error))
            return None

    async def _train(self, key: str, examples: Examples, reader: Reader) -> Classifier:
        classifier = await in_thread(partial(_fit, examples, reader), "train-router")
        _log.info("router trained", playbooks=len(examples.names), examples=len(classifier.owners))
        change = Change(CLASSIFIERS.shard)
        try:
            [times] = await self._store.rows([TRAINED_AT])
            for old in sorted(times, key=lambda other: -float(times[other]))[KEPT - 1 :]:
                change.delete(CLASSIFIERS, old).delete(TRAINED_AT, old)
            change.put(CLASSIFIERS, key, await asyncio.to_thread(classifier.pack))
            await self._store.commit(change.put(TRAINED_AT, key, str(clock.now()).encode()))
        except Unreachable as error:
            _log.warning("cannot store the router, so a restart will train again", reason=str(error))
        return classifier


def _judge(examples: Examples, ranking: Ranking, min_confidence: float) -> Route:
    candidates, chance = [examples.names[index] for index in ranking.order[:_CANDIDATES]], ranking.evidence.confidence
    return Route(candidates[0] if chance >= min_confidence else None, chance, candidates)


# The classifier needs NumPy, which is imported only once there is text to route, and then not on the event loop.
def _fit(examples: Examples, reader: Reader) -> Classifier:
    from jitney_supervisor.routing.classifier import Classifier

    return Classifier.train(examples.learned, reader)


def _unpack(packed: bytes) -> Classifier:
    from jitney_supervisor.routing.classifier import Classifier

    return Classifier.unpack(packed)

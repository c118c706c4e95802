"""Keeps the classifiers of the tenants that routed lately in step with their feedback in the store."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import structlog

from jitney_core.errors import Unreachable
from jitney_supervisor.routing.examples import Examples
from jitney_supervisor.routing.feedback import Feedback, FeedbackStore
from jitney_supervisor.routing.reader import Languages, Reader

if TYPE_CHECKING:
    from jitney_supervisor.routing.classifier import Classifier

_log = structlog.get_logger()

_TENANTS_HELD = 64
_FIRST_FIT_SECONDS = 2
"""How long routing waits for a tenant's first fit. It never waits for a later one."""
_REST_FACTOR = 4
"""A tenant's next fit waits this many times as long as its last one took, so that fitting never fills a core."""


class Trained(NamedTuple):
    examples: Examples
    languages: Languages
    reader: Reader
    classifier: Classifier


@dataclass(slots=True)
class _Held:
    version: bytes | None = None
    classifier: Classifier | None = None
    fitting: Future[None] | None = None
    rests_until: float = 0.0

    @property
    def may_fit(self) -> bool:
        return (self.fitting is None or self.fitting.done()) and time.monotonic() >= self.rests_until


class Learning:
    def __init__(self, feedback: FeedbackStore) -> None:
        self._feedback = feedback
        self._held: OrderedDict[tuple[str, str, Languages, str], _Held] = OrderedDict()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="route-learning")

    async def classifier(self, tenant: str, trained: Trained) -> Classifier | None:
        """The last that was fitted, also while the store is down. None if the tenant has no feedback that applies."""
        key = tenant, trained.examples.digest, trained.languages, trained.reader.identity
        held = self._held.get(key) or _Held()
        with suppress(Unreachable):
            if held.may_fit and (version := await self._feedback.version(tenant)) != held.version:
                held.fitting = self._thread.submit(_fit, held, trained, await self._read(tenant, trained))
                is_first, held.version = held.version is None, version
                if is_first:
                    await asyncio.wait([asyncio.wrap_future(held.fitting)], timeout=_FIRST_FIT_SECONDS)
        if held.fitting:
            self._held[key] = held
            self._held.move_to_end(key)
        if len(self._held) > _TENANTS_HELD:
            self._held.popitem(last=False)
        return held.classifier

    async def _read(self, tenant: str, trained: Trained) -> list[Feedback]:
        """The feedback that applies, with its vectors. Those that are new are stored, so a restart finds them."""
        from jitney_supervisor.routing import corrections

        examples, languages, reader, _ = trained
        stored = await self._feedback.read(tenant)
        usable = await asyncio.to_thread(
            lambda: {
                task_id: it
                for task_id, it in stored.items()
                if it.playbook in examples.names and examples.languages_with(it.text) is languages
            }
        )
        if embedded := await asyncio.to_thread(corrections.with_vectors, usable, reader):
            await self._feedback.save_vectors(tenant, stored, embedded)
        return list((usable | embedded).values())


def _fit(held: _Held, trained: Trained, feedback: list[Feedback]) -> None:
    from jitney_supervisor.routing import corrections

    began = time.monotonic()
    try:
        held.classifier = corrections.fit(trained.classifier, trained.examples, feedback) if feedback else None
    except Exception:  # Nobody awaits this, and routing goes on by the examples.
        _log.exception("cannot learn from feedback on routes")
        held.classifier = None
    held.rests_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)

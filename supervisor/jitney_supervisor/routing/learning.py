"""Keeps the corrections of the tenants that routed lately in step with their feedback in the store."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from typing import TYPE_CHECKING, NamedTuple

from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_supervisor.routing.examples import Examples
from jitney_supervisor.routing.feedback import FeedbackStore
from jitney_supervisor.routing.reader import Languages, Reader

if TYPE_CHECKING:
    from jitney_supervisor.routing.classifier import Classifier

_TENANTS_HELD = 128
_REST_FACTOR = 4
"""After a fit, a tenant's corrections stand for this many times as long as it took, so that routing gets its turn."""


class Trained(NamedTuple):
    examples: Examples
    languages: Languages
    reader: Reader
    classifier: Classifier


class _Held(NamedTuple):
    version: bytes
    corrections: Classifier | None
    stands_until: float


class Learning:
    def __init__(self, feedback: FeedbackStore) -> None:
        self._feedback = feedback
        self._held: OrderedDict[tuple[str, str, Languages], _Held] = OrderedDict()

    async def corrections(self, tenant: str, trained: Trained) -> Classifier | None:
        """While the store is down, they are the last that were fitted."""
        key = tenant, trained.examples.digest, trained.languages
        held = self._held.get(key)
        try:
            if not held or clock.monotonic() >= held.stands_until:
                version = await self._feedback.version(tenant)
                if version and (not held or held.version != version):
                    held = self._held[key] = await self._fit(tenant, version, trained)
        except Unreachable:
            pass
        if not held:
            return None
        self._held.move_to_end(key)
        if len(self._held) > _TENANTS_HELD:
            self._held.popitem(last=False)
        return held.corrections

    async def _fit(self, tenant: str, version: bytes, trained: Trained) -> _Held:
        from jitney_supervisor.routing import corrections

        examples, languages, reader, shared = trained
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
        began, feedback = clock.monotonic(), list((usable | embedded).values())
        fitted = await asyncio.to_thread(corrections.fit, shared, examples.names, feedback) if feedback else None
        return _Held(version, fitted, clock.monotonic() + _REST_FACTOR * (clock.monotonic() - began))

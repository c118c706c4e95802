"""What a worker tells the supervisor about one attempt."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.errors import Unreachable
from jitney_core.models import Models
from jitney_core.plans.declarations import Declarations
from jitney_core.services.client import ServiceClient
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage, Report
from jitney_core.wire.partitioning import partition_of
from jitney_workers.streams import Streams

_HELD_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class WorkerResources:
    """What all the attempts of one worker share."""

    worker_id: str
    declared: Declarations
    bus: Bus
    services: ServiceClient
    models: Models
    settings: Settings
    streams: Streams
    is_aborting: Callable[[], bool]
    """Whether the worker's tasks are being cancelled all at once, as when its event loop ends."""


class Reports:
    def __init__(self, resources: WorkerResources, task_id: str, step: str, attempt: int) -> None:
        self.partition = partition_of(task_id, resources.bus.partitions)
        self._resources = resources
        self._task_id = task_id
        self._step = step
        self._attempt = attempt
        self._turn = asyncio.Lock()
        self._held: list[Outgoing] = []
        self._releases: set[asyncio.Task[None]] = set()

    async def send(self, **what: Any) -> Outgoing:
        """Publish a `Report` with this field, after those already begun. Returns once it is durable."""
        record = await self._record(what)
        await self._resources.bus.publish([*self._take_held(), record])
        return record

    async def send_with_next(self, **what: Any) -> None:
        """Returns before it is durable. It shares the next report's commits, if that comes within a moment."""
        record = await self._record(what)
        self._held.append(record)
        release = asyncio.create_task(self._release())
        self._releases.add(release)
        release.add_done_callback(self._releases.discard)

    async def repeat(self, record: Outgoing) -> None:
        await self._resources.bus.publish([record])

    async def _record(self, what: dict[str, Any]) -> Outgoing:
        resources = self._resources
        report = Report(step=self._step, attempt=self._attempt, **what)
        message = AgentMessage(task_id=self._task_id, sender_id=resources.worker_id, report=report)
        async with self._turn:  # A small report must not overtake a large one that is being uploaded.
            value = await resources.services.blobs.wrap(message, resources.settings.retention_seconds)
        return Outgoing(Lane(Topic.REPORTS, self.partition), self._task_id.encode(), value)

    async def _release(self) -> None:
        await asyncio.sleep(_HELD_SECONDS)
        if held := self._take_held():
            with suppress(Unreachable):  # The worker has closed its bus.
                await self._resources.bus.publish(held)

    def _take_held(self) -> list[Outgoing]:
        held, self._held = self._held, []
        return held

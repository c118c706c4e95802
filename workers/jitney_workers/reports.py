"""What a worker tells the supervisor about one attempt."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.models import Models
from jitney_core.services.client import ServiceClient
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage, Report
from jitney_core.wire.partitioning import partition_of


@dataclass(frozen=True, slots=True)
class Links:
    """A worker's ways out."""

    worker_id: str
    bus: Bus
    services: ServiceClient
    models: Models
    settings: Settings
    is_cut: Callable[[], bool]
    """Whether the worker's tasks are being cancelled all at once, as when its event loop ends."""


class Reports:
    def __init__(self, links: Links, task_id: str, step: str, attempt: int) -> None:
        self.partition = partition_of(task_id, links.bus.partitions)
        self._links = links
        self._task_id = task_id
        self._step = step
        self._attempt = attempt
        self._turn = asyncio.Lock()

    async def send(self, **what: Any) -> Outgoing:
        """Publish a `Report` with this field, after those already begun. Returns once it is durable."""
        links = self._links
        report = Report(step=self._step, attempt=self._attempt, **what)
        message = AgentMessage(task_id=self._task_id, sender_id=links.worker_id, report=report)
        async with self._turn:  # A small report must not overtake one that is being made into a parcel.
            value = await links.services.blobs.wrap(message, links.settings.retention_seconds)
        record = Outgoing(Lane(Topic.REPORTS, self.partition), self._task_id.encode(), value)
        await links.bus.publish([record])
        return record

    async def repeat(self, record: Outgoing) -> None:
        await self._links.bus.publish([record])

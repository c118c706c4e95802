"""The other processes, as a client sees them: who is present, and the way to their services."""

import asyncio
import math
from contextlib import suppress

from jitney.client.transport import Absence, AgentInfo, WorkerInfo
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.mailbox import Mailbox, who_is_present, who_is_working
from jitney_core.errors import ServiceError, Unreachable
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.services.blobs import Chunks
from jitney_core.services.client import ServiceClient
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.wire import AgentMessage, Presence

ROLE_LOSSES = {
    "supervisor": "no task is read",
    "worker": "no agent runs",
    "tools": "no tool call is answered",
    "memory": "no memory call is answered",
}
"""The roles that a crew needs, and what is lost without each."""

_SUPERVISOR_REMEMBERED_SECONDS = 2.0


class Peers:
    def __init__(self, bus: Bus, chunks: Chunks, background: Background, *, wait_for_services: bool) -> None:
        self._bus = bus
        self._chunks = chunks
        self._background = background
        self._wait_for_services = wait_for_services
        self._supervisor_seen_at = -math.inf
        self._looking = asyncio.Lock()
        self._opening = asyncio.Lock()
        self._mailbox: Mailbox | None = None
        self._services: ServiceClient | None = None

    async def workers(self) -> list[WorkerInfo]:
        present = await who_is_present(self._bus)
        workers = [_worker_info(it) for it in present if it.role == "worker" and it.app != BUILT_IN_APP]
        return sorted(workers, key=lambda worker: (worker.app, worker.started_at))

    async def absent_roles(self) -> list[Absence]:
        present = {it.role for it in await who_is_working(self._bus) if it.app != BUILT_IN_APP}
        return [Absence(role, loss) for role, loss in ROLE_LOSSES.items() if role not in present]

    async def has_supervisor(self) -> bool:
        async with self._looking:
            if clock.monotonic() - self._supervisor_seen_at > _SUPERVISOR_REMEMBERED_SECONDS:
                if not any(presence.role == "supervisor" for presence in await who_is_working(self._bus)):
                    return False
                self._supervisor_seen_at = clock.monotonic()
            return True

    async def services(self) -> ServiceClient:
        async with self._opening:
            if self._services is None:
                self._mailbox = mailbox = await Mailbox.open(self._bus, "client", also=(Lane(Topic.SERVICES, 0),))
                self._services = ServiceClient(
                    self._bus,
                    mailbox.address,
                    self._background,
                    chunks=self._chunks,
                    wait_for_services=self._wait_for_services,
                )
                for presence in mailbox.present:  # Spares the wait for their next heartbeats.
                    self._services.hear(presence)
                self._background.spawn(mailbox.deliver(self._handle))
            return self._services

    async def close(self) -> None:
        if self._mailbox:
            await self._mailbox.close()

    def _handle(self, message: AgentMessage) -> None:
        assert self._services
        match message.WhichOneof("content"):
            case "presence":
                self._services.hear(message.presence)
            case "service_reply":
                self._services.receive(message.service_reply)
            case "parcel":
                self._background.spawn(self._open_parcel(self._services, message))

    async def _open_parcel(self, services: ServiceClient, message: AgentMessage) -> None:
        with suppress(ServiceError, Unreachable):  # The request is sent again.
            self._handle(await services.blobs.unwrap(message))


def _worker_info(presence: Presence) -> WorkerInfo:
    agents = [
        AgentInfo(it.name, dict(sorted(it.skills.items())), it.capacity, sum(it.steps.values()) + it.lingering)
        for it in presence.agents
    ]
    state = Presence.Condition.Name(presence.condition).lower()
    return WorkerInfo(presence.address.id, presence.app, presence.version, state, presence.started_at, agents)

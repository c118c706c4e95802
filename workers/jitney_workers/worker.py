"""The worker role: agents, put on the bus."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import structlog
from msgspec.structs import replace

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.health import Health
from jitney_core.crew.heartbeat import Heartbeat
from jitney_core.crew.mailbox import Mailbox
from jitney_core.errors import ServiceError
from jitney_core.models import Models
from jitney_core.models.pacing import TAKE_TURN
from jitney_core.plans.declarations import Declarations
from jitney_core.plans.manifest import Manifest
from jitney_core.plans.model import Playbook
from jitney_core.process.background import Background, stop_tasks
from jitney_core.services.client import ServiceClient
from jitney_core.services.operations import Caller, Handlers
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage
from jitney_workers.agents import Agent
from jitney_workers.pool import AttemptPool
from jitney_workers.reports import WorkerResources
from jitney_workers.streams import Streams

_log = structlog.get_logger()


class Worker:
    def __init__(
        self,
        declared: Declarations,
        version: str,
        agents: Sequence[Agent],
        playbooks: Sequence[Playbook],
        *,
        bus: Bus,
        settings: Settings,
        background: Background,
        stall_guard: bool = True,
        local: Handlers | None = None,
    ) -> None:
        """`stall_guard` keeps the lease from a thread while an agent blocks the event loop.

        `local` answers those requests that this process can answer without the bus.
        """
        specs, own = [agent.spec for agent in agents], [replace(it, plan=declared.adopt(it.plan)) for it in playbooks]
        self.manifest = Manifest(declared.app, version, "worker", specs, own, declared_tools=sorted(declared.tools))
        self.health = Health("worker", settings.lease_seconds)
        self._declared = declared
        self._agents = agents
        self._bus = bus
        self._settings = settings
        self._background = background
        self._stall_guard = stall_guard
        self._local = local or {}
        self._fetching: Counter[str] = Counter()
        """By task, the large messages that are being fetched."""
        self._deferred: dict[str, dict[bytes, AgentMessage]] = {}
        """Orders held until those fetches end, since the assignment that they refer to may be among them."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Heartbeat]:
        """On the way out, running steps get the setting `drain_seconds` to finish, and are then handed back."""
        bus, settings, background = self._bus, self._settings, self._background
        async with AsyncExitStack() as stack:
            mailbox = await Mailbox.open(bus, "worker", also=(Lane(Topic.SERVICES, 0),))
            stack.push_async_callback(mailbox.close)
            self.address = address = mailbox.address
            self._services = services = ServiceClient(bus, address, background, local=self._local)
            services.catch_up(mailbox.present)
            self.models = Models(settings.models, lambda turn: services.request(TAKE_TURN, turn, Caller()))
            stack.push_async_callback(self.models.close)
            self._streams = streams = Streams(bus, background)
            resources = WorkerResources(
                address.id, self._declared, bus, services, self.models, settings, streams, self._is_aborting
            )
            self._pool = pool = AttemptPool(self._agents, resources, background)
            lane = Lane(Topic.PRESENCE, 0)
            self._heartbeat = heartbeat = Heartbeat(bus, lane, settings, address, self.health, pool.describe)
            heartbeat.describe(self.manifest)
            await heartbeat.beat()
            stack.push_async_callback(heartbeat.say_goodbye)

            loops = [mailbox.deliver(self._handle), self.health.watch(mailbox), heartbeat.keep_beating()]
            loops.append(streams.keep_sending())
            if self._stall_guard:
                loops.append(heartbeat.guard_against_stalls())
            self._loops = [background.spawn(loop) for loop in loops]
            # An idle task shows when all tasks are being cancelled. The loops cannot show that, because a task also
            # counts as cancelling for a moment whenever a timeout inside it fires.
            self._sentinel = background.spawn(asyncio.Event().wait())
            stack.push_async_callback(stop_tasks, self._sentinel, *self._loops)
            stack.push_async_callback(pool.close)
            stack.push_async_callback(self._drain, settings.drain_seconds)
            yield heartbeat

    async def _drain(self, seconds: float) -> None:
        if self._is_aborting():
            return
        self._heartbeat.drain()
        self._pool.drain()
        if await self._pool.emptied(seconds):
            return
        self._pool.hand_all_back()
        # The tool service ends a write at its timeout, so this wait is long only if that service or the bus is down.
        self._services.wait_for_services = False
        lease_seconds = self._settings.lease_seconds
        while not await self._pool.emptied(lease_seconds):
            if self.health.fault:
                _log.warning("stopping without handing steps back, because the bus is not answering")
                return

    def _is_aborting(self) -> bool:
        return bool(self._sentinel.cancelling()) or any(loop.done() for loop in self._loops)

    def _handle(self, message: AgentMessage) -> None:
        match message.WhichOneof("content"):
            case "assignment":
                self._pool.assign(message)
            case "service_reply":
                self._services.receive(message.service_reply)
            case "service_request":
                self._streams.hear(message.service_request)
            case "gate_answer":
                self._pool.answer_gate(message.task_id, message.gate_answer)
            case "presence":
                self._services.hear(message.presence)
            case "stop":
                self._pool.stop(message.task_id, message.stop)
            case "recall" | "reorder" if message.task_id in self._fetching:
                orders, key = self._deferred.setdefault(message.task_id, {}), message.SerializeToString()
                orders[key] = orders.pop(key, message)  # A repeat takes the last place.
            case "recall":
                self._pool.recall(message.task_id, message.recall)
            case "reorder":
                self._pool.reorder(message.task_id, message.priority)
            case "manifest_wanted":
                self._heartbeat.send_manifest()
            case "parcel":
                self._fetching[message.task_id] += 1
                self._background.spawn(self._open_parcel(message))

    async def _open_parcel(self, parcel: AgentMessage) -> None:
        try:
            message = await self._services.blobs.unwrap(parcel)
        except ServiceError as error:  # A reply or a ruling is asked for again, and an assignment is recalled.
            _log.warning("a large message could not be fetched", task=parcel.task_id, reason=str(error))
        else:
            self._handle(message)
        self._fetching -= Counter([parcel.task_id])
        if parcel.task_id not in self._fetching:
            for order in self._deferred.pop(parcel.task_id, {}).values():
                self._handle(order)

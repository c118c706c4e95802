"""Asking a service: pick a live instance, and ask another, with the same id, if it dies or is cut off."""

import asyncio
import itertools
import math
import random
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field

import msgspec
import structlog

from jitney_core import values
from jitney_core.bus import Bus
from jitney_core.crew.call_waits import waiting
from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.crew.mailbox import addressed
from jitney_core.errors import ServiceError
from jitney_core.plans.names import FullName, Names
from jitney_core.process import clock
from jitney_core.process.background import Background, settle, wait_for_event
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import IN_TRANSIT_SECONDS, Blobs, Chunks, RemoteChunks
from jitney_core.services.operations import OFFERS, UNAVAILABLE, Caller, Handlers, Operation, Reply, Request, decoder_of
from jitney_core.tasks.waits import ForService
from jitney_core.wire import Address, AgentMessage, Presence, ServiceCancel, ServiceReply, ServiceRequest

_log = structlog.get_logger()

_GIVE_UP_SECONDS = 10.0
_RESEND_SECONDS = 15.0


@dataclass(slots=True)
class _Instance:
    presence: Presence
    heard_at: float
    waiting: int = 0
    refused_at: float = -math.inf
    cut_off_at: float = -math.inf
    """When it last said that it is cut off. That does not count as being heard."""

    @property
    def alive(self) -> bool:
        has_lease = clock.monotonic() - self.heard_at < self.presence.lease_seconds
        return has_lease and self.presence.condition != Presence.GONE

    @property
    def quiet(self) -> bool:
        """It has missed a heartbeat, so it may have died, though its lease has not run out."""
        return clock.monotonic() - self.heard_at > 1.5 * self.presence.lease_seconds / BEATS_PER_LEASE

    @property
    def cut_off(self) -> bool:
        is_recent = clock.monotonic() - self.cut_off_at < self.presence.lease_seconds
        return is_recent and self.presence.condition == Presence.CUT_OFF

    @property
    def refusing(self) -> bool:
        """It lately could not serve a request. One that fails every request at once would otherwise look idle."""
        return clock.monotonic() - self.refused_at < self.presence.lease_seconds


@dataclass(slots=True)
class _Offers:
    """The tools of the instances that share a manifest."""

    names: frozenset[str] | None = None
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(eq=False, repr=False)
class ServiceClient:
    bus: Bus
    address: Address
    background: Background
    _: KW_ONLY
    chunks: Chunks | None = None
    wait_for_services: bool = True
    """Whether a request waits for as long as a service is away. Otherwise it raises ServiceError."""
    local: Handlers = field(default_factory=dict)
    """The operations that this process can answer itself, so that their bytes need not cross the bus."""

    def __post_init__(self) -> None:
        self.blobs = Blobs(self.chunks or RemoteChunks(self))
        self._instances: dict[str, _Instance] = {}
        self._offers: dict[str, _Offers] = {}
        self._replies: dict[str, asyncio.Future[ServiceReply]] = {}
        self._numbers = itertools.count(1)
        self._arrival = asyncio.Event()

    def catch_up(self, present: list[Presence]) -> None:
        """Take in heartbeats from before this client began, so that its first request need not wait for one."""
        for presence in present:
            self.hear(presence)
            self._instances[presence.address.id].heard_at -= max(0.0, clock.now() - presence.sent_at)

    def hear(self, presence: Presence) -> None:
        if instance := self._instances.get(presence.address.id):
            instance.presence = presence
            if presence.condition == Presence.CUT_OFF:
                instance.cut_off_at = clock.monotonic()
            else:
                instance.heard_at = clock.monotonic()
        else:
            self._instances = {id: other for id, other in self._instances.items() if other.alive or other.waiting}
            self._instances[presence.address.id] = _Instance(presence, clock.monotonic())
            hashes = {other.presence.manifest_hash for other in self._instances.values()}
            self._offers = {known: offers for known, offers in self._offers.items() if known in hashes}
        self._arrival.set()

    def receive(self, reply: ServiceReply) -> None:
        if future := self._replies.get(reply.id):
            settle(future, reply)

    async def request(
        self, operation: Operation[Request, Reply], request: Request, caller: Caller, *, tool: str = ""
    ) -> Reply:
        """Cancelling this cancels the handler. With `tool`, instances that have that tool are asked first."""
        if handler := self.local.get(operation):
            reply: Reply = await retry_until_reachable(lambda: handler(caller, request))
            return reply
        message = self._message(operation, request, caller)
        give_up_at, warned = math.inf, False
        while True:
            self._arrival.clear()
            wait = ForService(operation.role)
            if instance := await self._choose(operation.role, tool, caller.app):
                try:
                    return await self._ask(instance, operation, message)
                except ServiceError as error:
                    if error.code != UNAVAILABLE:
                        raise
                    wait, instance.refused_at = ForService(operation.role, str(error)), clock.monotonic()
            elif self._is_cut_off(operation.role):
                wait = ForService(operation.role, "Those that are running are cut off from the bus or the store.")
            give_up_at = min(give_up_at, clock.monotonic() + _GIVE_UP_SECONDS)  # Counted from the first failure.
            with waiting(wait):
                await (asyncio.sleep(random.uniform(0.1, 0.4)) if instance else wait_for_event(self._arrival, 1))
            if clock.monotonic() > give_up_at:
                if not self.wait_for_services:
                    raise ServiceError(str(wait), code=UNAVAILABLE)
                if not warned:
                    _log.warning("waiting for a service", reason=str(wait))
                warned = True

    def _is_cut_off(self, role: str) -> bool:
        return any(it.presence.role == role and it.cut_off for it in self._instances.values())

    def _message(self, operation: Operation[Request, Reply], request: Request, caller: Caller) -> AgentMessage:
        return AgentMessage(
            task_id=caller.task_id,
            service_request=ServiceRequest(
                id=f"{self.address.id}:{next(self._numbers)}",
                reply_to=self.address,
                operation=operation.name,
                caller=msgspec.json.encode(caller),
                body=values.encode(request),
            ),
        )

    async def _choose(self, role: str, tool: str, home: str) -> _Instance | None:
        ready = [
            instance
            for instance in self._instances.values()
            if instance.presence.role == role and instance.presence.condition == Presence.READY and instance.alive
        ]
        if tool and len({instance.presence.manifest_hash for instance in ready}) > 1:
            ready = await self._having(tool, home, ready) or ready
        return min(
            ready, key=lambda it: (it.refusing, it.quiet, it.presence.load + it.waiting, random.random()), default=None
        )

    async def _having(self, tool: str, home: str, instances: list[_Instance]) -> list[_Instance]:
        """The instances that have the tool. Each still refuses a call that is meant for an app that is not running."""
        served = [
            (instance, FullName(instance.presence.app, name))
            for instance in instances
            for name in await self._tools_of(instance) & {tool, tool.removeprefix(f"{instance.presence.app}.")}
        ]
        meanings = Names("tool", {full: None for _, full in served}).meanings(tool, home)
        return [instance for instance, full in served if full in meanings]

    async def _tools_of(self, instance: _Instance) -> frozenset[str]:
        offers = self._offers.setdefault(instance.presence.manifest_hash, _Offers())
        async with offers.asking:
            if offers.names is None:
                with suppress(ServiceError):
                    offers.names = frozenset(await self._ask(instance, OFFERS, self._message(OFFERS, None, Caller())))
        return offers.names or frozenset()

    async def _ask(self, instance: _Instance, operation: Operation[Request, Reply], message: AgentMessage) -> Reply:
        request_id, address = message.service_request.id, instance.presence.address
        self._replies[request_id] = future = asyncio.get_running_loop().create_future()
        instance.waiting += 1
        try:
            record = addressed(address, await self.blobs.wrap(message, IN_TRANSIT_SECONDS))
            resend_at = -math.inf
            while not future.done():
                if not instance.alive:
                    raise ServiceError(f"The service {address.id} has gone.", code=UNAVAILABLE)
                if clock.monotonic() >= resend_at:  # An instance ignores the repeat of a request that it is working on.
                    await self.bus.publish([record])
                    resend_at = clock.monotonic() + _RESEND_SECONDS
                await asyncio.wait([future], timeout=0.5)
        except asyncio.CancelledError:
            cancel = AgentMessage(service_cancel=ServiceCancel(id=request_id))
            self.background.spawn(self.bus.publish([addressed(address, cancel.SerializeToString())]))
            raise
        finally:
            instance.waiting -= 1
            del self._replies[request_id]
        reply = future.result()
        if reply.error_code:
            raise ServiceError(reply.error_message, code=reply.error_code)
        answer: Reply = decoder_of(operation.reply).decode(reply.body)
        return answer

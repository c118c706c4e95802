"""Puts a service's handlers on the bus."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass

import msgspec
import structlog

from jitney_core import values
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.call_waits import CallWaits
from jitney_core.crew.health import Health
from jitney_core.crew.heartbeat import Heartbeat
from jitney_core.crew.mailbox import Mailbox, addressed
from jitney_core.errors import JitneyError, ServiceError, Unreachable, shorten
from jitney_core.plans.manifest import Manifest
from jitney_core.process import logs
from jitney_core.process.background import Background, stop_tasks
from jitney_core.services.blobs import IN_TRANSIT_SECONDS, Blobs, StoredChunks
from jitney_core.services.operations import OFFERS, UNAVAILABLE, Caller, Handlers, ServiceRole, decoder_of
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.wire import AgentMessage, Presence, ServiceReply, ServiceRequest

_log = structlog.get_logger()

_CANCELS_REMEMBERED = 10_000


@dataclass(eq=False, repr=False)
class ServiceHost:
    role: ServiceRole
    handlers: Handlers
    _: KW_ONLY
    bus: Bus
    store: Store
    settings: Settings
    background: Background
    manifest: Callable[[], Manifest] | None = None
    finish: Callable[[], Awaitable[None]] | None = None
    """Waits for work that a stop must not cut off, even if it outlasts `drain_seconds`."""

    def __post_init__(self) -> None:
        self._handlers = {operation.name: (operation, handler) for operation, handler in self.handlers.items()}
        self._handlers[OFFERS.name] = (OFFERS, self._offers)
        self._blobs = Blobs(StoredChunks(self.store))
        self._announced: Manifest | None = None
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._cancelled: OrderedDict[str, None] = OrderedDict()
        self._draining = False
        self._waits = CallWaits()
        self.health = Health(self.role, self.settings.lease_seconds, self.store)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Heartbeat]:
        """On the way out, requests under way get `drain_seconds` to finish."""
        async with AsyncExitStack() as stack:
            mailbox = await Mailbox.open(self.bus, self.role)
            stack.push_async_callback(mailbox.close)
            heartbeat = Heartbeat(
                self.bus, Lane(Topic.SERVICES, 0), self.settings, mailbox.address, self.health, self._fill
            )
            self._heartbeat = heartbeat
            self._notice_new_manifest()
            await heartbeat.beat()
            stack.push_async_callback(heartbeat.say_goodbye)
            reading = mailbox.deliver(self._handle), self.health.watch(mailbox)
            for work in (*reading, heartbeat.keep_beating(), heartbeat.guard_against_stalls()):
                stack.push_async_callback(stop_tasks, self.background.spawn(work))
            stack.push_async_callback(self._drain)
            yield heartbeat

    async def _drain(self) -> None:
        self._draining = True
        self._heartbeat.drain()
        deadline = time.monotonic() + self.settings.drain_seconds
        try:
            if self.finish:
                await self.finish()
            if self._answering:
                await asyncio.wait(self._answering.values(), timeout=max(deadline - time.monotonic(), 0))
        finally:
            await stop_tasks(*self._answering.values())

    def _fill(self, presence: Presence) -> None:
        presence.load = len(self._answering)
        self._waits.describe(presence)
        self._notice_new_manifest()

    def _notice_new_manifest(self) -> None:
        if self.manifest and (manifest := self.manifest()) is not self._announced:
            self._announced = manifest
            self._heartbeat.describe(manifest)

    async def _offers(self, caller: Caller, request: None) -> list[str]:
        return [tool.name for tool in self._announced.tools] if self._announced else []

    def _handle(self, message: AgentMessage) -> None:
        match message.WhichOneof("content"):
            case "service_request":
                request = message.service_request
                if request.id not in self._answering and request.id not in self._cancelled:
                    self._answering[request.id] = task = self.background.spawn(self._answer(request, message.task_id))
                    task.add_done_callback(lambda _: self._answering.pop(request.id))
            case "service_cancel":
                # A request that came as a parcel can be overtaken by its cancel.
                self._cancelled[message.service_cancel.id] = None
                if len(self._cancelled) > _CANCELS_REMEMBERED:
                    self._cancelled.popitem(last=False)
                if running := self._answering.get(message.service_cancel.id):
                    running.cancel()
            case "manifest_wanted":
                self._heartbeat.send_manifest()
            case "parcel":
                self.background.spawn(self._open_parcel(message))

    async def _open_parcel(self, message: AgentMessage) -> None:
        with suppress(ServiceError, Unreachable):  # The caller sends its request again.
            self._handle(await self._blobs.unwrap(message))

    async def _answer(self, request: ServiceRequest, task_id: str) -> None:
        reply = ServiceReply(id=request.id)
        try:
            reply.body = await self._run(request)
        except ServiceError as error:
            reply.error_code, reply.error_message = error.code, shorten(str(error))
        except Unreachable as error:
            reply.error_code, reply.error_message = UNAVAILABLE, shorten(str(error))
        except (JitneyError, msgspec.DecodeError) as error:
            reply.error_code, reply.error_message = "bad_request", shorten(str(error))
        except Exception as error:
            _log.exception("a handler crashed", operation=request.operation)
            reply.error_code, reply.error_message = "internal_error", shorten(repr(error))
        with suppress(Unreachable):  # The caller sends its request again.
            value = await self._blobs.wrap(AgentMessage(task_id=task_id, service_reply=reply), IN_TRANSIT_SECONDS)
            await self.bus.publish([addressed(request.reply_to, value)])

    async def _run(self, request: ServiceRequest) -> bytes:
        if self._draining:
            raise ServiceError(f"The {self.role} service is stopping.", code=UNAVAILABLE)
        if request.operation not in self._handlers:
            raise ServiceError(
                f"This {self.role} service cannot {request.operation!r}. Upgrade it.", code="bad_request"
            )
        operation, handler = self._handlers[request.operation]
        caller: Caller = decoder_of(Caller).decode(request.caller)
        if caller.task_id:
            self._waits.work_for(caller.task_id, caller.step, caller.attempt)
            trace = logs.trace_id(caller.traceparent)
            structlog.contextvars.bind_contextvars(task=caller.task_id, step=caller.step, trace=trace)
        return values.encode(await handler(caller, decoder_of(operation.request).decode(request.body)))

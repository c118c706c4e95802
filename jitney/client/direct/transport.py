"""Requests and signals go out on the bus. Answers come from the bus where that is quicker, or else from the store."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

import msgspec

from jitney.client.arguments import login_name
from jitney.client.direct.abort import AbortSignal
from jitney.client.direct.backlog import unread_status
from jitney.client.direct.dead_letters import DeadLetterLookup, message_in
from jitney.client.direct.following import follow_events, public_event, wait_for_result
from jitney.client.direct.lookup import TaskLookup
from jitney.client.direct.peers import Peers
from jitney.client.direct.replies import turn_answered_by, wait_for_reply
from jitney.client.direct.schedules import current_schedules, find_schedule
from jitney.client.direct.streaming import Burst, TaskStream
from jitney.client.direct.subscriber import Subscriber
from jitney.client.direct.watches import Watches
from jitney.client.transport import (
    Absence,
    ChatReply,
    Chunk,
    DeadLetter,
    Event,
    Failures,
    Resending,
    Ticket,
    WorkerInfo,
)
from jitney.signals import SignalOutcome
from jitney_core import values
from jitney_core.bus import Bus, Lane, Outgoing, Topic, open_bus
from jitney_core.crew.degradation import Degradation, read_degradation, set_by_hand
from jitney_core.crew.erasures import Erasure, Erasures, Subject
from jitney_core.crew.mailbox import fresh_id
from jitney_core.errors import InputError, TaskNotFound, Unreachable
from jitney_core.process import clock, logs
from jitney_core.process.background import Background
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.files import unknown_file
from jitney_core.services.operations import Caller, Operation, Reply, Request
from jitney_core.services.tools import ToolCall
from jitney_core.settings import Settings
from jitney_core.store import Store, open_store
from jitney_core.store.moves import refuse_if_moved
from jitney_core.tasks.keys import record_key
from jitney_core.tasks.repository import TaskFilter, TaskRepository
from jitney_core.tasks.reviews import Answer, OpenReview
from jitney_core.tasks.schedules import ScheduleStatus, triggered_run_id
from jitney_core.tasks.status import Status, Summary
from jitney_core.tasks.view import JournalView
from jitney_core.tasks.waits import ForSupervisor
from jitney_core.values import Json
from jitney_core.values.file_type import File
from jitney_core.wire import AgentMessage, ControlSignal, ReviewAnswer, SignalAnswer, TaskRequest
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.routing.route import Route

if TYPE_CHECKING:
    from jitney.client.direct.routing import DryRouter

ANSWER_SECONDS = 3.0
_STATUS_SECONDS = 1.0


@asynccontextmanager
async def open_back_ends(settings: Settings) -> AsyncIterator[tuple[Bus, Store]]:
    logs.configure_default()
    async with AsyncExitStack() as stack:
        store = await open_store(settings)
        stack.push_async_callback(store.close)
        bus = await open_bus(settings)
        stack.push_async_callback(bus.close)
        yield bus, store


class DirectTransport:
    def __init__(
        self,
        bus: Bus,
        store: Store,
        settings: Settings,
        *,
        crash: asyncio.Future[BaseException] | None = None,
        wait_for_services: bool = False,
    ) -> None:
        """Calls fail once `crash` is set. With `wait_for_services`, they wait for a service that is away."""
        self._bus = bus
        self._store = store
        self._settings = settings
        self._id = fresh_id("client")
        self._background = background = Background()
        self._blobs = Blobs(StoredChunks(store))
        self._tasks = TaskRepository(store, bus.partitions)
        self.files = StoredFiles(self._tasks, settings.retention_seconds)
        self.lookup = TaskLookup(bus, self._tasks, settings.retention_seconds)
        self._dead_letters = DeadLetterLookup(bus, self._tasks)
        self._peers = Peers(bus, StoredChunks(store), background, wait_for_services=wait_for_services)
        self._subscriber = Subscriber(bus, background)
        self._watches = Watches(bus, self._subscriber)
        self._abort_signal = AbortSignal()
        self._abort_signal.watch(background.crash)
        if crash:
            self._abort_signal.watch(crash)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._abort_signal.abort("The client has been closed. Use it inside its `async with` block.")
        await self._background.close()
        await self._peers.close()

    async def submit(self, task_id: str, request: TaskRequest, priority: int, *, by: str = "") -> None:
        async with self._abort_signal.guard():
            message = AgentMessage(task_id=task_id, sender_id=by, priority=priority, task_request=request)
            if missing := await self.files.hold_named_in(message):  # Said now, while the sender can still upload it.
                raise InputError(str(unknown_file(missing[0].name)))
            with self._subscriber.subscribing_with(message):
                await self._publish(Topic.TASKS, message)

    async def upload(self, file: File, tenant: str, user: str) -> None:
        async with self._abort_signal.guard():
            await self.files.exchange(Caller(tenant=tenant, user=user)).save([file])

    async def download(self, file: File, tenant: str, user: str) -> bytes:
        async with self._abort_signal.guard():
            return await self.files.exchange(Caller(tenant=tenant, user=user)).fetch(file)

    async def retry(self, task_id: str, replan: bool) -> Ticket:
        async with self._abort_signal.guard():
            if not (failed := await self._tasks.summary(task_id)):
                raise TaskNotFound(f"Task {task_id!r} has expired.")
            id, request = await self.lookup.next_retry(failed, replan)
        await self.submit(id, request.to_wire(), failed.priority, by=login_name())
        return Ticket(id, request.fingerprint(), clock.now())

    async def retryable(self, wanted: Failures) -> list[str]:
        async with self._abort_signal.guard():
            return [task.id for task in await self.lookup.retryable(wanted)]

    async def result(self, ticket: Ticket) -> Json:
        async with self._abort_signal.guard():
            return await wait_for_result(self.lookup, self._subscriber, ticket)

    async def reply(self, ticket: Ticket) -> ChatReply:
        return await wait_for_reply(self, ticket)

    def events(self, ticket: Ticket, after: int) -> AsyncGenerator[Event, None]:
        return follow_events(self.lookup, self._subscriber, self._abort_signal, ticket, after)

    async def stream(self, ticket: Ticket) -> AsyncGenerator[Chunk, None]:
        async with aclosing(self.bursts(ticket)) as bursts:
            async for burst in bursts:
                for chunk in burst.chunks:
                    yield chunk

    async def bursts(self, ticket: Ticket, resumed_after: int = 0) -> AsyncGenerator[Burst, None]:
        """A message that answers a question shows nothing itself, and goes on with the task that asked."""
        following: Ticket | None = ticket
        while following:
            is_silent = True
            async with aclosing(self._own_bursts(following, resumed_after)) as bursts:
                async for burst in bursts:
                    is_silent = False
                    yield burst
            following = await turn_answered_by(self, following.task_id) if is_silent else None

    def _own_bursts(self, ticket: Ticket, resumed_after: int) -> AsyncGenerator[Burst, None]:
        fields = self._settings.audit.secret_fields
        stream = TaskStream(ticket.task_id, self._tasks, self._watches, self._abort_signal, resumed_after, fields)
        return stream.follow(self.events(ticket, 0))

    async def status(self, task_id: str) -> Status:
        async with self._abort_signal.guard():
            found = await self.lookup.find(task_id)
            if isinstance(found, AgentMessage):
                return await unread_status(found, self._store, self._settings)
            live = await self._live_status(task_id) if found.ended_at is None else None
            if isinstance(live, Status):
                return await self.lookup.with_key_holder(live)
            stored = JournalView(task_id, await self._tasks.journal(task_id))
            status = stored.status_without_supervisor(live) if live else stored.status()
            return await self.lookup.with_key_holder(status)

    async def journal(self, task_id: str) -> list[Event]:
        async with self._abort_signal.guard():
            await self.lookup.find(task_id)
            journal = await self._tasks.journal(task_id)
        return [public_event(event) for event in journal]

    async def signal(self, task_id: str, signal: ControlSignal, *, by: str = "") -> SignalOutcome:
        message = AgentMessage(task_id=task_id, sender_id=by or login_name(), control=signal)
        async with self._abort_signal.guard():
            return _outcome(await self._ask(Topic.CONTROL, message))

    async def signal_all(self, signal: ControlSignal, *, by: str = "") -> int:
        async with self._abort_signal.guard():
            message = AgentMessage(sender_id=by or login_name(), control=signal)
            # It may be long before a supervisor reads the signal, and what is submitted meanwhile is not covered.
            extents = await self._bus.extents([Lane(Topic.TASKS, number) for number in range(self._bus.partitions)])
            message.control.selector.before.update({lane.partition: kept.stop for lane, kept in extents.items()})
            answers = await self._ask(Topic.CONTROL, message, wanted=self._bus.partitions)
        _outcome(answers)
        return sum(answer.matched for answer in answers)

    async def answer(self, task_id: str, review_id: str, answer: Answer) -> SignalOutcome:
        reply = ReviewAnswer(
            review_id=review_id,
            verdict=answer.verdict,
            value=values.encode(answer.value) if answer.verdict == "answered" else b"",
            by=answer.by or login_name(),
            comment=answer.comment,
        )
        async with self._abort_signal.guard():
            return _outcome(await self._ask(Topic.REVIEWS, AgentMessage(task_id=task_id, review_answer=reply)))

    async def tasks(self, wanted: TaskFilter, limit: int, after: str | None) -> list[Summary]:
        async with self._abort_signal.guard():
            last = None if after is None else await self._tasks.summary(after)
            if after is not None and not last:
                raise TaskNotFound(f"There is no admitted task {after!r} to list from.")
            return await self._tasks.page(wanted, limit, last)

    async def reviews(self, task_id: str | None) -> list[OpenReview]:
        async with self._abort_signal.guard():
            return await self.lookup.reviews(task_id)

    async def dead_letters(self, limit: int, after: str | None) -> list[DeadLetter]:
        async with self._abort_signal.guard():
            return await self._dead_letters.page(limit, after)

    async def dead_letter(self, id: str) -> DeadLetter:
        async with self._abort_signal.guard():
            return await self._dead_letters.get(id)

    async def resend(self, id: str, task_id: str | None, *, by: str = "") -> None:
        async with self._abort_signal.guard():
            letter = await self._dead_letters.find(id)
            record = await self._dead_letters.original(letter)
            lane = Lane(record.lane.topic, partition_of(task_id, self._bus.partitions)) if task_id else record.lane
            end = (await self._bus.extents([lane]))[lane].stop
            if task_id is None:
                await self._bus.publish([record])
            else:
                message = await self._blobs.unwrap(message_in(record))
                message.task_id = task_id
                await self._publish(lane.topic, message)
            resent = Resending(clock.now(), by or login_name(), task_id)
            await self._dead_letters.note_resending(letter, resent, lane, end)

    async def schedules(self) -> list[ScheduleStatus]:
        async with self._abort_signal.guard():
            return [it.status for it in await current_schedules(self._tasks)]

    async def pause_schedule(self, name: str, *, paused: bool, by: str = "") -> SignalOutcome:
        async with self._abort_signal.guard():
            name = (await find_schedule(self._tasks, name)).status.name
            signal = ControlSignal(type=ControlSignal.PAUSE if paused else ControlSignal.RESUME, schedule=name)
            return _outcome(await self._ask(Topic.CONTROL, AgentMessage(sender_id=by or login_name(), control=signal)))

    async def trigger_schedule(self, name: str, *, by: str = "") -> Ticket:
        async with self._abort_signal.guard():
            stored = await find_schedule(self._tasks, name)
        id, request = triggered_run_id(stored.status.name, uuid.uuid4().hex), stored.request()
        await self.submit(id, request.to_wire(), 0, by=by or login_name())
        return Ticket(id, request.fingerprint(), clock.now())

    async def absent_roles(self) -> list[Absence]:
        async with self._abort_signal.guard():
            return await self._peers.absent_roles()

    async def workers(self) -> list[WorkerInfo]:
        async with self._abort_signal.guard():
            return await self._peers.workers()

    async def request(self, operation: Operation[Request, Reply], request: Request, caller: Caller) -> Reply:
        async with self._abort_signal.guard():
            services = await self._peers.services()
            tool = request.tool if isinstance(request, ToolCall) else ""
            return await services.request(operation, request, caller, tool=tool)

    async def degradation(self) -> Degradation:
        async with self._abort_signal.guard():
            return await read_degradation(self._store)

    async def set_degradation(self, level: int | None, reason: str, by: str) -> None:
        async with self._abort_signal.guard():
            await set_by_hand(self._store, level, reason, by or login_name())

    async def erase(self, subject: Subject, *, by: str = "") -> Erasure:
        async with self._abort_signal.guard():
            await refuse_if_moved(self._store, self._settings.store)  # No supervisor would ever carry it out here.
            return await Erasures(self._store).order(subject, by or login_name())

    async def erasure(self, id: str) -> Erasure:
        async with self._abort_signal.guard():
            return await Erasures(self._store).receipt(id)

    async def route(self, text: str) -> Route:
        async with self._abort_signal.guard():
            return await self._router.route(text)

    @cached_property
    def _router(self) -> "DryRouter":
        from jitney.client.direct.routing import DryRouter  # Imported late, because NumPy is slow to load.

        return DryRouter(self._store, self._settings)

    async def _publish(self, topic: Topic, message: AgentMessage) -> None:
        """To the partition of its task, key or schedule. A bulk signal goes to every partition."""
        message.sender_id = message.sender_id or self._id
        key, partitions = record_key(message), self._bus.partitions
        numbers = [partition_of(key, partitions)] if key else range(partitions)
        value = await self._blobs.wrap(message, self._settings.retention_seconds)
        await self._bus.publish([Outgoing(Lane(topic, number), key.encode() or None, value) for number in numbers])

    async def _ask(self, topic: Topic, message: AgentMessage, wanted: int = 1) -> list[SignalAnswer]:
        """Publish, and gather the answers that come in time: one from each partition that is `wanted`."""
        message.message_id = uuid.uuid4().hex
        answers: dict[int, SignalAnswer] = {}
        async with self._subscriber.listening(Topic.CONTROL, message.message_id) as listener:
            message.reply_to.CopyFrom(self._subscriber.address)
            await self._publish(topic, message)
            while len(answers) < wanted and (heard := await listener.take(ANSWER_SECONDS)):
                for reply in heard:
                    answers.setdefault(reply.signal_answer.partition, reply.signal_answer)
        return list(answers.values())

    async def _live_status(self, task_id: str) -> Status | ForSupervisor:
        """Only a supervisor knows why steps wait. Without its answer, the task waits for one."""
        query = AgentMessage(task_id=task_id, control=ControlSignal(type=ControlSignal.STATUS_QUERY))
        with suppress(TimeoutError, Unreachable):
            async with asyncio.timeout(_STATUS_SECONDS):
                if not await self._peers.has_supervisor():
                    return ForSupervisor()
                for answer in await self._ask(Topic.CONTROL, query):
                    if answer.status:
                        return msgspec.json.decode(answer.status, type=Status)
        return ForSupervisor(silent=True)


def _outcome(answers: list[SignalAnswer]) -> SignalOutcome:
    for answer in answers:
        if answer.outcome == "refused":
            raise InputError(answer.reason)
    return cast(SignalOutcome, answers[0].outcome) if answers else "pending"

"""The part of the bus that no supervisor has read yet: how long it is, and the tasks and answers that wait in it."""

from contextlib import suppress

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.mailbox import read_between, read_once
from jitney_core.errors import InputError, ServiceError
from jitney_core.plans.manifest import Catalogue
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import TaskRepository, read_manifests
from jitney_core.tasks.requests import Request, clamp_priority
from jitney_core.tasks.status import Status, TaskState
from jitney_core.values.redaction import MASK, redact
from jitney_core.values.secrets import texts_of
from jitney_core.wire import AgentMessage
from jitney_core.wire.formats import message_or_nothing
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.secrets import SecretFinder

_RECORDS_AT_ONCE = 2_000
_TOPICS = (Topic.TASKS, Topic.CONTROL, Topic.REVIEWS)


async def unread_task(bus: Bus, tasks: TaskRepository, task_id: str) -> AgentMessage | None:
    # A task that is being forwarded to its own partition is for a moment only in an outbox. Reading the offsets, then
    # the outboxes and then the ends of the bus finds it wherever it is on that way.
    positions = await tasks.offsets()
    for moving in await tasks.outboxes():
        if moving.lane.topic is Topic.TASKS and (message := _request_for(task_id, moving.value or b"")):
            return message
    extents = await bus.extents([Lane(Topic.TASKS, partition) for partition in range(bus.partitions)])
    # Its own partition first. A producer with another partitioner may have put it on any.
    home = partition_of(task_id, bus.partitions)
    reader = await bus.reader()
    try:
        for lane in sorted(extents, key=lambda lane: lane.partition != home):
            kept = extents[lane]
            first = max(kept.start, positions[lane.partition].get(Topic.TASKS, 0))
            for start in range(first, kept.stop, _RECORDS_AT_ONCE):
                offsets = range(start, min(start + _RECORDS_AT_ONCE, kept.stop))
                for record in await read_between(reader, {lane: offsets}):
                    if message := _request_for(task_id, record.value or b""):
                        return message
    finally:
        await reader.close()
    return None


async def unread_answers(bus: Bus, tasks: TaskRepository, task_ids: set[str]) -> set[str]:
    """The reviews whose answers wait on the bus. The first answer stands, so nobody else should be asked."""
    lanes = list({Lane(Topic.REVIEWS, partition_of(task_id, bus.partitions)) for task_id in task_ids})
    positions = await tasks.offsets() if lanes else []
    extents = await bus.extents(lanes) if lanes else {}
    unread = {
        lane: offsets[:_RECORDS_AT_ONCE]
        for lane in lanes
        if (offsets := extents[lane][max(0, positions[lane.partition].get(Topic.REVIEWS, 0) - extents[lane].start) :])
    }
    if not unread:
        return set()
    return {message_or_nothing(record.value).review_answer.review_id for record in await read_once(bus, unread)}


def _request_for(task_id: str, value: bytes) -> AgentMessage | None:
    if task_id.encode() not in value and b"\\" not in value:  # JSON may spell the id with escapes.
        return None
    message = message_or_nothing(value)
    is_request = message.WhichOneof("content") in ("task_request", "parcel")
    return message if is_request and message.task_id == task_id else None


async def ends_of(bus: Bus) -> dict[Lane, int]:
    extents = await bus.extents([Lane(topic, number) for topic in _TOPICS for number in range(bus.partitions)])
    return {lane: offsets.stop for lane, offsets in extents.items() if offsets}


async def unread_of(ends: dict[Lane, int], bus: Bus, store: Store) -> int:
    offsets = await TaskRepository(store, bus.partitions).offsets()
    return sum(max(0, end - offsets[lane.partition].get(lane.topic, 0)) for lane, end in ends.items())


async def unread_status(message: AgentMessage, store: Store, settings: Settings) -> Status:
    """No supervisor has looked for the secrets of a task that is still on the bus, so they are redacted here."""
    request = Request(tenant=Request.remains_of(message.task_request).tenant)
    with suppress(InputError, ServiceError):  # A supervisor will refuse it, and say why.
        message = await Blobs(StoredChunks(store)).unwrap(message)
        request = Request.from_wire(message.task_request)
    # Any message of a conversation may be the answer to a question for a secret.
    text, labels = MASK if request.conversation and request.text else request.text, request.labels
    if (text or labels) and (request.parameters or request.plan):
        secrets = await _secrets_in(request, store, settings)
        text, labels = redact(text, secrets), redact(labels, secrets)
    return Status(
        id=message.task_id,
        state=TaskState.WAITING,
        reason="It is queued on the bus, and no supervisor has read it yet.",
        text=text,
        tenant=request.tenant,
        playbook=request.playbook,
        labels=labels,
        key=request.key,
        priority=clamp_priority(message.priority),
    )


async def _secrets_in(request: Request, store: Store, settings: Settings) -> frozenset[str]:
    manifests = await read_manifests(store)
    marks = SecretFinder(Catalogue(manifests.values()), settings.audit.secret_fields)
    unvouched = () if marks.knows(request) else texts_of(request.parameters)
    return frozenset([*marks.in_request(request), *unvouched])

"""Verifying the store. A journal's hash chain shows an edit, a gap or a swap, but not that its last events are gone.

To find that, each journal is compared with the `events` and `results` topics, and with the task's summary.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jitney.operations.audit import Verification, Violation
from jitney.operations.audit.bus_records import records_between
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.mailbox import parse
from jitney_core.process import clock
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks import chain
from jitney_core.tasks.events import Ended
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.reading import is_erased
from jitney_core.wire import Event


class _Head(NamedTuple):
    """The latest event of a task that the bus has seen."""

    number: int
    hash: bytes
    at: float


async def verify_store(bus: Bus, store: Store, settings: Settings) -> Verification:
    keys = settings.audit.accepted_keys
    tasks = TaskRepository(store, bus.partitions, keys)
    verification = Verification(keyed=all(keys))
    heads, results = await _heads_on_bus(bus)  # First, since the store is always ahead of the bus.

    async def check(task_id: str, journal: list[Event]) -> None:
        head, result = heads.pop(task_id, None), results.get(task_id)
        ended = any(event.kind == Ended.kind for event in journal)
        fault = _stored_fault(task_id, journal, keys) or _cut_fault(journal, head, result)
        if not (fault or ended):
            fault = await _summary_fault(tasks, task_id)
        if not journal and (head is None or clock.now() - head.at > settings.retention_seconds * 0.99):
            return  # It has expired.
        verification.tasks, verification.events = verification.tasks + 1, verification.events + len(journal)
        verification.unfinished += not ended
        verification.erased += is_erased(journal)
        if fault:
            verification.faults.append(Violation(task_id, fault))

    async for task_id, journal in tasks.listed_chains():
        await check(task_id, journal)
    for task_id in list(heads):  # Those that no list shows: shadow runs, and tasks that were removed.
        await check(task_id, (await tasks.chains([task_id]))[0])
    return verification


async def _heads_on_bus(bus: Bus) -> tuple[dict[str, _Head], dict[str, tuple[bytes, float]]]:
    """A journal's retention runs from its `ended`, so that is the time that a head keeps."""
    heads: dict[str, _Head] = {}
    results: dict[str, tuple[bytes, float]] = {}
    lanes = [Lane(topic, partition) for topic in (Topic.EVENTS, Topic.RESULTS) for partition in range(bus.partitions)]
    ended_at: dict[str, float] = {}
    async for record in records_between(bus, await bus.extents(lanes)):
        message = parse(record)
        id = message.task_id
        if message.task_result.journal_head:
            results[id] = (message.task_result.journal_head, record.at)
        for event in message.events.events:
            if event.number == 1 and event.at > ended_at.get(id, event.at):  # The id is in use again.
                del ended_at[id], heads[id]
            if event.kind == Ended.kind:
                ended_at[id] = event.at
            if id not in heads or event.number > heads[id].number:
                heads[id] = _Head(event.number, event.hash, ended_at.get(id, event.at))
    return heads, results


def _stored_fault(task_id: str, journal: list[Event], keys: Sequence[bytes]) -> str | None:
    # Only a sealed `erased` event accounts for missing payloads.
    if blank := next((event for event in journal[-1 if is_erased(journal) else 0 :] if not event.payload), None):
        return f"The payload of event {blank.number} has been removed."
    return chain.first_fault(task_id, journal, keys)


def _cut_fault(journal: list[Event], head: _Head | None, result: tuple[bytes, float] | None) -> str | None:
    began_at = journal[0].at if journal else 0.0  # What is older speaks of an expired task with the same id.
    if head and head.at >= began_at:
        if len(journal) < head.number:
            return f"The journal is cut off: it has {len(journal)} events, and the bus carried {head.number}."
        if journal[head.number - 1].hash != head.hash:
            return f"The journal has been rewritten: event {head.number} is not the one that the bus carried."
    if result and result[1] >= began_at and all(event.hash != result[0] for event in journal):
        return "The journal does not hold the event that the task's result names as its head."
    return None


async def _summary_fault(tasks: TaskRepository, task_id: str) -> str | None:
    summary = await tasks.summary(task_id)
    if summary is None or summary.ended_at is None:
        return None
    [journal] = await tasks.chains([task_id])  # It may have ended since the first look.
    if any(event.kind == Ended.kind for event in journal):
        return None
    return f"The journal is cut off: the task has {summary.state}, and no event says so."

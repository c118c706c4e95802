"""A request becomes a task, once."""

import hashlib

import msgspec

from jitney_core.errors import InputError
from jitney_core.tasks.events import Admitted, Ended, HistoryLost
from jitney_core.tasks.requests import Request, clamp_priority
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.decisions import retries, signals
from jitney_supervisor.decisions.world import BESIDE, Letter, World


def admit(world: World, task: Task, letter: Letter) -> None:
    wire, refusal = letter.message.task_request, None
    try:
        request = Request.from_wire(wire)
        fingerprint = request.fingerprint()
    except InputError as error:
        # Its id is good, so whoever waits for it is owed a result.
        request, refusal = Request.remains_of(wire), ("bad_request", str(error))
        fingerprint = hashlib.blake2b(wire.SerializeToString(deterministic=True), digest_size=16).hexdigest()

    if task.admitted_at is not None:
        if fingerprint != task.fingerprint:
            reason = f"Task {task.id!r} exists with other content, and is untouched. Give this one a new id."
            world.refuse(letter.record, "duplicate_id", reason)
        return

    earlier = world.tasks.get(request.retry_of) if request.retry_of else None
    if request.retry_of and (refusal := retries.refusal(task.id, request, earlier)):
        earlier = None
    if earlier:
        request = _continuation(request, earlier.request)
    refusal = refusal or (_too_many_beside(world) if request.beside else _over_limit(world, request.tenant))

    _open(world, task, letter, request, fingerprint, earlier)
    if earlier:  # Even if it is over a limit, since the next retry can only go on from this one.
        retries.inherit(world, task, earlier)
    if refusal:
        world.end(task, Ended(TaskState.REFUSED, code=refusal[0], message=refusal[1]))
        return
    signals.apply_standing(world, task)


def _open(world: World, task: Task, letter: Letter, request: Request, fingerprint: str, earlier: Task | None) -> None:
    message, origin = letter.message, letter.origin
    deadline_seconds = request.deadline_seconds or world.settings.deadline_seconds
    priority, place = clamp_priority(message.priority), (origin.partition, origin.offset)
    chain = (*earlier.earlier_tasks, earlier.id) if earlier else ()
    world.record(
        task, Admitted(request, fingerprint, priority, deadline_seconds, place, message.sender_id[:200], chain)
    )
    world.count(task, +1)
    task.serial = next(world.serials)
    ownership = world.shares[task.partition].ownership
    # A task that had ended before a loss may have been retried in the history that was lost.
    if letter.record.offset < ownership.lost_before or (earlier and (earlier.ended_at or 0) < ownership.lost_at):
        world.record(task, HistoryLost(ownership.lost_at))
    elif earlier and earlier.lost_at is not None:
        world.record(task, HistoryLost(earlier.lost_at))


def _continuation(retry: Request, first: Request) -> Request:
    return msgspec.structs.replace(
        first,
        retry_of=retry.retry_of,
        labels=first.labels | retry.labels,
        deadline_seconds=retry.deadline_seconds or first.deadline_seconds,
        budget=retry.budget or first.budget,
        traceparent=retry.traceparent or first.traceparent,
    )


def _too_many_beside(world: World) -> tuple[str, str] | None:
    """Or those that wait for a candidate that is not running would in time shut out live work."""
    limit = max(1, world.settings.max_open_tasks // 10)
    reason = f"{limit:,} shadow runs and reflections are open, which is a tenth of max_open_tasks."
    return ("too_many_tasks", reason) if world.open_tasks[BESIDE] >= limit else None


def _over_limit(world: World, tenant: str) -> tuple[str, str] | None:
    limit = world.settings.max_open_tasks_per_tenant
    if limit is None or world.open_tasks[tenant] < limit:
        return None
    reason = f"Tenant {tenant!r} has {limit:,} open tasks, which is max_open_tasks_per_tenant. Submit it again later."
    return "too_many_tasks", f"{reason} It will need a new id."

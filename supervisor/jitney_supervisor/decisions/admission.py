"""A request becomes a task, once."""

import hashlib

import msgspec

from jitney_core.crew import erasures
from jitney_core.errors import InputError
from jitney_core.tasks.events import Admitted, Ended, HistoryLost
from jitney_core.tasks.requests import Request, clamp_priority
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.decisions import replanned_retries, retries, signals
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import BESIDE, State

_SET_ASIDE = (
    "set_aside",
    "The task was set aside, because supervisors had died, and so did a process that decided on it alone. "
    "It may need more memory than a supervisor has.",
)
_BEING_ERASED = erasures.REFUSAL_CODE, "Its sender's data is being erased. Submit it again afterwards, with a new id."


def set_aside(state: State, task_id: str) -> None:
    if (task := state.tasks.by_id.get(task_id)) and task.open:
        state.tasks.end(task, Ended(TaskState.FAILED, code=_SET_ASIDE[0], message=_SET_ASIDE[1]))
    else:
        state.set_aside.add(task_id)


def admit(state: State, task: Task, delivery: Delivery) -> None:
    wire, refusal = delivery.message.task_request, None
    try:
        request = Request.from_wire(wire)
        fingerprint = request.fingerprint()
    except InputError as error:
        # The id is valid, so somebody may be waiting for a result. The task is admitted, and then refused.
        request, refusal = Request.remains_of(wire), ("bad_request", str(error))
        fingerprint = hashlib.blake2b(wire.SerializeToString(deterministic=True), digest_size=16).hexdigest()

    if task.admitted_at is not None:
        if fingerprint != task.fingerprint and not task.erased:  # A dead letter would store the request again.
            reason = f"Task {task.id!r} exists with other content, and is untouched. Give this one a new id."
            state.outbox.refuse(delivery.record, "duplicate_id", reason, state.now)
        return

    if task.id in state.set_aside:  # The dead letter keeps the request, and the task keeps none of it.
        state.set_aside.remove(task.id)
        state.outbox.refuse(delivery.record, *_SET_ASIDE, state.now)
        request, refusal = Request.remains_of(wire), _SET_ASIDE

    earlier = state.tasks.by_id.get(request.retry_of) if request.retry_of else None
    if request.retry_of and (refusal := retries.refusal(task.id, request, earlier)):
        earlier = None
    if earlier:
        request = _continuation(request, earlier.request)
    if any(subject.covers(request.tenant, request.user) for subject in delivery.being_erased):
        request = Request(tenant=request.tenant, user=request.user, beside=request.beside)
        refusal, earlier = _BEING_ERASED, None
    refusal = refusal or (_too_many_beside(state) if request.beside else _over_limit(state, request.tenant))

    _open(state, task, delivery, request, fingerprint, earlier)
    if earlier and request.replan and not (refusal := refusal or replanned_retries.refusal(state, task, earlier)):
        replanned_retries.inherit(state, task, earlier)
    elif earlier:  # A retry that is refused inherits too, since the next retry can only go on from this one.
        retries.inherit(state.tasks, task, earlier)
    signals.apply_standing(state, task)  # Also for a task that is refused, whose journal then shows who cancelled it.
    if refusal:
        state.tasks.end(task, Ended(TaskState.REFUSED, code=refusal[0], message=refusal[1]))


def _open(
    state: State, task: Task, delivery: Delivery, request: Request, fingerprint: str, earlier: Task | None
) -> None:
    message, origin = delivery.message, delivery.origin
    deadline_seconds = request.deadline_seconds or state.settings.deadline_seconds
    ownership, priority = state.partitions.owned[task.partition], clamp_priority(message.priority)
    place = origin.partition, ownership.task_offset(origin.partition, origin.offset)
    chain = (*earlier.earlier_tasks, earlier.id) if earlier else ()
    admitted = Admitted(request, fingerprint, priority, deadline_seconds, place, message.sender_id[:200], chain)
    if (name := state.registry.catalogue.playbook_names.shorten(request.playbook)) != request.playbook:
        admitted.playbook = name
    if request.conversation and not request.beside:
        admitted.sent_at, admitted.may_be_secret = delivery.sent_at(state.now), message.may_be_secret
    state.tasks.record(task, admitted)
    state.tasks.count_open(task)
    # A task that had ended before a loss may have been retried in the history that was lost.
    if delivery.record.offset < ownership.lost_before or (earlier and (earlier.ended_at or 0) < ownership.lost_at):
        state.tasks.record(task, HistoryLost(ownership.lost_at))
    elif earlier and earlier.lost_at is not None:
        state.tasks.record(task, HistoryLost(earlier.lost_at))


def _continuation(retry: Request, first: Request) -> Request:
    return msgspec.structs.replace(
        first,
        retry_of=retry.retry_of,
        replan=retry.replan,
        labels=first.labels | retry.labels,
        deadline_seconds=retry.deadline_seconds or first.deadline_seconds,
        budget=retry.budget or first.budget,
        traceparent=retry.traceparent or first.traceparent,
    )


def _too_many_beside(state: State) -> tuple[str, str] | None:
    """Without a limit, shadow runs for a version that is not running would pile up and shut out live tasks."""
    limit = max(1, state.settings.max_open_tasks // 10)
    reason = f"{limit:,} shadow runs and reflections are open, which is a tenth of max_open_tasks."
    return ("too_many_tasks", reason) if state.tasks.open_by_tenant[BESIDE] >= limit else None


def _over_limit(state: State, tenant: str) -> tuple[str, str] | None:
    limit = state.settings.max_open_tasks_per_tenant
    if limit is None or state.tasks.open_by_tenant[tenant] < limit:
        return None
    reason = f"Tenant {tenant!r} has {limit:,} open tasks, which is max_open_tasks_per_tenant. Submit it again later."
    return "too_many_tasks", f"{reason} It will need a new id."

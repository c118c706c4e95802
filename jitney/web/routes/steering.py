"""Signals, feedback and reviews. The journal names who is behind each."""

from msgspec.structs import asdict, replace

from jitney.client.arguments import priority_of, selector_of, signal_of
from jitney.client.choices import choices_for
from jitney.client.http.bodies import (
    Bulk,
    BulkPriority,
    Feedback,
    ListedReview,
    Matched,
    NewPriority,
    Reason,
    Signalled,
    Verdict,
)
from jitney.web.routing import Routes
from jitney.web.visit import Visit
from jitney_core.errors import shorten
from jitney_core.tasks.requests import check_name, check_score
from jitney_core.tasks.reviews import Answer, confirmation_id
from jitney_core.wire import ControlSignal

routes = Routes()


@routes.add("POST", "/tasks/{task_id}/cancel", "operate")
async def cancel(visit: Visit, task_id: str, body: Reason) -> Signalled:
    """Once this is applied, no step and no write starts. A signal that is ahead of its task is kept for it."""
    return await _signal(visit, task_id, body.by, signal_of(ControlSignal.CANCEL, body.reason))


@routes.add("POST", "/tasks/{task_id}/pause", "operate")
async def pause(visit: Visit, task_id: str, body: Reason) -> Signalled:
    """Running steps give up their slots at their next gate, and the deadline stands still."""
    return await _signal(visit, task_id, body.by, signal_of(ControlSignal.PAUSE, body.reason))


@routes.add("POST", "/tasks/{task_id}/resume", "operate")
async def resume(visit: Visit, task_id: str, body: Reason) -> Signalled:
    """End a pause."""
    return await _signal(visit, task_id, body.by, signal_of(ControlSignal.RESUME, body.reason))


@routes.add("POST", "/tasks/{task_id}/priority", "operate")
async def set_priority(visit: Visit, task_id: str, body: NewPriority) -> Signalled:
    """Higher runs first. It is clamped to ±100."""
    signal = signal_of(ControlSignal.PRIORITY_CHANGE, body.reason, priority=priority_of(body.priority))
    return await _signal(visit, task_id, body.by, signal)


@routes.add("POST", "/tasks/{task_id}/feedback", "submit")
async def feedback(visit: Visit, task_id: str, body: Feedback) -> Signalled:
    """Say how good the outcome of a task was."""
    check_score(body.score)
    signal = ControlSignal(type=ControlSignal.FEEDBACK, score=body.score, reason=shorten(body.comment))
    return await _signal(visit, task_id, body.by, signal)


@routes.add("POST", "/bulk/cancel", "operate")
async def cancel_all(visit: Visit, body: Bulk) -> Matched:
    """Cancel every open task that matches."""
    return await _signal_all(visit, body, ControlSignal.CANCEL, None)


@routes.add("POST", "/bulk/priority", "operate")
async def set_priority_all(visit: Visit, body: BulkPriority) -> Matched:
    """Give a priority to every open task that matches."""
    return await _signal_all(visit, body, ControlSignal.PRIORITY_CHANGE, priority_of(body.priority))


@routes.add("GET", "/reviews", "view")
async def list_reviews(visit: Visit, task_id: str | None = None) -> list[ListedReview]:
    """The open reviews, oldest first, each with what can be done about it."""
    only = None if task_id is None else (await visit.locate(task_id, unread_too=False)).id
    reviews = sorted(await visit.crew.transport.reviews(only), key=lambda review: (review.opened_at, review.id))
    shown = [replace(review, task_id=visit.shown(review.task_id)) for review in reviews if visit.sees(review.tenant)]
    return [ListedReview(**asdict(review), choices=choices_for(review.question)) for review in shown]


@routes.add("POST", "/tasks/{task_id}/reviews/{review_id}", "submit")
async def answer_review(visit: Visit, task_id: str, review_id: str, body: Verdict) -> Signalled:
    """The first answer settles a review. A repeat of it changes nothing. All but a confirmation need `operate`."""
    check_name("review", review_id)
    task = await visit.locate(task_id, unread_too=False)
    # Whoever may submit could have confirmed in advance, so answering a confirmation gives no new power.
    if review_id != confirmation_id(task.id):
        visit.identity.require("operate", crew_wide=False)
    answer = Answer(body.verdict, body.value, visit.decider(body.by), shorten(body.comment))
    outcome = await visit.crew.transport.answer(task.id, review_id, answer)
    visit.crew.index.touch(task.id)
    return Signalled(outcome)


async def _signal(visit: Visit, task_id: str, by: str, signal: ControlSignal) -> Signalled:
    task = await visit.locate(task_id)
    outcome = await visit.crew.transport.signal(task.id, signal, by=visit.decider(by))
    visit.crew.index.touch(task.id)
    return Signalled(outcome)


async def _signal_all(visit: Visit, body: Bulk, kind: "ControlSignal.SignalType", priority: int | None) -> Matched:
    selector_of(body.tenant, body.playbook, body.labels)  # Even a bound token must say what it means by "all".
    selector = selector_of(visit.tenant(body.tenant), body.playbook, body.labels)
    signal = signal_of(kind, body.reason, priority=priority, selector=selector)
    return Matched(await visit.crew.transport.signal_all(signal, by=visit.decider(body.by)))

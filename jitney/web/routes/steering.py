"""Signals, feedback and reviews. The journal names who is behind each."""

from msgspec.structs import asdict, replace

from jitney.client.arguments import encode_signal, selector_of
from jitney.client.choices import choices_for
from jitney.client.http.bodies import Bulk, BulkPriority, ListedReview, Matched, Signalled, Verdict
from jitney.signals import SIGNALS, Decision, Signal
from jitney.web.routing import Routes
from jitney.web.visit import Visit
from jitney_core.errors import shorten
from jitney_core.tasks.requests import check_name
from jitney_core.tasks.reviews import Answer, confirmation_id

routes = Routes()


def _add_route(name: str, signal: Signal) -> None:
    async def send(visit: Visit, task_id: str, body: Decision) -> Signalled:
        encoded = encode_signal(name, asdict(body))
        task = await visit.locate(task_id)
        outcome = await visit.crew.transport.signal(task.id, encoded, by=visit.decider(body.by))
        visit.crew.index.touch(task.id)
        return Signalled(outcome)

    send.__name__, send.__doc__, send.__annotations__["body"] = signal.method, signal.description, signal.body
    routes.add("POST", f"/tasks/{{task_id}}/{name}", signal.role)(send)


for _name, _signal in SIGNALS.items():
    _add_route(_name, _signal)


@routes.add("POST", "/bulk/cancel", "operate")
async def cancel_all(visit: Visit, body: Bulk) -> Matched:
    """Cancel every open task that matches."""
    return await _signal_all(visit, body, "cancel")


@routes.add("POST", "/bulk/priority", "operate")
async def set_priority_all(visit: Visit, body: BulkPriority) -> Matched:
    """Give a priority to every open task that matches."""
    return await _signal_all(visit, body, "priority")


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


async def _signal_all(visit: Visit, body: Bulk, name: str) -> Matched:
    selector_of(body.tenant, body.playbook, body.labels)  # Even a bound token must say what it means by "all".
    selector = selector_of(visit.tenant(body.tenant), body.playbook, body.labels)
    signal = encode_signal(name, asdict(body), selector)
    return Matched(await visit.crew.transport.signal_all(signal, by=visit.decider(body.by)))

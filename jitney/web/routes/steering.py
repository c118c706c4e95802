"""Signals, feedback and reviews. The journal names who is behind each."""

from msgspec.structs import asdict, replace

from jitney.client.arguments import encode_signal, selector_of
from jitney.client.choices import choices_for
from jitney.client.http.bodies import Bulk, BulkCancel, BulkPriority, ListedReview, Matched, Signalled, Verdict
from jitney.signals import SIGNALS, Decision, Named, Signal
from jitney.web.endpoints import Endpoints
from jitney.web.scope import RequestScope
from jitney_core.errors import shorten
from jitney_core.tasks.requests import check_name
from jitney_core.tasks.reviews import Answer, confirmation_id

routes = Endpoints()


def _add_route(name: str, signal: Signal) -> None:
    async def send(scope: RequestScope, task_id: str, body: Decision) -> Signalled:
        if isinstance(body, Named):  # It may be ahead of its task, and another tenant may yet take that id.
            body.tenant = scope.tenant(body.tenant)
        encoded = encode_signal(name, asdict(body))
        task = await scope.locate(task_id)
        outcome = await scope.transport.signal(task.id, encoded, by=scope.actor(body.by))
        return Signalled(outcome)

    send.__name__, send.__doc__, send.__annotations__["body"] = signal.method, signal.description, signal.body
    routes.add("POST", f"/tasks/{{task_id}}/{name}", signal.role)(send)


for _name, _signal in SIGNALS.items():
    _add_route(_name, _signal)


@routes.add("POST", "/bulk/cancel", "operate")
async def cancel_all(scope: RequestScope, body: BulkCancel) -> Matched:
    """Cancel every open task that matches."""
    return await _signal_all(scope, body, "cancel")


@routes.add("POST", "/bulk/priority", "operate")
async def set_priority_all(scope: RequestScope, body: BulkPriority) -> Matched:
    """Give a priority to every open task that matches."""
    return await _signal_all(scope, body, "priority")


@routes.add("GET", "/reviews", "view")
async def list_reviews(scope: RequestScope, task_id: str | None = None) -> list[ListedReview]:
    """The open reviews, oldest first, each with what can be done about it."""
    only = None if task_id is None else (await scope.locate(task_id, unread_too=False)).id
    reviews = sorted(await scope.transport.reviews(only), key=lambda review: (review.opened_at, review.id))
    shown = [replace(review, task_id=scope.shown(review.task_id)) for review in reviews if scope.sees(review.tenant)]
    return [ListedReview(**asdict(review), choices=choices_for(review.question)) for review in shown]


@routes.add("POST", "/tasks/{task_id}/reviews/{review_id}", "submit")
async def answer_review(scope: RequestScope, task_id: str, review_id: str, body: Verdict) -> Signalled:
    """The first answer settles a review. A repeat of it changes nothing. All but a confirmation need `operate`."""
    check_name("review", review_id)
    task = await scope.locate(task_id, unread_too=False)
    scope.check_may_answer(task.summary)
    # Whoever may submit could have confirmed in advance, so answering a confirmation gives no new power.
    if review_id != confirmation_id(task.id):
        scope.identity.require("operate", crew_wide=False)
    answer = Answer(body.verdict, body.value, scope.actor(body.by), shorten(body.comment))
    outcome = await scope.transport.answer(task.id, review_id, answer)
    return Signalled(outcome)


async def _signal_all(scope: RequestScope, body: Bulk, name: str) -> Matched:
    selector_of(body.tenant, body.playbook, body.labels)  # Even a bound token must say what it means by "all".
    selector = selector_of(scope.tenant(body.tenant), body.playbook, body.labels)
    signal = encode_signal(name, asdict(body), selector)
    return Matched(await scope.transport.signal_all(signal, by=scope.actor(body.by)))

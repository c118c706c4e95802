"""How a reader hears of the tasks that it waits for, without reading all of `results` or `events`.

A reader has an address on `chunks`, and a task's supervisor sends it copies of that task's records. It subscribes with
the `reply_to` of a request, which costs no write, or later with a `Subscription` on `control`. A signal's `reply_to`
gets a copy of its answer.

Subscriptions are kept only in memory, since they only save time: the store has all that a copy holds. A reader looks
there whenever it may have missed one, which is when a `Subscription` is echoed to say that it is in force, and when a
new supervisor says that it has forgotten its partition's subscriptions.
"""

from jitney_core.bus import Topic
from jitney_core.wire import TaskRequest

RENEW_SECONDS = 120.0
LAPSE_SECONDS = 300.0
"""A subscription that is not renewed ends after this long, since its reader may have died."""

COPIED = (Topic.RESULTS, Topic.EVENTS)


def subscribed_by(request: TaskRequest) -> tuple[Topic, ...]:
    """What a request's `reply_to` is sent. The reply to a message, and the way to its stream, are among its events."""
    return COPIED if request.conversation else (Topic.RESULTS,)

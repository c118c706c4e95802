"""Waiting for what a task does.

A supervisor commits before it publishes, so a caller that listens first and reads the store second misses nothing. It
reads the store again when a new subscription comes into force. The store is the record: a message on the bus says when
to read it, and often holds enough to make that needless. Outages of the store are waited out.
"""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress

import msgspec

from jitney.client.direct.abort import AbortSignal
from jitney.client.direct.lookup import TaskLookup
from jitney.client.direct.subscriber import Subscriber
from jitney.client.transport import ENDINGS, Event, Ticket
from jitney_core import wire
from jitney_core.bus import Topic
from jitney_core.errors import TaskErased, TaskError, TaskRefused, Unreachable
from jitney_core.services.blobs import REFERENCE
from jitney_core.tasks.chain import public_payload
from jitney_core.tasks.events import Ended, Erased
from jitney_core.tasks.repository.reading import is_erased
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.view import JournalView
from jitney_core.values import Json

_FIRST_POLL_SECONDS = 2.0
_LAST_POLL_SECONDS = 30.0
_REFERENCE = REFERENCE.encode()


async def wait_for_result(lookup: TaskLookup, subscriber: Subscriber, ticket: Ticket) -> Json:
    task_id = ticket.task_id
    await lookup.check_exists(ticket)
    async with subscriber.listening(Topic.RESULTS, task_id) as listener:
        pause_seconds = _FIRST_POLL_SECONDS
        while True:
            # Polling finds out if another request has been admitted under this id, which no result announces.
            with suppress(Unreachable):
                if summary := await lookup.tasks.summary(task_id):
                    _check_same(ticket, summary.fingerprint)
                    if summary.ended_at is not None and (journal := await lookup.tasks.journal(task_id)):
                        return _outcome(task_id, journal)
            subscriber.subscribe(Topic.RESULTS, task_id)
            for message in await listener.take(pause_seconds):
                result = message.task_result
                _check_same(ticket, result.fingerprint)
                # Only the journal can tell a reference from a user's value that looks like one.
                if result.success and _REFERENCE not in result.result_data[:64]:
                    return msgspec.json.decode(result.result_data or b"null")
            pause_seconds = min(2 * pause_seconds, _LAST_POLL_SECONDS)


async def follow_events(
    lookup: TaskLookup, subscriber: Subscriber, abort_signal: AbortSignal, ticket: Ticket, after: int
) -> AsyncGenerator[Event, None]:
    """The abort signal never guards a `yield`, where it would interrupt the caller's own code."""
    async with AsyncExitStack() as stack:
        async with abort_signal.guard():
            await lookup.check_exists(ticket)
            listener = await stack.enter_async_context(subscriber.listening(Topic.EVENTS, ticket.task_id))
        seen = 0
        news: list[wire.Event] | None = None
        while True:
            async with abort_signal.guard():
                if news is not None:
                    subscriber.subscribe(Topic.EVENTS, ticket.task_id)
                    heard = await listener.take(_LAST_POLL_SECONDS if news else _FIRST_POLL_SECONDS)
                    news = _next_in_order(heard, seen) if heard else None
                if news is None:
                    news = []
                    with suppress(Unreachable):
                        news = [it for it in await lookup.tasks.journal(ticket.task_id) if it.number > seen]
            for event in news:
                seen = event.number
                if seen > after:
                    yield public_event(event)
                if event.kind in (Ended.kind, Erased.kind):
                    return


def public_event(event: wire.Event) -> Event:
    return Event(event.number, event.at, event.kind, msgspec.json.decode(public_payload(event)))


def _next_in_order(messages: list[wire.AgentMessage], seen: int) -> list[wire.Event] | None:
    """The new events without their repeats, or None if one is missing or has had its payload withheld."""
    news: list[wire.Event] = []
    for message in messages:
        if not message.HasField("events"):
            return None
        for event in message.events.events:
            expected = seen + len(news) + 1
            if event.number == expected and public_payload(event):
                news.append(event)
            elif event.number >= expected:
                return None
    return news


def _outcome(task_id: str, journal: list[wire.Event]) -> Json:
    if is_erased(journal):
        raise TaskErased(f"Task {task_id!r} has been erased, and its id cannot be used again yet.", code="erased")
    last = next(event for event in reversed(journal) if event.kind == Ended.kind)
    ended = msgspec.json.decode(public_payload(last), type=Ended)
    if ended.state is TaskState.SUCCEEDED:
        return msgspec.json.decode(last.payload, type=Ended).value  # The caller's result is not redacted.
    error: type[TaskError] = ENDINGS[ended.state]
    raise error(
        ended.message, code=ended.code, step=ended.step or None, partial=JournalView(task_id, journal).partial()
    )


def _check_same(ticket: Ticket, fingerprint: str) -> None:
    if ticket.fingerprint and fingerprint and ticket.fingerprint != fingerprint:
        raise TaskRefused(
            f"The id {ticket.task_id!r} belongs to a task with other content, which is untouched. Use a new id.",
            code="duplicate_id",
        )

"""Waiting for what a conversation says back to a message: a question, or the value of the turn."""

from contextlib import aclosing

from msgspec import convert

from jitney.client.transport import ChatReply, Ticket, Transport
from jitney_core.tasks.events import MessageHeard, UserAsked
from jitney_core.tasks.requests import SECRET_WANTED

_ENDED = "ended"
"""The id of a reply that asks nothing."""


async def wait_for_reply(transport: Transport, ticket: Ticket, heard: str = "") -> ChatReply:
    """`heard` is a message that the task used up. Only a question that came after it counts."""
    async with aclosing(transport.events(ticket, 0)) as events:
        async for event in events:
            if event.kind == MessageHeard.kind:
                verdict = convert(event.data, MessageHeard)
                if verdict.message == ticket.task_id and verdict.is_used_up:
                    return await wait_for_reply(transport, Ticket(verdict.turn), verdict.message)
                heard = "" if verdict.message == heard else heard
            elif event.kind == UserAsked.kind and not heard:
                asked = convert(event.data, UserAsked)
                if any(review.id == asked.review for review in await transport.reviews(ticket.task_id)):
                    question = asked.text, asked.confirmation, asked.returns
                    return ChatReply(ticket.task_id, None, *question, asked.id, asked.id.endswith(SECRET_WANTED))
    return ChatReply(ticket.task_id, await transport.result(ticket), id=_ENDED)


async def turn_answered_by(transport: Transport, task_id: str) -> Ticket | None:
    """For a task that has ended: the turn that used it up as a message, if one did."""
    for event in await transport.journal(task_id):
        if event.kind == MessageHeard.kind:
            verdict = convert(event.data, MessageHeard)
            if verdict.message == task_id and verdict.is_used_up:
                return Ticket(verdict.turn)
    return None

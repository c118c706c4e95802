"""What a task that has ended adds to its conversation, as its journal tells it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from jitney_core.tasks import events
from jitney_core.tasks.calls import TOO_MANY_HANDOFFS, UNKNOWN_AGENT
from jitney_core.tasks.reviews import Answer
from jitney_core.values import schemas
from jitney_core.values.redaction import redact
from jitney_core.wire import Event
from jitney_memory.conversation.history import Exchange

_TELLING = {
    it.kind
    for it in (
        *(events.Admitted, events.TurnPlaced, events.KeyTaken, events.CancelRequested, events.Ended),
        *(events.UserAsked, events.ReviewAnswered, events.HandedOff),
    )
}
_ANSWER_CHARACTERS = 2_000


@dataclass
class EndedTurn:
    exchanges: list[Exchange] = field(default_factory=list)
    """One for each question that was answered, and one for the outcome."""
    handoffs: list[events.HandedOff] = field(default_factory=list)
    lost_agent: bool = False
    """Its hand-offs led nowhere, so the next turn starts afresh."""


def turn_in(journal: Sequence[Event], whole: Exchange, secrets: frozenset[str]) -> EndedTurn | None:
    """None for a message that had no turn: an answer, or one that was refused or cancelled while it waited.

    One that a later message replaced is kept, since that message may go on from its words.
    """
    turn, rest, counts = EndedTurn(), replace(whole), True
    asked: events.UserAsked | None = None
    for stored in (it for it in journal if it.kind in _TELLING):
        match event := events.decode_event(stored.kind, stored.payload):
            case events.Admitted():
                counts = event.sent_at is None
            case events.KeyTaken():
                counts = True
            case events.CancelRequested():
                counts |= event.signal.startswith(events.REPLACED_BY)
            case events.TurnPlaced():
                rest.place = event.place
            case events.HandedOff():
                turn.handoffs.append(event)
            case events.UserAsked() if not (asked and asked.review == event.review):
                asked = redact(event, secrets)
            case events.ReviewAnswered() if asked and asked.review == event.review:
                if said := _in_words(redact(event.answer, secrets)):
                    first = Exchange(rest.task_id, stored.at, rest.text, rest.parameters, asked.text, place=rest.place)
                    turn.exchanges.append(first)
                    rest.text, rest.parameters, asked = said, {}, None
            case events.Ended():
                turn.lost_agent = event.code in (TOO_MANY_HANDOFFS, UNKNOWN_AGENT)
                if asked and event.code:  # The next turn should know what was left unanswered.
                    rest.result = f"{asked.text} {rest.result}"
    turn.exchanges.append(rest)
    return turn if counts else None


def _in_words(answer: Answer) -> str:
    if answer.verdict != "answered":
        return {"approved": "Yes.", "rejected": "No."}.get(answer.verdict, "")
    return answer.value if isinstance(answer.value, str) else schemas.show(answer.value, _ANSWER_CHARACTERS)

"""One conversation as the store holds it. However long it runs, every part of it is bounded."""

from collections.abc import Iterable
from itertools import islice

import msgspec
from msgspec import Struct, field

from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.services.memory import InCharge
from jitney_core.tasks.events import HandedOff
from jitney_core.values import Json
from jitney_memory.conversation.details import FoundDetail, details_in
from jitney_memory.conversation.sentences import constraints_in, gist

WHOLE_TURNS = 5
EPISODE_TURNS = 5
_TURN_CHARACTERS = 40_000
_TRANSCRIPT_CHARACTERS = 1_500
_GIST_TOKENS = 24
_EPISODES = 40
_PINS = 40
_DETAILS = 1_000

# How much a detail is likely to matter later, by where it came from.
REPLIED, SAID, USED = 1, 4, 5


class Exchange(Struct):
    """What the user said in a task that has ended, and what came back: a question, or its outcome."""

    task_id: str
    at: float
    text: str
    parameters: dict[str, Json] = field(default_factory=dict)
    result: Json = None
    arguments: list[Json] = field(default_factory=list)
    """Of its tool calls."""
    writes: list[str] = field(default_factory=list)
    """The tools with which it changed something."""
    place: int = 0
    """Its task's place in the conversation's line. Those of the first release have none, and come first."""


class StoredTurn(Struct, array_like=True):
    task_id: str
    at: float
    text: str
    reply: str
    place: int = 0


class Detail(Struct, array_like=True):
    label: str
    weight: int
    worth: int
    turn: int
    """The latest that mentioned it."""
    turns: int = 1

    @property
    def importance(self) -> int:
        return self.weight + (self.turns > 1) + self.worth


class Pin(Struct, array_like=True):
    text: str
    firmness: int
    turn: int


class Episode(Struct, omit_defaults=True):
    first: int
    turns: int = 0
    summary: str = ""
    transcript: str = ""
    """Kept only until a model has summarised it."""


class History(Struct, omit_defaults=True):
    turns: int = 0
    recent: list[StoredTurn] = field(default_factory=list)
    pins: list[Pin] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    details: dict[str, Detail] = field(default_factory=dict)
    """By value."""
    user: str | None = None
    """Who began it. "" is a sender with no name. None is in rows that were stored before users were recorded."""
    in_charge: InCharge | None = None

    def add(self, exchange: Exchange, *, keep_transcript: bool = False) -> None:
        self.turns += 1
        said = " ".join(filter(None, [exchange.text, _as_text(exchange.parameters or None)]))
        reply = _as_text(exchange.result)
        self._note(details_in(exchange.arguments), USED)
        self._note(details_in([exchange.text, exchange.parameters]), SAID)
        self._note(details_in(exchange.result), REPLIED)
        self.details = dict(self.ranked_details()[:_DETAILS])
        for text, firmness in constraints_in(exchange.text):
            self._pin(f"User: {text}", firmness)
        if exchange.writes:
            self._pin(f"Called {', '.join(exchange.writes[:5])}: {gist(reply, _GIST_TOKENS)}", firmness=0)
        text, reply = (shorten(text, _TURN_CHARACTERS) for text in (said, reply))
        self.recent.append(StoredTurn(exchange.task_id, exchange.at, text, reply, exchange.place))
        self.recent.sort(key=lambda turn: (turn.place, turn.at))  # Partitions are not read in step.
        if len(self.recent) > WHOLE_TURNS:
            self._fold(self.recent.pop(0), keep_transcript)

    def hand_off(self, event: HandedOff) -> None:
        former = {event.agent, *(self.in_charge.former if self.in_charge else ())} - {event.to}
        self.in_charge = InCharge(event.to, event.app, sorted(former), event.guessed)

    def ranked_details(self) -> list[tuple[str, Detail]]:
        return sorted(self.details.items(), key=lambda item: (item[1].importance, item[1].turn), reverse=True)

    def ranked_pins(self) -> list[Pin]:
        return sorted(self.pins, key=lambda pin: (pin.firmness, pin.turn), reverse=True)

    def _note(self, found: Iterable[FoundDetail], weight: int) -> None:
        for value, label, worth in islice(found, _DETAILS):
            detail = self.details.setdefault(value, Detail(label, weight, worth, self.turns))
            if weight > detail.weight:
                detail.label, detail.weight, detail.worth = label, weight, worth
            detail.turns += detail.turn != self.turns
            detail.turn = self.turns

    def _pin(self, text: str, firmness: int) -> None:
        self.pins = [pin for pin in self.pins if pin.text != text] + [Pin(text, firmness, self.turns)]
        self.pins = self.ranked_pins()[:_PINS]

    def _fold(self, turn: StoredTurn, keep_transcript: bool) -> None:
        if not self.episodes or self.episodes[-1].turns == EPISODE_TURNS:
            self.episodes = [*self.episodes[1 - _EPISODES :], Episode(first=self.turns - WHOLE_TURNS)]
        episode = self.episodes[-1]
        episode.turns += 1
        line = " -> ".join(filter(None, (gist(text, _GIST_TOKENS) for text in (turn.text, turn.reply))))
        episode.summary = " | ".join(filter(None, [episode.summary, line]))
        if keep_transcript:
            text, reply = (shorten(text, _TRANSCRIPT_CHARACTERS) for text in (turn.text, turn.reply))
            episode.transcript += f"User: {text}\nAssistant: {reply}\n"


def decode_history(row: bytes | None) -> History:
    return msgspec.json.decode(row, type=History) if row else History()


def _as_text(value: Json) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else values.encode(value).decode()

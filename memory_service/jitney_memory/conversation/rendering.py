"""A history as text within a budget.

The budget is spent in this order: the last turn, pins and important details, each up to a share; the other recent
turns, whole if they can be; episodes; and the remaining details.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from jitney_core.services.memory import Conversation, Turn
from jitney_core.text.tokens import count_tokens, cut_to, fits
from jitney_memory.conversation.history import REPLIED, Detail, History, StoredTurn

_LAST_TURN_SHARE = 0.25
_PINS_SHARE = 0.2
_DETAILS_SHARE = 0.5
_EPISODES_SHARE = 0.7
"""Of what is left by then."""
_SHORTEST_CUT_TURN = 24
_HEADINGS = ("Pinned:", "Details:", "Earlier:", "Latest turns:")
_LINE_START = re.compile(r"\n(?=(?:User|Assistant):)")


def context_of(history: History, tokens: int) -> Conversation:
    everything = _Draft(history, tokens)
    everything.add_turns(history.recent)
    if history.turns == len(history.recent) and everything.turns == list(map(_whole, history.recent)):
        everything.add_details(history.ranked_details(), everything.left)  # What only its tool calls mentioned.
        return everything.finish()

    draft = _Draft(history, tokens)
    held = min(_cost(_whole(history.recent[-1])), int(draft.left * _LAST_TURN_SHARE))
    draft.left -= held
    draft.add_pins(int(tokens * _PINS_SHARE))
    important = [item for item in history.ranked_details() if item[1].importance > REPLIED]
    draft.add_details(important, int(tokens * _DETAILS_SHARE))
    draft.left += held
    draft.add_turns(history.recent)
    draft.add_episodes(int(draft.left * _EPISODES_SHARE))
    draft.add_details(history.ranked_details(), draft.left)
    return draft.finish()


class _Draft:
    def __init__(self, history: History, tokens: int) -> None:
        self._history = history
        self.left = tokens - sum(_line_cost(heading) + 1 for heading in _HEADINGS)
        self.turns: list[Turn] = []
        self._pins: list[tuple[int, str]] = []
        self._episodes: list[str] = []
        self._details: defaultdict[str, list[str]] = defaultdict(list)
        self._listed: set[str] = set()

    def add_turns(self, recent: list[StoredTurn]) -> None:
        for turn in map(_whole, reversed(recent)):
            if not fits(_written(turn), self.left - 1):
                if self.left < _SHORTEST_CUT_TURN and self.turns:
                    return
                turn = _cut(turn, self.left)
            if (cost := _cost(turn)) <= self.left:
                self.left -= cost
                self.turns.insert(0, turn)

    def add_pins(self, tokens: int) -> None:
        for pin in self._history.ranked_pins():
            if (cost := _line_cost(f"- {pin.text}")) <= min(tokens, self.left):
                tokens, self.left = tokens - cost, self.left - cost
                self._pins.append((pin.turn, f"- {pin.text}"))

    def add_details(self, details: Iterable[tuple[str, Detail]], tokens: int) -> None:
        shown = " ".join(map(_written, self.turns))
        for value, detail in details:
            if value in self._listed or (value in shown and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", shown)):
                continue
            label = " ".join(detail.label.split())
            cost = count_tokens(f", {value}") if label in self._details else _line_cost(f"- {label}: {value}")
            if cost <= min(tokens, self.left):
                tokens, self.left = tokens - cost, self.left - cost
                self._details[label].append(value)
                self._listed.add(value)

    def add_episodes(self, tokens: int) -> None:
        for episode in reversed(self._history.episodes):
            line = f"- From turn {episode.first}: {episode.summary}"
            if (cost := _line_cost(line)) > tokens:
                return
            tokens, self.left = tokens - cost, self.left - cost
            self._episodes.insert(0, line)

    def finish(self) -> Conversation:
        sections = (
            [line for _, line in sorted(self._pins, key=lambda pin: pin[0])],
            [f"- {label}: {', '.join(values)}" for label, values in self._details.items()],
            self._episodes,
            list(map(_written, self.turns)),
        )
        text = "\n\n".join("\n".join([name, *lines]) for name, lines in zip(_HEADINGS, sections, strict=True) if lines)
        return Conversation(text, count_tokens(text), self.turns, self._history.in_charge)


def _whole(turn: StoredTurn) -> Turn:
    return Turn(turn.task_id, turn.text, turn.reply, turn.at)


def _cut(turn: Turn, tokens: int) -> Turn:
    tokens -= _cost(Turn(turn.task_id, "", "")) + 2
    text = cut_to(turn.text, max(tokens // 2, tokens - count_tokens(cut_to(turn.reply, tokens))))
    return Turn(turn.task_id, text, cut_to(turn.reply, tokens - count_tokens(text)), turn.at)


def _written(turn: Turn) -> str:
    # Indented, a line of the user's cannot pass for one of the assistant's.
    text, reply = (_LINE_START.sub("\n  ", part) for part in (turn.text, turn.reply))
    return f"User: {text}\nAssistant: {reply}"


def _cost(turn: Turn) -> int:
    return _line_cost(_written(turn))


def _line_cost(line: str) -> int:
    return count_tokens(line) + 1

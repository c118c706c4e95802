"""What a model agent is shown of its past, within a budget for each section.

The goal is never cut. Of the room that it leaves, each section has a share, and recent rounds get all the rest.
No write is ever left out, since a model that has forgotten one may make it again.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from jitney_core import values
from jitney_core.errors import Fail
from jitney_core.models import Action, Message, Offer, Prompt
from jitney_core.models.exchange import CONTEXT_LENGTH, Reasoning, message_tokens, prompt_tokens
from jitney_core.services.citations import FORBIDDEN, quoted
from jitney_core.settings.models import ModelSettings
from jitney_core.text.tokens import count_tokens, cut_to, fits
from jitney_workers.agent_loop.prompts import as_data
from jitney_workers.agent_loop.toolbox import ToolOutcome

_FIGURE = re.compile(r"""(?:(?<!\w)(\w{1,40})"?: ?"?)?(?<![\w-])(-?(?=[\w@./:#-]{0,60}?[\d@])\w[\w@./:#-]{0,60}+)""")
_CODE = re.compile(r"""(?<!\w)(\w{0,40}(?:id|code|reference|number))": ?"([^\d"@]{1,60})\"""", re.IGNORECASE)
_OPENING_TOKENS = 40
_FIGURES_TOKENS = 160
CONVERSATION_SHARE = 0.2
_MEMORIES_SHARE = 0.15
_LESSONS_SHARE = 0.05
_FORBIDDEN_SHARE = 0.05
_NOTICE_SHARE = 0.15
_SUMMARIES_SHARE = 0.2
_HEADINGS_TOKENS = 90
_FORMAT_TOKENS = 120
"""For what a model without tool calls of its own is told about them."""
_LEAST_ROOM = 200


class CallSummary(NamedTuple):
    """An earlier call in one line, which keeps the ids and numbers that a later round may need."""

    line: str
    tokens: int
    failed: bool
    wrote: bool
    call: str
    """The line without the result."""

    def without_result(self) -> "CallSummary":
        line = f"{self.call} {'may have taken effect' if self.failed else 'is done'}"
        return self._replace(line=line, tokens=count_tokens(line)) if len(line) < len(self.line) else self


def summarise(outcome: ToolOutcome) -> CallSummary:
    arguments = _abridge(values.encode(outcome.action.arguments).decode())
    call = f"- {outcome.action.name}({arguments})"
    line = f"{call} gave {_abridge(outcome.text)}"
    return CallSummary(line, count_tokens(line), outcome.failed, outcome.wrote, call)


def _abridge(text: str) -> str:
    """How a text opens, and then the ids and numbers in the rest of it, each with its label."""
    text = " ".join(text.split())
    if len(text) <= 3 * _OPENING_TOKENS:
        return text
    opening = cut_to(text, _OPENING_TOKENS)
    found = [match for pattern in (_CODE, _FIGURE) for match in pattern.finditer(text)]
    later = [(match[1], match[2].rstrip(".:")) for match in found if match.end() >= len(opening.removesuffix(" …"))]
    later.sort(key=lambda figure: not any(map(str.isalpha, figure[1])))  # Ids before plain numbers.
    figures = ", ".join(dict.fromkeys(f"{label} {figure}" if label else figure for label, figure in later))
    return f"{opening} {cut_to(figures, _FIGURES_TOKENS)}".strip()


@dataclass(slots=True)
class _Round:
    messages: list[Message]
    tokens: int
    outcomes: list[ToolOutcome]


class RoundHistory:
    def __init__(self, goal: str) -> None:
        self.conversation = ""
        self.memories: list[tuple[str, str]] = []
        """Each with its source, best first."""
        self.forbidden: list[str] = []
        """The names of sources, those most worth forbidding first."""
        self.lessons: list[str] = []
        self.used_tokens = 0
        """The tokens that the latest prompt used beyond the goal."""
        self._goal = goal
        self._recent: list[_Round] = []
        self._summaries: list[CallSummary] = []
        self._forgotten = 0
        self._calls = 0

    def add(
        self, thought: str, outcomes: list[ToolOutcome], aliases: Mapping[str, str], reasoning: Reasoning | None = None
    ) -> None:
        # Ids of our own, since models reuse theirs. Some servers insist on nine letters and digits.
        actions = [
            Action(aliases[outcome.action.name], outcome.action.arguments, f"call{self._calls + number:05}")
            for number, outcome in enumerate(outcomes, 1)
        ]
        self._calls += len(actions)
        self._recent.append(_round(Message("assistant", thought, actions, reasoning), outcomes))

    def reset(self) -> None:
        """Keep only the goal and the facts found."""
        while self._recent:
            self._summarise_oldest()
        self._summaries = [summary for summary in self._summaries if summary.wrote or not summary.failed]

    def shed_reasoning(self) -> bool:
        """Reasoning takes room that cannot be estimated, so it is the first to go from a prompt that was too long."""
        turns = [round.messages[0] for round in self._recent if round.messages[0].reasoning]
        for turn in turns[:-1] or turns:
            turn.reasoning = None
        return bool(turns)

    def achieved(self) -> list[str]:
        recent = [summarise(outcome) for round in self._recent for outcome in round.outcomes]
        return list(dict.fromkeys(summary.line for summary in self._summaries + recent if not summary.failed))

    def messages(self, room: int, notice: str) -> list[Message]:
        """`room` is how many tokens they may take beyond the goal. `notice` is said last, and only this once."""
        room -= _HEADINGS_TOKENS
        notice = _middle_cut(notice, int(room * _NOTICE_SHARE))
        background = self._background(room)
        taken = count_tokens(background) + count_tokens(notice)
        self._fit(room - taken, int(room * _SUMMARIES_SHARE))

        lines = [f"({self._forgotten} earlier calls are left out.)"] if self._forgotten else []
        lines += [summary.line for summary in self._summaries]
        facts = as_data("your earlier calls", "\n".join(lines)) if lines else ""
        self.used_tokens = _HEADINGS_TOKENS + taken + sum(round.tokens for round in self._recent)
        self.used_tokens += sum(summary.tokens for summary in self._summaries)
        messages = [Message("user", "\n\n".join(filter(None, [background, self._goal, facts])))]
        messages += [message for round in self._recent for message in round.messages]
        return [*messages, Message("user", notice)] if notice else messages

    def _background(self, room: int) -> str:
        parts = []
        if self.conversation:
            parts.append(as_data("conversation", _middle_cut(self.conversation, int(room * CONVERSATION_SHARE))))
        left = int(room * _MEMORIES_SHARE)
        for number, (source, text) in enumerate(self.memories):
            share = max(left // (len(self.memories) - number), left // 2) - count_tokens(as_data(source, ""))
            if share > 10:
                parts.append(as_data(source, cut_to(text, share)))
                left -= count_tokens(parts[-1])
        names = quoted(self.forbidden)
        fitting = sum(tokens <= room * _FORBIDDEN_SHARE for tokens in accumulate(map(count_tokens, names)))
        if fitting:
            parts += [FORBIDDEN, as_data("forbidden sources", "\n".join(names[:fitting]))]
        if self.lessons:
            share = int(room * _LESSONS_SHARE) // len(self.lessons)
            parts += ["Your earlier answers failed their check:", *(cut_to(lesson, share) for lesson in self.lessons)]
        return "\n".join(parts)

    def _fit(self, tokens: int, share: int) -> None:
        """Summaries have `share` of the tokens. Those of writes may need more, and take it from the recent rounds."""
        while True:
            self._fit_recent(tokens - share)
            if (needed := self._fit_summaries(share)) <= share:
                return
            if needed > tokens:
                raise Fail(
                    f"The model's window has no room left for the {len(self._summaries)} writes that were made, and "
                    "it might repeat one that it cannot see. Raise its context_tokens, or split the task.",
                    code=CONTEXT_LENGTH,
                )
            share = needed

    def _fit_recent(self, tokens: int) -> None:
        if sum(round.tokens for round in self._recent) <= tokens:
            return
        # Down to half, so that the prompt's start then stays the same for several rounds.
        while len(self._recent) > 1 and sum(round.tokens for round in self._recent) > tokens // 2:
            self._summarise_oldest()
        if self._recent and (latest := self._recent[0]).tokens > tokens:
            asked = latest.messages[0]
            each = tokens // (len(latest.outcomes) + 1) - 40
            asked.text = cut_to(asked.text, max(each // 2, 0))
            self._recent = [_round(asked, latest.outcomes, max(each, 0))]
            if self._recent[0].tokens > tokens:
                self._summarise_oldest()

    def _summarise_oldest(self) -> None:
        self._summaries += map(summarise, self._recent.pop(0).outcomes)

    def _fit_summaries(self, tokens: int) -> int:
        """Failed reads go first, then other reads, then the results of writes. Returns the tokens of what is left."""
        excess = sum(summary.tokens for summary in self._summaries) - tokens
        for summary in sorted(self._summaries, key=lambda it: (it.wrote, not it.failed)):
            if excess <= 0:
                break
            excess -= summary.tokens
            if summary.wrote:
                self._summaries[self._summaries.index(summary)] = shorter = summary.without_result()
                excess += shorter.tokens
            else:
                self._summaries.remove(summary)
                self._forgotten += 1
        return tokens + excess


def _round(asked: Message, outcomes: list[ToolOutcome], tokens_each: int | None = None) -> _Round:
    messages = [asked]
    for action, outcome in zip(asked.actions, outcomes, strict=True):
        text = outcome.text if tokens_each is None else cut_to(outcome.text, tokens_each)
        messages.append(Message("tool", as_data(action.name, text), [action]))
    return _Round(messages, sum(map(message_tokens, messages)), outcomes)


def _middle_cut(text: str, tokens: int) -> str:
    if fits(text, tokens):
        return text
    return cut_to(text, tokens // 3) + cut_to(text[::-1], tokens // 2)[::-1]


class ContextWindow:
    """How much of the model's context window is left for the history."""

    def __init__(self, model: ModelSettings, system: str, goal: str) -> None:
        self._tokens = model.context_tokens - model.reply_tokens
        self._fixed = prompt_tokens(Prompt([Message("user", goal)], system)) + _FORMAT_TOKENS
        self._goal_tokens = count_tokens(goal)
        self._offers: list[Offer] = []
        self._offers_tokens = 0

    def room(self, offers: list[Offer]) -> int:
        """How many tokens are left beside the instructions, the tools and the goal."""
        if offers != self._offers:
            self._offers, self._offers_tokens = offers, prompt_tokens(Prompt([], tools=offers))
        taken = self._fixed + self._offers_tokens
        if self._tokens - taken < _LEAST_ROOM:
            raise Fail(
                f"Its instructions, tools and goal take about {taken:,} tokens, {self._goal_tokens:,} of them the "
                f"goal's, and a prompt may have {self._tokens:,}. Shorten them, or raise the model's context_tokens.",
                code=CONTEXT_LENGTH,
            )
        return self._tokens - taken

    def shrink(self, used_tokens: int) -> bool:
        """The server refused a prompt that used this much of the room. Halve that for good, if it can be halved."""
        if used_tokens <= _LEAST_ROOM:
            return False
        self._tokens = self._fixed + self._offers_tokens + max(used_tokens // 2, _LEAST_ROOM)
        return True

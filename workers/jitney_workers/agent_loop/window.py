"""Fitting a round's prompt into the model's context window."""

from jitney_core.errors import Fail
from jitney_core.models import Message, Offer, Prompt
from jitney_core.models.exchange import CONTEXT_LENGTH, prompt_tokens
from jitney_core.settings.models import ModelSettings
from jitney_core.text.tokens import count_tokens

_FORMAT_TOKENS = 120
"""For what a model without tool calls of its own is told about them."""
_LEAST_ROOM = 200


class ContextWindow:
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

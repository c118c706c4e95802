"""Counting tokens without the model's tokenizer."""

import re

from jitney_core import values
from jitney_core.models.exchange import Message, Prompt

_PIECE = re.compile(r"[A-Za-z]{1,6}|[0-9]{1,2}|[!-/:-@\[-`{-~]{1,2}|\S|\s{2,8}")
_FRAMING_TOKENS = 6


def estimate(text: str) -> int:
    """It is meant to err high. Where it does not, the server's refusal makes an agent compress further."""
    return len(_PIECE.findall(text))


def message_tokens(message: Message) -> int:
    called = values.encode(message.actions).decode() if message.role == "assistant" and message.actions else ""
    return estimate(message.text) + estimate(called) + _FRAMING_TOKENS


def prompt_tokens(prompt: Prompt) -> int:
    fixed = estimate(prompt.system) + estimate(values.encode(prompt.tools).decode())
    return fixed + sum(map(message_tokens, prompt.messages))


def cut(text: str, tokens: int) -> str:
    """The start of a text, within a number of tokens."""
    if len(text) <= tokens:
        return text
    end = 0
    for count, piece in enumerate(_PIECE.finditer(text)):
        if count >= tokens:
            return text[:end] + "…"
        end = piece.start()
    return text

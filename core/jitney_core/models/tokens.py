"""The size of a prompt. Where the estimate is too low, the server's refusal makes an agent compress further."""

from jitney_core import values
from jitney_core.models.exchange import Message, Prompt
from jitney_core.text.tokens import count_tokens

_FRAMING_TOKENS = 6


def message_tokens(message: Message) -> int:
    called = values.encode(message.actions).decode() if message.role == "assistant" and message.actions else ""
    return count_tokens(message.text) + count_tokens(called) + _FRAMING_TOKENS


def prompt_tokens(prompt: Prompt) -> int:
    fixed = count_tokens(prompt.system) + count_tokens(values.encode(prompt.tools).decode())
    return fixed + sum(map(message_tokens, prompt.messages))

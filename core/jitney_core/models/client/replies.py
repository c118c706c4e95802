"""Reading a model's response: its text and calls, whether it is whole, and whether the whole prompt was read."""

import re
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.models.exchange import Action, Completion, Finish, Prompt, prompt_tokens
from jitney_core.models.reasoning import opens_in_prompt, split_reasoning
from jitney_core.text.tokens import count_tokens

_FINISHES: dict[str | None, Finish] = {
    "stop": "done",
    "tool_call": "done",
    "length": "cut_off",
    "content_filter": "refused",
}
_OTHER_WORDS: dict[str, Finish] = {
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence", "tool_use", "stop"), "done"),
    **dict.fromkeys(("max_tokens", "model_length"), "cut_off"),
    **dict.fromkeys(("malformed_function_call", "malformed_tool_use", "malformed_model_output"), "malformed"),
}
"""For the server's own word, where pydantic-ai does not know it or calls it just an error."""

_WORD = re.compile(r"[A-Za-z]+|[0-9]{1,3}|[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W\d_A-Za-z]+")
_FEWEST_WORDS_CUT = 1_400
"""About what fills the smallest window that servers default to, 2,048 tokens."""
_FEWEST_COUNTED = 256
"""A lower count is no window's, and comes from a server that leaves out the tokens in its cache."""


class ResponseReader:
    def __init__(self, prompt: Prompt, response: ModelResponse) -> None:
        self._prompt, self._response = prompt, response
        self._text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
        self._said = split_reasoning(self._text)
        self._actions = [Action(_sendable(call.tool_name), _sendable(call.args or {})) for call in response.tool_calls]

    def completion(self) -> Completion:
        completion = Completion(_sendable(self._said.text), self._actions, self._finish())
        if self._said.unfinished:
            completion.actions = []
        is_empty = not (completion.text.strip() or completion.actions)
        if completion.finish == "broken_off":
            completion.fault = f"The server broke it off ({shorten(self._reason or 'no reason given', 80)})."
        elif completion.finish == "malformed":
            completion.fault = "The server could not read its tool call."
        elif completion.finish == "done" and (self._said.unfinished or (self.shows_reasoning and is_empty)):
            completion.finish, completion.fault = "malformed", "It ended with its reasoning, and gave no answer."
        if not (self._response.usage.input_tokens and self._response.usage.output_tokens):
            completion.details["estimated"] = True
        return completion

    def tokens(self) -> tuple[int, int]:
        """Read and written. A budget must run out even on a server that does not count."""
        usage, written = self._response.usage, f"{self._response.thinking or ''}{self._text}{self._actions or ''}"
        return usage.input_tokens or prompt_tokens(self._prompt), usage.output_tokens or count_tokens(written)

    @property
    def shows_reasoning(self) -> bool:
        counted = any(self._response.usage.details.get(name) for name in ("reasoning_tokens", "thoughts_tokens"))
        given = self._said.reasoned or any(isinstance(part, ThinkingPart) for part in self._response.parts)
        return counted or given or (self._finish() == "cut_off" and not (self._text or self._actions))

    @property
    def began_in_reasoning(self) -> bool:
        return self._said.reasoned and opens_in_prompt(self._text)

    @property
    def prompt_was_cut(self) -> bool:
        """Ollama drops what does not fit its window, and only its count shows it: a word is at least one token."""
        read = self._response.usage.input_tokens
        text = "\n".join([self._prompt.system, *(message.text for message in self._prompt.messages)])
        if read < _FEWEST_COUNTED or len(text) < 2 * read:
            return False
        return len(_WORD.findall(text)) > max(read * 1.1, _FEWEST_WORDS_CUT)

    @property
    def _reason(self) -> str:
        return str((self._response.provider_details or {}).get("finish_reason") or "")

    def _finish(self) -> Finish:
        known = self._response.finish_reason
        if finish := _FINISHES.get(known) or _OTHER_WORDS.get(self._reason.lower()):
            return finish
        if self._reason:
            return "broken_off"
        # With no reason from the server, an error is how pydantic-ai reports a call that Groq could not read.
        return "malformed" if known == "error" else "done"


def _sendable(written: Any) -> Any:
    """A reply that has been paid for must be recordable, whatever it holds."""
    try:
        return values.to_json(written)
    except ValueError:
        return shorten(str(written), 1_000_000)

"""What a model is asked and what it answers, in no provider's format."""

from typing import Literal, Protocol

from msgspec import Struct, field

from jitney_core import values
from jitney_core.errors import Fail, ServiceError
from jitney_core.tasks.calls import Usage
from jitney_core.text.tokens import count_tokens
from jitney_core.values import Json, Schema
from jitney_core.values.file_type import File

CONTEXT_LENGTH = "context_length"
UNPRICED = "unpriced"
FILES_REFUSED = "files_refused"

Finish = Literal["done", "cut_off", "broken_off", "malformed", "refused"]
"""Only a reply that is `done` may be used. It is `cut_off` by its length limit, and `broken_off` by anything else."""


class Offer(Struct):
    """A tool that the model may call."""

    name: str
    description: str
    parameters: Schema


class Action(Struct, omit_defaults=True):
    """A tool call. In a completion its arguments are as the model wrote them, so they may be broken text."""

    name: str
    arguments: Json
    id: str = ""


class Reasoning(Struct):
    """What a provider wants back with a turn, such as a signature. Nothing but the model client reads it."""

    author: str
    parts: list[Json]


class Message(Struct, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    actions: list[Action] = field(default_factory=list)
    """What an assistant calls, or the one action that a tool answers."""
    reasoning: Reasoning | None = None
    files: list[File] = field(default_factory=list)
    """The pictures and PDFs that a user's message shows."""


class Prompt(Struct, omit_defaults=True):
    messages: list[Message]
    system: str = ""
    tools: list[Offer] = field(default_factory=list)
    output: Schema | None = None
    """Holds the reply to a schema where the server can. The caller still describes it, and checks the reply."""
    temperature: float | None = None

    @property
    def files(self) -> list[File]:
        return [file for message in self.messages for file in message.files]


class Completion(Struct, omit_defaults=True):
    text: str = ""
    """It never holds the model's reasoning."""
    actions: list[Action] = field(default_factory=list)
    finish: Finish = "done"
    fault: str = ""
    """Why it is not done, for the model when it is asked again, and for a person if that does not help."""
    reasoning: Reasoning | None = None
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    """The name, in the settings, of the one that answered."""
    details: dict[str, Json] = field(default_factory=dict)
    """For the journal: `failures` before it, settings `left_out`, and whether its usage is `estimated`."""


class Draft(Protocol):
    """Hears a reply's text while it is written. It is never told of reasoning, and may not be told of the end."""

    def add(self, text: str) -> None: ...

    def clear(self) -> None:
        """What has been added so far is not part of the reply after all."""


class ModelError(Fail):
    """The same request would fail again. Codes: `no_model`, `bad_key`, `unpriced`, `context_length`, `model_error`."""


class PromptRefused(ModelError):
    """The trouble is with this prompt, so the model stays first in line for others."""

    def __init__(self, message: str, *, code: str, usage: Usage | None = None) -> None:
        super().__init__(message, code=code)
        self.usage = usage or Usage()
        """What finding that out has cost."""


class ModelsDown(ServiceError):
    """Every model in the chain failed, and at least one may come back."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="model_unavailable")


class Workarounds(Struct):
    """What one call has given up after refusals, for its later requests. It never leaves this package."""

    halvings: int = 0
    """Of the room for reasoning."""
    transcript: bool = False
    """Earlier rounds go as text."""


class RequestFailed(Exception):
    """One request failed, and the next may not. It never leaves this package."""

    def __init__(
        self,
        reason: str,
        *,
        retry_after_seconds: float | None = None,
        worked_around: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(reason)
        self.usage = usage
        """What the model had read and written when its stream broke."""
        self.retry_after_seconds = retry_after_seconds
        self.worked_around = worked_around
        """The server refused something that the next request leaves out."""


_FRAMING_TOKENS = 6


def message_tokens(message: Message) -> int:
    called = values.encode(message.actions).decode() if message.role == "assistant" and message.actions else ""
    return count_tokens(message.text) + count_tokens(called) + _FRAMING_TOKENS


def prompt_tokens(prompt: Prompt) -> int:
    fixed = count_tokens(prompt.system) + count_tokens(values.encode(prompt.tools).decode())
    return fixed + sum(map(message_tokens, prompt.messages))

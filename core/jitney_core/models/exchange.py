"""What a model is asked and what it answers, in no provider's format."""

from typing import Literal

from msgspec import Struct, field

from jitney_core.calls import Usage
from jitney_core.errors import Fail, ServiceError
from jitney_core.values import Json, Schema

CONTEXT_LENGTH = "context_length"
UNPRICED = "unpriced"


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


class Message(Struct, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    actions: list[Action] = field(default_factory=list)
    """What an assistant calls, or the one action that a tool answers."""


class Prompt(Struct, omit_defaults=True):
    messages: list[Message]
    system: str = ""
    tools: list[Offer] = field(default_factory=list)
    output: Schema | None = None
    """Holds the reply to a schema where the server can. The caller still describes it, and checks the reply."""
    temperature: float | None = None


class Completion(Struct, omit_defaults=True):
    text: str = ""
    """It never holds the model's reasoning."""
    actions: list[Action] = field(default_factory=list)
    finish: Literal["done", "cut_off", "refused"] = "done"
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    """The name, in the settings, of the one that answered."""
    details: dict[str, Json] = field(default_factory=dict)
    """For the journal: `failures` before it, settings `left_out`, and whether its usage is `estimated`."""


class ModelError(Fail):
    """The same request would fail again. Codes: `no_model`, `bad_key`, `unpriced`, `context_length`, `model_error`."""


class ModelsDown(ServiceError):
    """Every model in the chain failed, and at least one may come back."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="model_unavailable")


class Setback(Exception):
    """One request failed, and the next may not. It never leaves this package."""

    def __init__(self, reason: str, *, retry_after_seconds: float | None = None, mended: bool = False) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds
        self.mended = mended
        """The server refused an option, which is left out from now on."""

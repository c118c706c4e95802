"""The operations of the tool service."""

from msgspec import Struct, field

from jitney_core.errors import ErrorKind
from jitney_core.manifest import Effect
from jitney_core.reviews import Question
from jitney_core.services.operations import Operation
from jitney_core.values import Json


class Permit(Struct, omit_defaults=True):
    """The supervisor's go-ahead for one call."""

    approved: bool = False
    reruns: int = 0
    """How many times a person has said that the call, left in doubt, should run again."""


class ToolCall(Struct, omit_defaults=True):
    id: str
    """The same on every attempt of the step, and unique in its task."""
    tool: str
    arguments: Json
    permit: Permit | None = None


class Returned(Struct, tag=True, omit_defaults=True):
    value: Json
    effect: Effect
    review: Question | None = None
    """A person must see the result before the agent does."""
    details: dict[str, Json] = field(default_factory=dict)
    """For the journal: repairs, tries, a fallback."""


class Raised(Struct, tag=True, omit_defaults=True):
    """The call failed, and did nothing."""

    message: str
    code: str
    kind: ErrorKind
    details: dict[str, Json] = field(default_factory=dict)


class NeedsPermit(Struct, tag=True, omit_defaults=True):
    """The arguments are good. Send the call again once the supervisor, and a person if asked, allow it."""

    effect: Effect
    approval: Question | None = None


class InDoubt(Struct, tag=True):
    """A write started, and nobody knows whether it took effect."""

    question: Question


ToolReply = Returned | Raised | NeedsPermit | InDoubt

CALL: Operation[ToolCall, ToolReply] = Operation("tools", "call", ToolCall, ToolReply)

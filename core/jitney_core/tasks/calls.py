"""What a running step tells its supervisor about the calls it makes, and what it is told back."""

import hashlib
from typing import Literal

from msgspec import Struct, field

from jitney_core.errors import ErrorKind
from jitney_core.tasks.awaited import Options, Winner
from jitney_core.tasks.requests import Budget
from jitney_core.tasks.reviews import Answer, Gap, Question
from jitney_core.values import Json

CallKind = Literal["tool", "model", "memory", "ask", "once", "wait"]

BUILT_IN_APP = "jitney"
TOOL_SKILL = "jitney.tool"
"""The skill of the built-in agent that runs a plan's `tool` steps."""
SHED = "shed"
"""The error code of a call to a non-essential tool under load."""
WITHOUT_MEMORIES = "skipped recall"
"""The name of the call that a model agent records when its recall has failed, and it goes on."""
MODELS_DOWN = "model_unavailable"
TOO_LATE = "too_late"
"""The code by which an undo says that its call can no longer be reversed. The call stands, and nobody is asked."""


class Usage(Struct, omit_defaults=True):
    input_tokens: int = 0
    output_tokens: int = 0
    money: float = 0.0
    unpriced: bool = False
    """A model with no price was called, so `money` is less than what was spent."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.money + other.money,
            self.unpriced or other.unpriced,
        )


class CallError(Struct, omit_defaults=True):
    """An exception, kept so that a replay raises it again."""

    type: Literal["tool", "rejected", "service", "fail"]
    message: str
    code: str
    kind: ErrorKind = "fatal"


class Checkpoint(Struct, omit_defaults=True):
    """One finished call: what a replay returns, what an audit reads and what a budget counts."""

    id: str
    kind: CallKind
    name: str
    arguments: Json = None
    value: Json = None
    error: CallError | None = None
    usage: Usage | None = None
    seconds: float = 0.0
    details: dict[str, Json] = field(default_factory=dict)
    wrote: bool = False
    """A write was made, or may have been. It can be so even beside an error, as when a person rejects the result."""
    idempotent: bool = False
    """The same for an idempotent tool: it took effect, or may have."""
    repeat_of: str = ""
    """The id of an earlier call whose outcome was unknown, if the agent has called again for that same write."""

    @property
    def call_id(self) -> str:
        """The id by which the gate and the ledger know the call."""
        return self.repeat_of or self.id

    @property
    def leaves_doubt(self) -> bool:
        """The agent gets an error, and yet the call may have taken effect."""
        return self.error is not None and bool(self.wrote or self.idempotent or self.repeat_of)


class Undo(Struct, frozen=True, omit_defaults=True):
    """How a write is undone."""

    app: str
    tool: str
    """The tool that writes, by its name in that app."""
    by: str
    """The tool that undoes it."""
    queue: str = "default"
    """Where the review waits if the undo fails."""
    number: int = 0
    """The write's place among those with an undo, counted over its task and the tasks that this retries."""


class UndoOrder(Struct, omit_defaults=True):
    """The write that an undo step is about."""

    call_id: str
    arguments: Json
    may_be_unrecorded: bool = False
    """If the ledger has no record of the write, that does not show that it was not made."""
    by_hand: bool = False
    """A person has undone it, so only its `once` is left to release."""


UndoOutcome = Literal["undone", "not_made", "reused"]
"""A write was `reused` if it has `once`, and another call made it."""


class GateRequest(Struct, omit_defaults=True):
    id: str
    call_id: str
    kind: CallKind
    name: str
    write: bool = False
    arguments: Json = None
    """Of a write, or an idempotent call."""
    questions: list[Question] = field(default_factory=list)
    """What a person must approve first, in order."""
    budget: Budget | None = None
    """The agent's own ceiling on what the task has spent."""
    idempotent: bool = False
    """It changes something, but may be repeated, so the ledger does not guard it as it does a `write`."""
    options: Options = field(default_factory=dict)
    """Of a wait."""
    resumes: str = ""
    """An earlier wait whose signal the agent could not use. This one keeps its times."""
    undo: Undo | None = None


class Go(Struct, tag=True, omit_defaults=True):
    needs_price: bool = False
    """A money budget counts this model call, so only a model that has a price may answer it."""


class GoUnlessMade(Go, tag=True):
    """For a write that an earlier task, or a history that was lost, may have made. The ledger will decide.

    It has a tag of its own so that a worker of an older release, which would not tell the ledger, cannot read it.
    """

    gap: Gap | None = None


class Park(Struct, tag=True):
    """Unwind the step and give up its slot. It will be replayed."""

    reason: str


class Answered(Struct, tag=True):
    """A person's answer takes the place of the call."""

    answer: Answer


class Won(Struct, tag=True):
    """A wait has ended. It may also follow a `Park`, and then has the call's id in place of the request's."""

    winner: Winner


class OverBudget(Struct, tag=True):
    limit: Literal["tokens", "money"]
    message: str


Ruling = Go | GoUnlessMade | Park | Answered | Won | OverBudget


class Failure(Struct, omit_defaults=True):
    code: str
    message: str
    final: bool = False
    """Another attempt would end the same way."""
    traceback: str = ""
    details: dict[str, Json] = field(default_factory=dict)


class Note(Struct):
    """Something that an agent wants in the journal. One id is journaled once, however often the step is replayed."""

    id: str
    kind: str
    data: Json


class Handoff(Struct):
    """An agent passes its step to another."""

    to: str
    reason: str
    app: str


UNKNOWN_AGENT = "unknown_agent"
TOO_MANY_HANDOFFS = "too_many_handoffs"


def attempt_digest(task_id: str, step: str, attempt: int) -> int:
    """How presence names an attempt that a worker holds."""
    return int.from_bytes(hashlib.blake2b(f"{task_id}\0{step}\0{attempt}".encode(), digest_size=8).digest())


def shortfall_of(call: Checkpoint) -> str:
    """How a call gave less than it would in normal service, if it did."""
    if "stale" in call.details:
        return f"Tool {call.name!r} could not answer, so an earlier result was used."
    if "shortened" in call.details:
        return "Under load, a model's reply was held to a shorter length."
    if call.error and call.error.code == SHED:
        return f"Under load, tool {call.name!r} was off."
    if call.kind == "memory" and isinstance(call.value, dict) and call.value.get("degraded") is True:
        return "A part of memory search was down, so recall may have missed something."
    if call.kind == "memory" and call.name == WITHOUT_MEMORIES:
        return "Memory could not be read, so a model agent went on without its memories."
    return ""

"""The operations of the tool service."""

import dataclasses
from typing import Literal

from msgspec import Struct, field

from jitney_core.errors import ErrorKind, InputError
from jitney_core.plans.manifest import Effect, ToolSpec
from jitney_core.services.operations import Caller, Operation
from jitney_core.tasks.calls import Undo
from jitney_core.tasks.reviews import Gap, Question
from jitney_core.values import Json
from jitney_core.values.rules import Rule


@dataclasses.dataclass(slots=True)
class ToolContext:
    """A tool receives this in the parameter that has this type. It is no part of the tool's schema."""

    id: str
    """Unique across tasks, and the same on every attempt. Pass it downstream as an idempotency key."""
    tenant: str = ""
    user: str = ""
    cancelled: bool = False
    """Turns true when the call is cancelled or times out. A long sync tool should look, as nothing can stop it."""
    traceparent: str = ""
    """The W3C trace context, to pass downstream."""
    _file_data: dict[str, bytes] = dataclasses.field(default_factory=dict, repr=False, compare=False)
    """The bytes of the files among the call's arguments, by id."""


class Permit(Struct, omit_defaults=True):
    """The supervisor's go-ahead for one call."""

    approved: bool = False
    again: tuple[str, ...] = ()
    """The ids of the doubts and escalations about which a person has said that the call should run again."""
    gap: Gap | None = None


class ToolCall(Struct, omit_defaults=True):
    id: str
    """The same on every attempt of the step, and unique in its task."""
    tool: str
    arguments: Json
    permit: Permit | None = None
    request: str = ""
    """The words for which the tool was chosen. If the call succeeds, `FIND` learns from them."""
    page_characters: int = 0
    """For a model: a longer result comes back as `LargeResult`, in pages of this size. 0: always whole."""


class Returned(Struct, tag=True, omit_defaults=True):
    value: Json
    effect: Effect
    review: Question | None = None
    """A person must see the result before the agent does."""
    details: dict[str, Json] = field(default_factory=dict)
    """For the journal: `repairs`, `tries`, `fallback`, `stale` (tell a model so), `withheld`, `paged`,
    `not_called`, and `reused` (the task whose result this is)."""


class Raised(Struct, tag=True, omit_defaults=True):
    """The call failed."""

    message: str
    code: str
    kind: ErrorKind
    details: dict[str, Json] = field(default_factory=dict)
    may_have_acted: bool = False
    """The ledger holds a run of the call whose outcome is unknown. Otherwise the call has done nothing."""


EVERY_ARGUMENT = "*"


class Corroborate(Struct):
    """What a tool's `corroborate` asks of a model agent's call."""

    sources: dict[str, int]
    """How many independent sources each argument needs, if it comes from memory."""
    question: Question
    """For a person, once the doubts are added to its text. It has the arguments as the tool will get them."""


class NeedsPermit(Struct, tag=True, omit_defaults=True):
    """The arguments are good. Send the call again once the supervisor, and a person if asked, allow it."""

    effect: Effect
    approval: Question | None = None
    undo: Undo | None = None
    corroborate: Corroborate | None = None


class InDoubt(Struct, tag=True):
    """A write started, and nobody knows whether it took effect."""

    question: Question


ToolReply = Returned | Raised | NeedsPermit | InDoubt

CALL: Operation[ToolCall, ToolReply] = Operation("tools", "call", ToolCall, ToolReply)


class LocalCall(Struct, omit_defaults=True):
    """A call to a function that the worker runs itself. No service knows the function, so the call has its contract."""

    call: ToolCall
    options: dict[str, Json]
    """As those of `@app.tool`."""


class LocalRun(Struct, tag=True, omit_defaults=True):
    """The worker may run the function, once. Any instance can take its outcome, since this has all that it needs."""

    id: str = ""
    """Of the run in the ledger, and of its lease. It is empty for a read, which has neither."""
    lease_seconds: float = 0
    before: bytes | None = None
    """The entry that the run replaced, to be put back if the function does nothing."""
    gap: Gap | None = None


class Lost(Struct, tag=True):
    """The function started, and did not say how it ended."""

    reason: str
    code: str


class LocalEnding(Struct):
    call: LocalCall
    run: LocalRun
    outcome: Returned | Raised | Lost


class LocalBeat(Struct):
    run: LocalRun
    count: int


BEGIN_LOCAL: Operation[LocalCall, ToolReply | LocalRun] = Operation(
    "tools", "begin_local", LocalCall, ToolReply | LocalRun
)
"""As `CALL`, up to the point at which the tool would run."""

RENEW_LOCAL: Operation[LocalBeat, None] = Operation("tools", "renew_local", LocalBeat, None)
"""A run whose lease is not renewed is put in doubt."""

END_LOCAL: Operation[LocalEnding, ToolReply] = Operation("tools", "end_local", LocalEnding, ToolReply)
"""As the rest of `CALL`."""


class UndoCall(Struct, tag=True, omit_defaults=True):
    """The call that undoes a write."""

    tool: str
    arguments: dict[str, Json]
    takes_result: bool = False
    has_once: bool = False
    result: Json = None
    """The write's."""
    doubt: Question | None = None
    """Set if nobody knows whether the write took effect. A person must say so first, and give its result."""


class NothingToUndo(Struct, tag=True):
    why: Literal["not_made", "reused"]


UndoReply = UndoCall | NothingToUndo | Raised

PREPARE_UNDO: Operation[ToolCall, UndoReply] = Operation("tools", "prepare_undo", ToolCall, UndoReply)
"""Given a write as it was called, says from the ledger how to undo it. It changes nothing."""

RELEASE: Operation[ToolCall, Raised | None] = Operation("tools", "release", ToolCall, Raised | None)
"""Given a write that has been undone, frees its `once` value for another call."""


class LargeResult(Struct):
    """The value of a reply whose details say `paged`."""

    reference: str
    summary: Json
    """The result's shape, with its texts and lists cut short."""
    characters: int
    pages: int


class ReadPage(Struct):
    reference: str
    page: int = 1


class Page(Struct):
    text: str
    page: int
    pages: int


PAGE: Operation[ReadPage, Page] = Operation("tools", "page", ReadPage, Page)
"""Only for the user whose result it is. Otherwise, or past the end, it raises `ServiceError` with `unknown_page`."""


class Describe(Struct, omit_defaults=True):
    names: list[str] | None = None
    """None stands for all."""


DESCRIBE: Operation[Describe, list[ToolSpec]] = Operation("tools", "describe", Describe, list[ToolSpec])
"""The contracts of every app's tools, by name. Unknown names, and tools that the caller may not call, are left out."""


class Find(Struct, omit_defaults=True):
    query: str
    k: int = 5
    among: list[str] | None = None


FIND: Operation[Find, list[ToolSpec]] = Operation("tools", "find", Find, list[ToolSpec])
"""Of the tools that `DESCRIBE` would give, those that best fit a request, best first."""

Position = Literal["on", "fallback", "off"]


class Switch(Struct):
    tool: str
    position: Position


SWITCH: Operation[Switch, None] = Operation("tools", "switch", Switch, None)
"""For every instance, until it is switched again. `on` also closes the breaker."""


class ToolHealth(Struct):
    """Over all instances. The counts and times favour recent tries."""

    name: str
    contract: ToolSpec
    breaker: Literal["closed", "open", "half_open"]
    switch: Position
    tries: int
    failures: int
    p50_seconds: float | None
    p99_seconds: float | None
    timeout_seconds: float
    suggested_timeout_seconds: float | None
    """Twice the p99, once there are enough tries to tell."""


HEALTH: Operation[None, list[ToolHealth]] = Operation("tools", "health", None, list[ToolHealth])


def may_ever_call(allow: str, caller: Caller) -> bool:
    """False if the rule refuses this caller whatever the arguments."""
    try:
        return not allow or Rule(allow).holds(identity_of(caller))
    except InputError:
        return True


def identity_of(caller: Caller) -> dict[str, Json]:
    who = {"agent": caller.agent, "user": caller.user, "tenant": caller.tenant, "task": caller.task_id}
    return {"caller": who, "tenant": caller.tenant}

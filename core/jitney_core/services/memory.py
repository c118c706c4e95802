"""The operations of the memory service. A request checks itself, so its sender and the service apply the same rules."""

import math
import re
import reprlib
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, field

from jitney_core import limits, values
from jitney_core.errors import InputError
from jitney_core.services.operations import Operation
from jitney_core.values import Json

TEXT_CHARACTERS = 100_000
SOURCE_CHARACTERS = 2_000
SCOPE_CHARACTERS = len("conversation:") + limits.NAME_CHARACTERS
"""Every user and every conversation can have a scope, however long its name."""
METADATA_BYTES = 64 * 1024
HITS = 1_000
BATCH = 200
REWRITES = 8
MOST_CORROBORATION = 10
CORROBORATED_HITS = 100
WITNESSES = 20
TRACED_AT_ONCE = 20
SHOWN_IDS = 500
MEMORY_ID = re.compile(r"\b[0-9a-f]{24}\b")
CONTEXT_TOKENS = 3_000
FEWEST_TOKENS = 50

Kind = Literal["fact", "preference", "document", "plan", "lesson"]
"""A `plan` is one that succeeded, and a `lesson` is a failure with its fix. Those two fade with age."""


class Remember(Struct, omit_defaults=True):
    text: str
    tenant: str | None = None
    """In every request, None stands for the caller's own."""
    scope: str = ""
    """In a task that has a user, "" stands for that user's scope."""
    key: str | None = None
    source: str = ""
    at: datetime | None = None
    """None stands for the moment that the service stores it."""
    metadata: dict[str, Json] = field(default_factory=dict)
    kind: Kind | None = None
    """None is a fact, unless the text is already known as something else."""
    confidence: float | None = None
    other_sources: list[str] = field(default_factory=list)
    """This and the rest are set only by an import."""
    dated: bool = True
    superseded_by: str | None = None
    user: str = ""
    witnesses: list[str] | None = None
    """As in `Stored`. A worker sets it too, for what a tool has given."""

    def __post_init__(self) -> None:
        _check_words("text", self.text)
        _check_text("scope", self.scope, SCOPE_CHARACTERS)
        for source in (self.source, *self.other_sources, *(self.witnesses or ())):
            _check_text("source", source, SOURCE_CHARACTERS)
        _check_names(tenant=self.tenant, key=self.key, superseded_by=self.superseded_by, user=self.user)
        _check_mapping("metadata", self.metadata)
        _check_kind(self.kind)
        if self.confidence is not None and not (is_number(self.confidence) and 0 <= self.confidence <= 1):
            raise InputError(f"The confidence is {reprlib.repr(self.confidence)}. Give a number from 0 to 1.")


class RememberAll(Struct):
    """Stored in order, all or none."""

    memories: list[Remember]

    def __post_init__(self) -> None:
        if len(self.memories) > BATCH:
            raise InputError(f"{len(self.memories):,} memories were sent at once, and the limit is {BATCH}.")


class Recall(Struct, omit_defaults=True):
    query: str
    tenant: str | None = None
    scope: str | None = None
    """None searches every scope of the tenant, for what the caller may see."""
    where: dict[str, Json] = field(default_factory=dict)
    k: int = 10
    kind: Kind | None = None
    rewrites: list[str] = field(default_factory=list)
    """Other wordings of the query, searched as well."""
    corroborated: int | None = None
    """How many independent sources must support a hit."""

    def __post_init__(self) -> None:
        if not isinstance(self.rewrites, list) or len(self.rewrites) > REWRITES:
            raise InputError(f"`rewrites` is {reprlib.repr(self.rewrites)}. Give a list of up to {REWRITES} queries.")
        for query in (self.query, *self.rewrites):
            _check_words("query", query)
        _check_kind(self.kind)
        _check_names(tenant=self.tenant, scope=self.scope)
        _check_mapping("where", self.where)
        if type(self.k) is not int or not 1 <= self.k <= HITS:
            raise InputError(f"k is {reprlib.repr(self.k)}. Give a whole number from 1 to {HITS:,}.")
        if (needed := self.corroborated) is not None:
            if type(needed) is not int or not 1 <= needed <= MOST_CORROBORATION:
                raise InputError(
                    f"`corroborated` is {reprlib.repr(needed)}. Give a number of sources, 1 to {MOST_CORROBORATION}."
                )
            if self.k > CORROBORATED_HITS:
                raise InputError(f"k is {self.k:,}, and with `corroborated` the limit is {CORROBORATED_HITS}.")
        for name, wanted in self.where.items():
            if any(isinstance(choice, dict | list) for choice in (wanted if isinstance(wanted, list) else [wanted])):
                raise InputError(
                    f"where[{name!r}] is {reprlib.repr(wanted)}. Give text, a number, a bool, None, or a list of those."
                )


class Remembered(Struct, frozen=True):
    id: str
    text: str
    kind: Kind
    scope: str
    key: str | None
    source: str
    other_sources: list[str]
    """Of its repeats, and of the lessons that were merged into it."""
    at: datetime
    """In UTC."""
    metadata: dict[str, Json]
    confidence: float


class Testimony(Struct, frozen=True):
    """One sentence of a memory."""

    id: str
    source: str
    text: str
    at: datetime


class Hit(Remembered, frozen=True):
    """A memory that was recalled."""

    score: float
    why: dict[str, float]
    """What each signal added to the score, or took from it."""
    passage: str = ""
    """Of a long text, the part that matches best."""
    claim: str = ""
    """The sentence that was judged. This and the next two are set only by a recall with `corroborated`."""
    agreed_by: list[str] = field(default_factory=list)
    """A name for each independent source of the claim."""
    contradicted_by: list[Testimony] = field(default_factory=list)

    def leading_with_passage(self) -> str:
        """The text for a reader that may cut it short, and must still see why it was recalled."""
        return self.text if self.text.startswith(self.passage) else f"… {self.passage} …\n\n{self.text}"


class Stored(Remembered, frozen=True):
    """A memory, whether or not it can be recalled."""

    tenant: str
    number: int
    """Its place in the order of writing."""
    dated: bool
    """Its writer gave `at`."""
    superseded_by: str | None
    user: str = ""
    """Whose it is, in a scope where each user has memories of their own."""
    witnesses: list[str] | None = None
    """The sources that gave it first-hand, and not by repeating a memory. None stands for `source` alone."""


class Recalled(Struct, omit_defaults=True):
    hits: list[Hit]
    degraded: bool = False


class Trace(Struct):
    """Asks which memories have each value, and how well they are supported."""

    values: list[str]
    shown: list[str]
    """The ids of the memories to look at first."""


class Evidence(Struct):
    memory: Testimony
    agreed_by: list[str]
    contradicted_by: list[Testimony]
    is_affirmed: bool
    """False if the memory itself denies the value, or says that it was replaced."""


class Traced(Struct):
    evidence: list[list[Evidence]]
    """For each value."""
    degraded: bool = False
    sent: dict[str, Json] = field(default_factory=dict)
    """The parameters that the task was submitted with. A worker cannot tell them from an earlier step's results."""


class Forget(Struct, omit_defaults=True):
    id: str | None = None
    tenant: str | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        _check_names(id=self.id, tenant=self.tenant, scope=self.scope)
        if self.id is None and self.tenant is None and self.scope is None:
            raise InputError("Nothing was named to forget. Give an id, a scope or a tenant.")


class Reinforce(Struct, omit_defaults=True):
    id: str
    helped: bool
    tenant: str | None = None

    def __post_init__(self) -> None:
        _check_text("id", self.id)
        _check_names(tenant=self.tenant)
        if not isinstance(self.helped, bool):
            raise InputError(f"`helped` is {reprlib.repr(self.helped)}. Give True or False.")


class Browse(Struct, omit_defaults=True):
    """From a client with no tenant of its own, naming neither a tenant nor a scope covers every tenant."""

    tenant: str | None = None
    scope: str | None = None
    after: str | None = None

    def __post_init__(self) -> None:
        _check_names(tenant=self.tenant, scope=self.scope, after=self.after)


class Page(Struct):
    memories: list[Stored]
    after: str | None
    """What to ask for next, or None at the end."""


class Audit(Struct, omit_defaults=True):
    tenant: str | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        _check_names(tenant=self.tenant, scope=self.scope)


class Finding(Struct):
    problem: Literal["contradicted", "low confidence", "stale"]
    reason: str
    id: str
    scope: str
    text: str
    """Its start."""


class ReadConversation(Struct, omit_defaults=True):
    id: str | None = None
    """None stands for that of the caller's task."""
    tenant: str | None = None
    tokens: int = CONTEXT_TOKENS
    user: str | None = None
    """None stands for the caller's user. For a client that has none, it is the first who used the id."""

    def __post_init__(self) -> None:
        _check_names(id=self.id, tenant=self.tenant, user=self.user)
        if type(self.tokens) is not int or self.tokens < FEWEST_TOKENS:
            raise InputError(f"`tokens` is {reprlib.repr(self.tokens)}. Give a whole number, {FEWEST_TOKENS} or more.")


class Turn(Struct, frozen=True):
    """One task of a conversation."""

    task_id: str
    text: str
    reply: str
    at: float = 0.0
    """In seconds since 1970. It is 0 in a turn that a step of an earlier release recorded."""


class InCharge(Struct, frozen=True):
    """The agent that a conversation was last handed to."""

    agent: str
    app: str
    former: list[str]
    """The agents that have handed it off. A later turn that reaches one of them is passed on."""
    guessed: bool
    """The turn that handed it off was inferred from text, so later turns are confirmed before they write."""


class Conversation(Struct, frozen=True):
    """What has been said so far, within a budget."""

    text: str
    """Ready to be put in a prompt."""
    tokens: int
    """An estimate that errs high."""
    turns: list[Turn]
    """The latest turns as `text` has them, oldest first."""
    in_charge: InCharge | None = None

    def __str__(self) -> str:
        return self.text


class ReadWorking(Struct, omit_defaults=True):
    key: str | None = None
    """None reads every key."""

    def __post_init__(self) -> None:
        _check_names(key=self.key)


class UpdateWorking(Struct, omit_defaults=True):
    action: Literal["set", "delete", "add", "append", "setdefault"]
    key: str
    value: Json = None

    def __post_init__(self) -> None:
        _check_text("key", self.key)
        if self.action == "add" and not is_number(self.value):
            raise InputError(f"{reprlib.repr(self.value)} cannot be added to {self.key!r}. Give a finite number.")


REMEMBER: Operation[Remember, str] = Operation("memory", "remember", Remember, str)
REMEMBER_ALL: Operation[RememberAll, list[str]] = Operation("memory", "remember_all", RememberAll, list[str])
RECALL: Operation[Recall, Recalled] = Operation("memory", "recall", Recall, Recalled)
TRACE: Operation[Trace, Traced] = Operation("memory", "trace", Trace, Traced)
FORGET: Operation[Forget, int] = Operation("memory", "forget", Forget, int)
REINFORCE: Operation[Reinforce, float | None] = Operation("memory", "reinforce", Reinforce, float | None)
BROWSE: Operation[Browse, Page] = Operation("memory", "browse", Browse, Page)
AUDIT: Operation[Audit, list[Finding]] = Operation("memory", "audit", Audit, list[Finding])
READ_CONVERSATION: Operation[ReadConversation, Conversation] = Operation(
    "memory", "conversation", ReadConversation, Conversation
)
READ_WORKING: Operation[ReadWorking, dict[str, Json]] = Operation(
    "memory", "working.read", ReadWorking, dict[str, Json]
)
UPDATE_WORKING: Operation[UpdateWorking, Json] = Operation("memory", "working.update", UpdateWorking, Json)


def is_number(value: Json) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _check_text(name: str, value: object, limit: int = limits.NAME_CHARACTERS) -> None:
    if not isinstance(value, str):
        raise InputError(f"The {name} is {reprlib.repr(value)}. Give a string.")
    if len(value) > limit:
        raise InputError(f"The {name} has {len(value):,} characters, and the limit is {limit:,}. Shorten or split it.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"The {name} holds {value[error.start]!r} at {error.start}, which is not a character. Check its encoding."
        ) from None


def _check_words(name: str, value: str) -> None:
    _check_text(name, value, TEXT_CHARACTERS)
    if not value.strip():
        raise InputError(f"The {name} is {reprlib.repr(value)}, which is blank. Give some words.")


def _check_kind(kind: object) -> None:
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"The kind is {reprlib.repr(kind)}. Give one of: {', '.join(get_args(Kind))}.")


def _check_names(**optional: str | None) -> None:
    for name, value in optional.items():
        if value is not None:
            _check_text(name, value, SCOPE_CHARACTERS if name == "scope" else limits.NAME_CHARACTERS)


def _check_mapping(name: str, value: object) -> None:
    if not isinstance(value, dict):
        raise InputError(f"`{name}` is {reprlib.repr(value)}. Give a dict.")
    if (size := len(values.encode(value))) > METADATA_BYTES:
        raise InputError(f"`{name}` is {size:,} bytes of JSON, and the limit is {METADATA_BYTES:,}. Leave some out.")

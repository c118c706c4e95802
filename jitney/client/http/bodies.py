"""What the HTTP API takes and gives, besides the types that every client knows. Docstrings go into its OpenAPI."""

from typing import Any, Literal

from msgspec import Struct, field

from jitney.client.choices import Choice
from jitney.client.transport import ChatReply, Failures
from jitney.signals import Decision, SignalOutcome
from jitney_core.settings.operations import Role
from jitney_core.tasks.requests import Budget, OnBusy
from jitney_core.tasks.reviews import OpenReview
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json

PREFIX = "/api/v1"


class Body(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Submission(Body):
    """Give at most one of `playbook`, `skills` and `plan`. With none, the text is routed.

    `start_at` is an ISO 8601 time with its zone, or seconds since 1970. `files` holds replies of `POST /files`.
    """

    text: str = ""
    task_id: str | None = None
    playbook: str = ""
    skills: Json = None
    plan: Json = None
    parameters: dict[str, Any] = field(default_factory=dict)
    priority: int = 0
    deadline_seconds: float | None = None
    tenant: str = ""
    user: str = ""
    conversation: str = ""
    zone: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    budget: Budget | None = None
    confirmed: bool = False
    key: str = ""
    on_busy: OnBusy = "queue"
    start_at: float | str | None = None
    files: list[Json] = field(default_factory=list)
    in_reply_to: str = ""


class Resend(Decision):
    task_id: str | None = None


class Submitted(Struct):
    """Show the `receipt` when you ask for the result, to be told if other content took the id first."""

    task_id: str
    receipt: str


class Outcome(Struct, omit_defaults=True):
    """`state` is null while the task is open. `value` is for a success, and the rest for any other end."""

    state: TaskState | None
    value: Json = None
    code: str = ""
    message: str = ""
    step: str | None = None
    partial: dict[str, Any] | None = None


class Replied(Struct):
    """Both are null if the wait ended first."""

    reply: ChatReply | None = None
    failure: Outcome | None = None
    """Set if the turn failed, or was cancelled or refused."""


class Signalled(Struct):
    outcome: SignalOutcome


class Bulk(Decision, kw_only=True):
    """It covers the open tasks that have all of the tenant, playbook and labels that are given."""

    tenant: str | None = None
    playbook: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    reason: str = ""


class BulkCancel(Bulk):
    undo: bool = True


class BulkPriority(Bulk):
    priority: int


class Retry(Decision):
    """With `replan`, the retry follows today's playbook, and not the plan that failed."""

    replan: bool = False


class BulkRetry(Failures, frozen=True, kw_only=True):
    """It covers the failed tasks that have all that is given. With `dry_run` they are only listed."""

    replan: bool = False
    dry_run: bool = False
    by: str = ""


class Retried(Struct):
    """`retries` has the id of each failed task's retry, in the same order. It is empty after a dry run."""

    failed: list[str]
    retries: list[str]


class Matched(Struct):
    matched: int


class ListedReview(OpenReview):
    choices: list[Choice]


class Verdict(Decision):
    verdict: Literal["approved", "rejected", "answered"]
    value: Json = None
    comment: str = ""


class Text(Body):
    text: str


class Call(Body):
    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    request: str = ""


class NewLevel(Decision):
    """0 holds the crew at normal service, and null makes the level automatic again."""

    level: Literal[0, 1, 2, 3] | None
    reason: str = ""


class Session(Struct):
    """Who the server takes the caller for. `name` is empty on a server without tokens."""

    name: str
    role: Role
    tenant: str | None
    namespace: str
    decider: str = ""
    """The name that is recorded for a decision that gives no `by`."""


class Problem(Struct):
    """The body of every refusal."""

    code: str
    message: str

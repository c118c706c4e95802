"""A task as it was asked for, and its form on the wire."""

import hashlib
import math
import re
from datetime import datetime
from typing import Literal, cast, get_args

import msgspec
from msgspec import Struct, field

from jitney_core import limits, values
from jitney_core.errors import InputError, nearest, shorten
from jitney_core.plans.model import Mode
from jitney_core.process.clock import check_zone
from jitney_core.values import Json
from jitney_core.values.file_type import File
from jitney_core.wire import TaskRequest

_PREFIX = "jitney."
_LABEL_PREFIX = "jitney.label."
_NAME_FIELDS = ("tenant", "user", "conversation", "zone", "playbook", "traceparent", "retry_of", "key", "in_reply_to")
_TEXT_FIELDS = (*_NAME_FIELDS, "skills", "on_busy")
_JSON_FIELDS = {"plan": "plan", "budget": "budget", "parameters": "typed_parameters", "files": "files"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_RETRY = re.compile(r"(.+)\.retry([1-9][0-9]{0,8})")
_LABELS = 32
_FILES = 100
_FLAGS = ("confirmed", "replan")
_EARLIEST_START, _LATEST_START = 1e9, 1e11
"""The years 2001 and 5138. A number below them is probably a delay, and one above a time in milliseconds."""

SECRET_WANTED = ".secret"
"""It ends the id of a reply that asks for a secret. A message's first event is published before any turn has heard
it, so only the id that the message gives back can say in time that its text must be masked."""

OnBusy = Literal["queue", "refuse", "replace"]
"""What a task does if another has its key: wait in line, end as refused, or cancel all that are ahead of it."""


class Budget(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a task's model calls may spend, all its steps together."""

    tokens: int | None = None
    money: float | None = None


class Choice(Struct, frozen=True, omit_defaults=True):
    """What a route chose for a task. It leaves alone whatever is empty."""

    route: str = ""
    playbook: str = ""
    mode: Mode | None = None
    app: str = ""
    version: str = ""
    pool: str = ""


class Beside(Struct, omit_defaults=True):
    """Marks a task that a supervisor started for the sake of another. It is not listed, and publishes no result."""

    role: Literal["shadow", "reflection"]
    task_id: str
    choice: Choice | None = None


class Request(Struct, omit_defaults=True):
    text: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)
    playbook: str = ""
    skills: Json = None
    plan: Json = None
    tenant: str = ""
    user: str = ""
    conversation: str = ""
    zone: str = ""
    """The sender's time zone. If it is empty, the setting `zone` stands in."""
    labels: dict[str, str] = field(default_factory=dict)
    deadline_seconds: float | None = None
    budget: Budget | None = None
    traceparent: str = ""
    retry_of: str = ""
    confirmed: bool = False
    beside: Beside | None = None
    key: str = ""
    on_busy: OnBusy = "queue"
    start_at: float | None = None
    """Seconds since 1970. Nothing is planned or run before then."""
    replan: bool = False
    """For a retry: follow today's playbook, and not the plan that failed."""
    files: list[Json] = field(default_factory=list)
    """References to the files that are attached to its message."""
    in_reply_to: str = ""
    """The id of the conversation's last reply that the user had seen when they wrote it."""

    @property
    def is_secret(self) -> bool:
        return self.in_reply_to.endswith(SECRET_WANTED)

    @property
    def shadow(self) -> bool:
        return self.beside is not None and self.beside.role == "shadow"

    def fingerprint(self) -> str:
        """Two requests with one id are the same task if this is equal."""
        content = (self.tenant, self.text, self.parameters, self.playbook, self.skills, self.plan, self.retry_of)
        # Stored fingerprints of tasks without a key still hold. A retry has its task's key, whether it names it or not.
        keyed = (*content, self.key) if self.key and not self.retry_of else content
        return hashlib.blake2b(
            values.canonical((*keyed, self.files) if self.files else keyed), digest_size=16
        ).hexdigest()

    def work_digest(self) -> str:
        """A digest of what it asks for besides its text. It is empty for a request that is only words."""
        if not self.playbook and self.skills is None and self.plan is None:
            return ""
        work = Request(playbook=self.playbook, skills=self.skills, plan=self.plan, parameters=self.parameters)
        return work.fingerprint()

    def check(self) -> None:
        """Raise InputError if no catalogue could make sense of the request."""
        ways = [name for name in ("playbook", "skills", "plan") if getattr(self, name) not in ("", None)]
        if len(ways) > 1:
            raise InputError(f"A task takes one of playbook, skills and plan, but this has {' and '.join(ways)}.")
        if not (ways or self.text.strip() or self.retry_of):
            raise InputError("The task is empty. Give it text, a playbook, skills or a plan.")
        if self.deadline_seconds is not None and not 0 < self.deadline_seconds < math.inf:
            raise InputError(f"The deadline is {self.deadline_seconds:g} s. It must be more than 0.")
        if self.start_at is not None and not 0 <= self.start_at < _LATEST_START:
            raise InputError(f"start_at is {self.start_at:g}. Give a date and time, or seconds since 1970.")
        if self.replan and not self.retry_of:
            raise InputError("Only a retry can be replanned, and this task has no retry_of.")
        if len(self.labels) > _LABELS:
            raise InputError(f"The task has {len(self.labels)} labels, and the limit is {_LABELS}.")
        _check_files(self.files)
        for name in _NAME_FIELDS:
            check_name(name, getattr(self, name))
        if self.on_busy not in get_args(OnBusy):
            raise InputError(f"on_busy is {shorten(repr(self.on_busy), 80)}. Give queue, refuse or replace.")
        if self.key and self.conversation:
            raise InputError("A task has one key, and a conversation is a key. Give a key or a conversation, not both.")
        if self.on_busy != "queue" and not (self.key or self.conversation):
            raise InputError(f"on_busy is {self.on_busy!r}, and the task has no key that could be busy. Give it a key.")
        if self.in_reply_to and not self.conversation:
            raise InputError("The task has in_reply_to, and no conversation that the reply could belong to.")
        if self.zone:
            check_zone(self.zone)
        for key, value in self.labels.items():
            check_name("label", key)
            check_name(f"label {key!r}", value)

    def to_wire(self) -> TaskRequest:
        return TaskRequest(
            task_description=self.text,
            typed_parameters=values.encode(self.parameters) if self.parameters else b"",
            playbook=self.playbook,
            skills="" if self.skills is None else values.encode(self.skills).decode(),
            plan=b"" if self.plan is None else values.encode(self.plan),
            tenant=self.tenant,
            user=self.user,
            conversation=self.conversation,
            zone=self.zone,
            labels=self.labels,
            deadline_seconds=self.deadline_seconds,
            budget=values.encode(self.budget) if self.budget else b"",
            traceparent=self.traceparent,
            retry_of=self.retry_of,
            confirmed=self.confirmed,
            start_at=self.start_at,
            replan=self.replan,
            key=self.key,
            in_reply_to=self.in_reply_to,
            on_busy="" if self.on_busy == "queue" else self.on_busy,
            files=values.encode(self.files) if self.files else b"",
            beside=values.encode(self.beside) if self.beside else b"",
        )

    @staticmethod
    def from_wire(wire: TaskRequest) -> "Request":
        if wire.parameters:
            wire = _with_prefixed_fields(wire)
        typed = _json_field("parameters", wire.typed_parameters) or {}
        if not isinstance(typed, dict):
            raise InputError("The typed parameters must be a JSON object.")
        skills = wire.skills.strip()
        request = Request(
            text=wire.task_description,
            parameters=dict(sorted(wire.parameters.items())) | typed,
            playbook=wire.playbook,
            skills=_json_field("skills", skills) if skills.startswith(("{", "[", '"')) else skills or None,
            plan=_json_field("plan", wire.plan),
            tenant=wire.tenant,
            user=wire.user,
            conversation=wire.conversation,
            zone=wire.zone,
            labels=dict(wire.labels),
            deadline_seconds=wire.deadline_seconds or wire.timeout_sec or None,
            budget=parse_budget(_json_field("budget", wire.budget)),
            traceparent=wire.traceparent,
            retry_of=wire.retry_of,
            confirmed=wire.confirmed,
            start_at=wire.start_at or None,
            replan=wire.replan,
            key=wire.key,
            in_reply_to=wire.in_reply_to,
            on_busy=cast(OnBusy, wire.on_busy or "queue"),
            files=_json_field("files", wire.files) or [],
            beside=_beside(wire.beside) if wire.beside else None,
        )
        request.check()
        return request

    @staticmethod
    def remains_of(wire: TaskRequest) -> "Request":
        """What is kept of a request that cannot be read: enough to list it, for its own tenant, and to erase it."""
        tenant = wire.parameters.get(f"{_PREFIX}tenant", wire.tenant)
        user, longest = wire.parameters.get(f"{_PREFIX}user", wire.user), limits.NAME_CHARACTERS
        is_secret = wire.parameters.get(f"{_PREFIX}in_reply_to", wire.in_reply_to).endswith(SECRET_WANTED)
        return Request(
            text="" if is_secret else wire.task_description[:200], tenant=tenant[:longest], user=user[:longest]
        )


def parse_budget(value: Json) -> Budget | None:
    try:
        return None if value is None else msgspec.convert(value, Budget)
    except msgspec.ValidationError as error:
        raise InputError(f'The budget must look like {{"tokens": 10000, "money": 0.5}}. {error}.') from None


def parse_start(when: str | float | datetime) -> float:
    """In seconds since 1970. A time with no zone is refused, since each machine would read it in its own."""
    advice = "Give a time with its zone, such as 2027-03-01T09:00:00+01:00."
    if isinstance(when, str):
        try:
            when = float(when) if when.replace(".", "", 1).isdecimal() else datetime.fromisoformat(when)
        except ValueError:
            raise InputError(f"start_at is {shorten(repr(when), 80)}. {advice}") from None
    if isinstance(when, datetime) and when.utcoffset() is not None:
        return max(when.timestamp(), 0.0)
    if isinstance(when, bool) or not isinstance(when, int | float):
        raise InputError(f"start_at is {shorten(str(when), 80)}. {advice}")
    if not _EARLIEST_START < when < _LATEST_START:
        raise InputError(f"start_at is {shorten(str(when), 80)}, which as seconds since 1970 is implausible. {advice}")
    return float(when)


def check_name(what: str, name: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"The {what} must be text, but is {shorten(repr(name), 80)}.")
    if len(name) > limits.NAME_CHARACTERS:
        raise InputError(f"The {what} is {len(name)} characters long, and the limit is {limits.NAME_CHARACTERS}.")
    if _CONTROL_CHARACTER.search(name):
        raise InputError(f"The {what} {name!r} holds a control character.")


def check_signal_name(name: str) -> None:
    check_name("signal's name", name)
    if not name.strip():
        raise InputError("The signal's name is missing.")


def check_task_id(task_id: str) -> None:
    check_name("task_id", task_id)
    if not task_id.strip():
        raise InputError("The task_id is missing.")


def retry_id(task_id: str) -> str:
    """The one id that a retry of this task can have. With two retries, its remaining writes would be made twice."""
    stem, number = (match[1], int(match[2])) if (match := _RETRY.fullmatch(task_id)) else (task_id, 0)
    suffix = f".retry{number + 1}"
    if len(stem + suffix) > limits.NAME_CHARACTERS:
        suffix = f".{hashlib.blake2b(stem.encode(), digest_size=8).hexdigest()}{suffix}"
    return stem[: limits.NAME_CHARACTERS - len(suffix)] + suffix


def clamp_priority(priority: int) -> int:
    return max(-limits.PRIORITY, min(limits.PRIORITY, priority))


def check_score(score: object) -> None:
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        raise InputError(f"The score is {shorten(repr(score), 80)}. Give a number from 0 (worst) to 1 (best).")


def _check_files(files: Json) -> None:
    if not isinstance(files, list) or len(files) > _FILES:
        raise InputError(f"The task's files must be a list of at most {_FILES}.")
    for number, reference in enumerate(files, 1):
        try:
            File.from_reference(reference)
        except InputError as error:
            raise InputError(f"The task's file {number} cannot be used. {str(error).rstrip('.')}.") from None


def _beside(data: bytes) -> Beside:
    try:
        return msgspec.convert(_json_field("beside", data), Beside)
    except msgspec.ValidationError as error:
        raise InputError(f"The task's `beside` cannot be read, and is for supervisors to set. {error}.") from None


def _json_field(name: str, data: bytes | str) -> Json:
    try:
        return values.decode(data) if data else None
    except InputError as error:
        raise InputError(f"The task's {name} cannot be read. {error}") from None


def _with_prefixed_fields(original: TaskRequest) -> TaskRequest:
    """Move each `jitney.*` parameter to its field. They are all that a producer of the base envelope has."""
    wire = TaskRequest()
    wire.CopyFrom(original)
    for key in [key for key in wire.parameters if key.startswith(_PREFIX)]:
        name, value = key.removeprefix(_PREFIX), wire.parameters.pop(key)
        if name in _TEXT_FIELDS:
            setattr(wire, name, value)
        elif name in _JSON_FIELDS:
            setattr(wire, _JSON_FIELDS[name], value.encode())
        elif key.startswith(_LABEL_PREFIX):
            wire.labels[key.removeprefix(_LABEL_PREFIX)] = value
        elif name in _FLAGS:
            if value.lower() not in ("true", "false"):
                raise InputError(f"The parameter {key!r} is {shorten(value, 80)!r}. Give true or false.")
            setattr(wire, name, value.lower() == "true")
        elif name == "start_at":
            wire.start_at = parse_start(value)
        elif name == "labels":
            try:
                wire.labels.update(msgspec.convert(_json_field(name, value), dict[str, str]))
            except msgspec.ValidationError as error:
                raise InputError(f"The task's labels must be a JSON object of strings. {error}.") from None
        else:
            known = [_PREFIX + known for known in (*_TEXT_FIELDS, *_JSON_FIELDS, *_FLAGS, "labels", "start_at")]
            raise InputError(f"The parameter {shorten(key, 80)!r} sets no field. {nearest(key, known)}")
    return wire

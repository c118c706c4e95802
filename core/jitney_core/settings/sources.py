"""The `[sources]` tables, and the paths with which they point into an event.

A path looks like `event.order.lines[0].sku`, `headers['x-tenant']`, or `event.note?` if the value may be absent.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jitney_core.errors import DefinitionError, InputError
from jitney_core.settings.section import Section
from jitney_core.values import Json
from jitney_core.values.rules import Rule

ROOTS = ("event", "key", "headers")

_STEP = re.compile(r"""\.([\w-]+)|\[([0-9]{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")
_PATH = re.compile(rf"(?P<root>{'|'.join(ROOTS)})(?P<steps>(?:{_STEP.pattern})*)(?P<optional>\?)?")
_CONSTANT = re.compile(r"'(.*)'", re.DOTALL)


class EventPath:
    def __init__(self, text: str) -> None:
        if not (parts := _PATH.fullmatch(text.strip())):
            raise InputError('write a path such as "event.order.id", or text in single quotes such as "\'acme\'"')
        self.text = text
        self.optional = bool(parts["optional"])
        self._steps: list[str | int] = [parts["root"]]
        for name, index, quoted, double_quoted in _STEP.findall(parts["steps"]):
            self._steps.append(int(index) if index else name or quoted or double_quoted)

    def find(self, variables: Mapping[str, Json]) -> Json:
        """None where an optional path leads to nothing. A null counts as nothing."""
        value: Json = variables
        for step in self._steps:
            if isinstance(step, int):
                value = value[step] if isinstance(value, list) and step < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        if value is None and not self.optional:
            raise InputError(f"It has no {self.text}.")
        return value


def constant_in(text: str) -> str | None:
    quoted = _CONSTANT.fullmatch(text)
    return quoted[1] if quoted else None


SourceName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def _path(text: str) -> str:
    if EventPath(text).optional:
        raise ValueError("every event must have it, so it cannot end with ?")
    return text


def _path_or_constant(value: Any) -> Any:
    if isinstance(value, str) and constant_in(value) is None:
        EventPath(value)
    return value


def _rule(source: str) -> str:
    try:
        unknown = Rule(source).names - set(ROOTS)
    except DefinitionError as error:
        raise ValueError(str(error)) from None
    if unknown:
        raise ValueError(f"it reads {min(unknown)}, and can see only {', '.join(ROOTS)}. Try event.{min(unknown)}")
    return source


_Mapped = AfterValidator(_path_or_constant)
_FOR_TASKS = ("parameters", "text", "user", "conversation", "zone", "key", "on_busy", "priority")
_FOR_SIGNALS = ("task", "task_prefix", "value")


class SourceSettings(Section):
    """A `[sources.NAME]` table: a topic of JSON events, and the task or the named signal that each becomes."""

    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    playbook: str = ""
    signal: str = ""
    when: Annotated[str, AfterValidator(_rule)] | None = None
    start: Literal["latest", "earliest"] = "latest"
    """Where the first reading begins. Not the earliest, which would act on all of a topic's history."""

    id: Annotated[str, AfterValidator(_path)] | None = None
    parameters: dict[str, Annotated[Any, _Mapped]] = Field(default_factory=dict)
    text: Annotated[str, _Mapped] | None = None
    tenant: Annotated[str, _Mapped] | None = None
    user: Annotated[str, _Mapped] | None = None
    conversation: Annotated[str, _Mapped] | None = None
    zone: Annotated[str, _Mapped] | None = None
    key: Annotated[str, _Mapped] | None = None
    """What orders its tasks. The path `key` is the record's own."""
    on_busy: Literal["queue", "refuse", "replace"] = "queue"
    priority: Annotated[int | str, _Mapped] | None = None

    task: Annotated[str, AfterValidator(_path)] | None = None
    """The id of the task that a signal goes to, after `task_prefix`."""
    task_prefix: str = ""
    value: Annotated[str, _Mapped] = "event"

    @model_validator(mode="after")
    def _makes_tasks_or_signals(self) -> Self:
        if bool(self.playbook) == bool(self.signal):
            raise ValueError("give it a playbook, to start tasks, or a signal, to send to tasks, and not both")
        if self.signal and self.task is None:
            raise ValueError('a signal needs the id of its task, such as task = "event.order_id"')
        kind, others = ("signal", _FOR_TASKS) if self.signal else ("playbook", _FOR_SIGNALS)
        for name in others:
            if getattr(self, name) != type(self).model_fields[name].get_default(call_default_factory=True):
                raise ValueError(f"{name} means nothing beside {kind}")
        return self

"""The signals that steer one task. Both clients, the HTTP transport, the routes and the commands follow from here.

A new signal takes a row in `SIGNALS`, a method of `TaskSignals` and a line in `BlockingTaskSignals`. If it carries more
than a reason, it also takes a body, whose fields are named as in `ControlSignal`.

`jitney --help` loads this module, so it must import nothing else of Jitney.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Concatenate, Literal, ParamSpec

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

P = ParamSpec("P")

SignalOutcome = Literal["applied", "already_finished", "unknown_so_far", "pending"]
"""`unknown_so_far`: the signal is kept until its task arrives. `pending`: it is on the bus, and not yet answered."""


class Decision(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """`by` counts only on a server without tokens. Otherwise the token's name is recorded."""

    by: str = ""


class Reason(Decision):
    reason: str = ""


class Cancel(Decision):
    """With `undo` false, the task's writes stand even if their tools have an undo."""

    reason: str = ""
    undo: bool = True


class NewPriority(Decision):
    priority: int
    reason: str = ""


class Feedback(Decision):
    """The score is from 0 (worst) to 1 (best)."""

    score: float
    comment: str = ""


class Named(Decision):
    """Signals with one `name` and `id` count once. If `tenant` is given, a task of any other refuses the signal."""

    name: str
    value: Any = None
    id: str = ""
    tenant: str | None = None


@dataclass(frozen=True)
class Signal:
    method: str
    """The method of `TaskSignals` that sends it, and its operation's id in the OpenAPI document."""
    wire_type: str
    """Its name in `ControlSignal.SignalType`."""
    description: str
    """For the OpenAPI document."""
    body: type[Decision] = Reason
    role: Literal["submit", "operate"] = "operate"
    needs_task: bool = False
    """An unknown id raises TaskNotFound. Otherwise the signal is kept, in case its task arrives."""
    command_help: str = ""
    """Empty if its command is written by hand, as those are that do more than send one signal."""
    applied: str = ""
    """How its command ends the sentence "Task ID ..." once the signal is applied."""

    @cached_property
    def fields(self) -> list[FieldInfo]:
        """What the signal carries. `by` is not among them, since it travels as the message's sender."""
        return [field for field in fields(self.body) if field.name != "by"]


SIGNALS = {
    "cancel": Signal(
        "cancel",
        "CANCEL",
        "Once this is applied, nothing starts but an undo. A signal that is ahead of its task is kept for it.",
        Cancel,
    ),
    "pause": Signal(
        "pause",
        "PAUSE",
        "Running steps give up their slots at their next gate, and the deadline stands still.",
        command_help="Hold a task, and stop its deadline's clock.",
        applied="is paused",
    ),
    "resume": Signal("resume", "RESUME", "End a pause.", command_help="Let a paused task go on.", applied="goes on"),
    "priority": Signal("set_priority", "PRIORITY_CHANGE", "Higher runs first. It is clamped to ±100.", NewPriority),
    "feedback": Signal(
        "feedback", "FEEDBACK", "Say how good the outcome of a task was.", Feedback, role="submit", needs_task=True
    ),
    "send": Signal(
        "send", "SEND", "Give a task a named value. It is kept until a step waits for it.", Named, role="submit"
    ),
}
"""By name, which is the signal's command and the last part of its route."""


class TaskSignals(ABC):
    async def cancel(self, reason: str = "", *, undo: bool = True) -> SignalOutcome:
        """Once this is applied, no step and no write starts, and work under way is interrupted.

        The writes that have an undo are then undone, unless `undo` is false.
        """
        return await self._signal("cancel", reason=reason, undo=undo)

    async def pause(self, reason: str = "") -> SignalOutcome:
        """Running steps give up their slots at their next gate, and the deadline stands still."""
        return await self._signal("pause", reason=reason)

    async def resume(self, reason: str = "") -> SignalOutcome:
        return await self._signal("resume", reason=reason)

    async def set_priority(self, priority: int, reason: str = "") -> SignalOutcome:
        """Higher runs first. It reorders the steps that already wait."""
        return await self._signal("priority", priority=priority, reason=reason)

    async def feedback(self, score: float, comment: str = "") -> SignalOutcome:
        """Score a task that has ended, from 0 to 1. A low score opens a review, and counts against what it recalled."""
        return await self._signal("feedback", score=score, comment=comment)

    async def send(self, name: str, value: object = None, *, id: str = "", tenant: str | None = None) -> SignalOutcome:
        """Give a value to the task's `wait_for` of this name. It is kept if it is early, and counted once by its `id`.

        Raises InputError if it does not fit the wait, if the task holds too many, or if the task is not of `tenant`.
        """
        return await self._signal("send", name=name, value=value, id=id or uuid.uuid4().hex, tenant=tenant)

    @abstractmethod
    async def _signal(self, name: str, /, **arguments: Any) -> SignalOutcome: ...


def _blocking(
    method: Callable[Concatenate[TaskSignals, P], Coroutine[Any, Any, SignalOutcome]],
) -> Callable[Concatenate["BlockingTaskSignals", P], SignalOutcome]:
    @wraps(method)
    def call(self: "BlockingTaskSignals", /, *arguments: P.args, **keywords: P.kwargs) -> SignalOutcome:
        return self._wait_for(lambda task: method(task, *arguments, **keywords))

    return call


class BlockingTaskSignals(ABC):
    cancel = _blocking(TaskSignals.cancel)
    pause = _blocking(TaskSignals.pause)
    resume = _blocking(TaskSignals.resume)
    set_priority = _blocking(TaskSignals.set_priority)
    feedback = _blocking(TaskSignals.feedback)
    send = _blocking(TaskSignals.send)

    @abstractmethod
    def _wait_for(self, send: Callable[[TaskSignals], Coroutine[Any, Any, SignalOutcome]]) -> SignalOutcome: ...

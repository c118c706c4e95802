"""What a step can ask to wait for, and how such a wait ends.

A wait has one or more options, each with a label. It ends with the first option that is met, which is its winner. All
of these are stored in events, so a tag or a field may be added, and none may be renamed.
"""

from collections.abc import Iterable

from msgspec import Struct

from jitney_core.tasks.reviews import Answer, Question
from jitney_core.tasks.waits import ForOneOf
from jitney_core.values import Json, Schema


class _Option(Struct, omit_defaults=True, tag_field="for", kw_only=True):
    seconds: float | None = None
    """The supervisor turns this into `until` when it first sees the wait, so only its clock counts."""
    until: float | None = None
    """When a sleep is over, or when any other option times out."""


class Sleep(_Option, tag="time"):
    pass


class NamedSignal(_Option, tag="signal"):
    name: str
    returns: Schema | None = None


class Review(_Option, tag="review"):
    question: Question


class Run(_Option, tag="playbook"):
    playbook: str
    parameters: dict[str, Json]
    app: str = ""
    """The app whose playbook a bare name means."""
    missed: tuple[str, ...] = ()
    """The calls by which earlier attempts wrote, and which the attempt that asks has not come to."""


Option = Sleep | NamedSignal | Review | Run
Options = dict[str, Option]


class Winner(Struct, omit_defaults=True):
    label: str
    value: Json = None
    signal: str = ""
    """The id of the signal that it used up."""
    answer: Answer | None = None
    timed_out: bool = False
    error: tuple[str, str] | None = None
    """The code and message with which a playbook failed."""


def earliest(options: Iterable[Option]) -> float | None:
    return min((option.until for option in options if option.until is not None), default=None)


def summarise(options: list[Option]) -> ForOneOf:
    names = dict.fromkeys(option.name for option in options if isinstance(option, NamedSignal))
    playbooks = dict.fromkeys(option.playbook for option in options if isinstance(option, Run))
    return ForOneOf(tuple(names), earliest(options), tuple(playbooks))

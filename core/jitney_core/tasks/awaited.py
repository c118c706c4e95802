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


Option = Sleep | NamedSignal | Review
Options = dict[str, Option]


class Winner(Struct, omit_defaults=True):
    label: str
    value: Json = None
    signal: str = ""
    """The id of the signal that it used up."""
    answer: Answer | None = None
    timed_out: bool = False


def earliest(options: Iterable[Option]) -> float | None:
    return min((option.until for option in options if option.until is not None), default=None)


def summarise(options: list[Option]) -> ForOneOf:
    names = dict.fromkeys(option.name for option in options if isinstance(option, NamedSignal))
    return ForOneOf(tuple(names), earliest(options))

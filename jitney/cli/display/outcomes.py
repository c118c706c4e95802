"""How tasks ended, or where they stopped."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.padding import Padding
from rich.text import Text

from jitney.cli.display.text import compact, count, duration, joined, mark, on_terminal, one_line, safe, state_style
from jitney_core.errors import shorten
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json

_ANSWER_CHARACTERS = 4_000
_LINE_WIDTH = 100  # Longer lines are hard to read, however wide the terminal.


class Outcome(Struct, kw_only=True):
    """What `--json` prints and `--output` writes for a task."""

    id: str
    state: TaskState
    text: str = ""
    result: Json = None
    code: str = ""
    step: str = ""
    reason: str = ""

    @property
    def failed(self) -> bool:
        return self.state.final and self.state != TaskState.SUCCEEDED


def answer(outcome: Outcome) -> Text:
    """The result in full, or why there is none."""
    if outcome.state == TaskState.SUCCEEDED:
        return safe(readable(outcome.result))
    cause = [
        outcome.state,
        f"at step {outcome.step}" if outcome.step else "",
        f"({outcome.code})" if outcome.code else "",
    ]
    if outcome.state == TaskState.REVIEW:
        return Text("Awaits review.", state_style(outcome.state))
    opening = " ".join(filter(None, cause))
    ending = f": {outcome.reason}" if outcome.reason else "."
    return safe(opening[0].upper() + opening[1:] + ending, state_style(outcome.state))


def card(outcome: Outcome) -> RenderableType:
    """One task of many: what was asked, and the answer."""
    heading = joined(mark(outcome.state) + " " + one_line(outcome.id, "bold"), one_line(outcome.text, "italic cyan"))
    body = answer(outcome)
    if len(body) > _ANSWER_CHARACTERS:
        body = Text(shorten(body.plain, _ANSWER_CHARACTERS), body.style)
    return indented(heading, body)


def indented(heading: Text, *parts: Text) -> RenderableType:
    if on_terminal():
        return Group(heading, Constrain(Padding(Group(*parts), (0, 0, 1, 2), expand=False), _LINE_WIDTH))
    return Text("\n  ").join([heading, *(line for part in parts for line in part.split("\n"))]) + "\n"


def tally(outcomes: Sequence[Outcome], seconds: float) -> Text:
    states = Counter(outcome.state for outcome in outcomes)
    counts = (
        Text(f"{number:,} {'awaiting review' if state == TaskState.REVIEW else state}", state_style(state))
        for state, number in states.most_common()
    )
    return Text(f"{count(len(outcomes), 'task')} in {duration(seconds)}: ") + Text(", ").join(counts)


def readable(value: Json) -> str:
    """Text as it is, an object one field a line, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and value:
        fields = (f"{key}: {inner if isinstance(inner, str) else compact(inner)}" for key, inner in value.items())
        return "\n".join(field.replace("\n", "\n  ") for field in fields)
    return compact(value)

"""Arguments, flags and parsing that several commands share."""

import functools
import inspect
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperGroup

from jitney_core.errors import InputError, shorten

_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}

TaskId = Annotated[str, Argument(metavar="ID", help="The task's id.")]
Reason = Annotated[str, Option("--reason", metavar="TEXT", help="Why, for the journal.")]

Limit = Annotated[int, Option("--limit", metavar="N", min=1, help="At most this many.")]
After = Annotated[str | None, Option("--after", metavar="ID", help="Only those older than this one.")]
TenantFilter = Annotated[str | None, Option("--tenant", metavar="NAME", help="Only this tenant's.")]
PlaybookFilter = Annotated[str | None, Option("--playbook", metavar="NAME", help="Only tasks of this playbook.")]
LabelFilter = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="Only tasks with this label.")]

Text = Annotated[str, Argument(metavar="[TEXT]", help="The task, in plain words.", show_default=False)]
File = Annotated[
    Path | None,
    Option("--file", "-f", metavar="PATH", help="Tasks in CSV, a workbook, JSON or plain lines. - is a pipe."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Check the tasks and show them, typed. Submit nothing.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="PATH", help="Write the results to a .jsonl, .json, .csv or .tsv.")
]
NewId = Annotated[str | None, Option("--id", metavar="ID", help="The same id and content never make a second task.")]
Playbook = Annotated[str, Option("--playbook", metavar="NAME", help="Run this playbook.")]
Skills = Annotated[str | None, Option("--skills", metavar="A,B", help="Run one step that needs these skills.")]
Parameters = Annotated[list[str] | None, Option("--param", "-p", metavar="KEY=VALUE", help="A parameter. Repeatable.")]
Attachments = Annotated[
    list[Path] | None, Option("--attach", "-a", metavar="PATH", help="Attach a file to the message. Repeatable.")
]
FileParameters = Annotated[
    list[str] | None, Option("--param-file", metavar="KEY=PATH", help="A parameter that is a file. Repeatable.")
]
Priority = Annotated[int, Option("--priority", metavar="N", help="From -100 to 100. Higher runs first.")]
Deadline = Annotated[float | None, Option("--deadline", metavar="SECONDS", help="Fail the task after this long.")]
StartAt = Annotated[str | None, Option("--start-at", metavar="WHEN", help="Such as 90m, 7d or 2027-03-01T09:00.")]
Tenant = Annotated[str, Option("--tenant", metavar="NAME", help="Whose task it is.")]
User = Annotated[str, Option("--user", metavar="NAME", help="Who asked.")]
Conversation = Annotated[str, Option("--conversation", metavar="ID", help="The conversation that it continues.")]
Zone = Annotated[str, Option("--zone", metavar="NAME", help="The sender's time zone, such as Europe/Berlin.")]
Key = Annotated[str, Option("--key", metavar="KEY", help="Run one task at a time for this key, in order.")]
OnBusy = Annotated[str, Option("--on-busy", metavar="RULE", help="If the key is taken: queue, refuse or replace.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Confirm in advance whatever is inferred from the text.")]
Labels = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label. Repeatable.")]


def time_of(flag: str, when: str, *, ahead: bool = False) -> float:
    """A span counts back from now, or forward with `ahead`. A date with no zone is in this machine's."""
    if span := _SPAN.fullmatch(when.strip().lower()):
        seconds = float(span[1]) * _UNIT_SECONDS[span[2]]
        return max(time.time() + (seconds if ahead else -seconds), 0)
    try:
        return max(datetime.fromisoformat(when.strip()).timestamp(), 0)
    except (ValueError, OverflowError):
        direction = "from now" if ahead else "ago"
        advice = f"Give a time {direction}, such as 90m, 24h or 7d, or a date, such as 2026-03-01T09:00."
        raise InputError(f"{flag} is {shorten(when, 80)!r}. {advice}") from None


class ListsByDefault(TyperGroup):
    """`jitney reviews --json` is `jitney reviews list --json`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_completing = ctx.resilient_parsing and not args
        if not is_completing and (not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)):
            args = ["list", *args]
        return super().parse_args(ctx, args)


def with_flags(name: str, build: Callable[..., object]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Replace a command's parameter `name` with the parameters of `build`. The command gets what `build` returns."""
    flags = inspect.signature(build).parameters

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*positional: Any, **arguments: Any) -> Any:
            built = build(**{flag: arguments.pop(flag) for flag in flags})
            return function(*positional, **arguments, **{name: built})

        own = inspect.signature(function).parameters.values()
        parameters = [it for each in own for it in (flags.values() if each.name == name else [each])]
        vars(call)["__signature__"] = inspect.Signature([it.replace(kind=it.KEYWORD_ONLY) for it in parameters])
        return call

    return decorate


@dataclass(frozen=True)
class Hints:
    """What a command's flags say about a file."""

    encoding: Annotated[
        str | None, Option("--encoding", metavar="NAME", help="The file's, such as cp1252. Default: detected.")
    ] = None
    sheet: Annotated[str | None, Option("--sheet", metavar="NAME", help="Read this sheet of a workbook.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option("--decimal", help="The decimal mark. Default: each column's own.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option("--date-order", help="Default: each column's own.")
    ] = None
    skip_bad: Annotated[bool, Option("--skip-bad", help="List the file's bad rows, and go on without them.")] = False


with_hints = with_flags("hints", Hints)

"""Output in which a task's text cannot move the cursor, set a colour or forge a line."""

import json
from collections.abc import Iterable, Sequence

import msgspec
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from jitney_core.process.logs import printable
from jitney_core.values import Json

_MARKS = {
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "refused": ("✗", "red"),
    "cancelled": ("⊘", "yellow"),
    "erased": ("⊘", "dim"),
    "skipped": ("–", "dim"),
    "running": ("●", "cyan"),
    "undoing": ("↶", "yellow"),
    "review": ("?", "magenta"),
    "paused": ("‖", "yellow"),
    "pending": ("·", "dim"),
}

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def on_terminal() -> bool:
    return out.file.isatty() and not out.is_dumb_terminal


def safe(text: str, style: str = "") -> Text:
    text = text.replace("\r\n", "\n").expandtabs(4)
    return Text("\n".join(map(printable, text.split("\n"))), style)


def one_line(text: str, style: str = "", limit: int = 300) -> Text:
    line = " ".join(text[: limit * 4].split())
    return safe(line if len(line) <= limit else line[: limit - 1] + "…", style)


def state_style(state: str) -> str:
    return _MARKS.get(state, ("", "blue"))[1]


def mark(state: str) -> Text:
    return Text(*_MARKS.get(state, ("○", "blue")))


def joined(*parts: Text, separator: str = "  ") -> Text:
    return Text(separator).join(part for part in parts if part)


def show(*lines: RenderableType) -> None:
    """Lines are left whole for `grep`. A terminal wraps them itself."""
    for line in lines:
        out.print(line, soft_wrap=isinstance(line, str | Text))


def note(text: str, style: str = "dim") -> None:
    """A remark for the person, kept out of what a pipe receives."""
    shares_screen = on_terminal() and err.file.isatty()  # Only `out` knows to print above what is being redrawn.
    (out if shares_screen else err).print(safe(text, style), soft_wrap=True)


def show_json(value: object) -> None:
    """One value a line, in ASCII, so that no control character is left raw."""
    print(json.dumps(msgspec.to_builtins(value)), file=out.file, flush=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Text]]) -> None:
    """One line a row. On a terminal the last column is cut to fit; the others hold ids, which must stay whole."""
    table = [[Text(heading.upper(), "dim") for heading in headings], *rows]
    widths = [max(cell_len(row[column].plain) for row in table) for column in range(len(headings) - 1)]
    lines = []
    for *cells, last in table:
        padded = (cell + " " * (width - cell_len(cell.plain)) for cell, width in zip(cells, widths, strict=True))
        if on_terminal():
            last.truncate(max(20, out.width - sum(widths) - 2 * len(widths)), overflow="ellipsis")
        lines.append(Text("  ").join([*padded, last]))
        lines[-1].rstrip()
    show(Text("\n").join(lines))


def compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def duration(seconds: float) -> str:
    seconds = max(0.0, seconds)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 2 * 3_600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3_600:.0f} h" if seconds < 2 * 86_400 else f"{seconds / 86_400:.0f} days"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""What is shown while tasks run. Each view is drawn from the event loop, when its follower says so."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from jitney.cli.display.journal import event_line
from jitney.cli.display.streams import StepOutputs
from jitney.cli.display.text import duration, joined, out, show, show_json
from jitney.cli.display.tree import spinner, step_tree
from jitney.client import Chunk, Event
from jitney_core import values, wire
from jitney_core.tasks.events import decode_event
from jitney_core.tasks.view import JournalView

_LINES_LEFT_FREE = 4  # For the answer and the prompt.


class View:
    """Shows nothing."""

    wants_events = False
    wants_chunks = False

    def on_event(self, event: Event) -> None:
        """The next event of the one task that is followed."""

    def on_chunk(self, chunk: Chunk) -> None:
        """The next chunk of that task's stream."""

    def draw(self, *, ended: int, failed: int, in_review: int) -> None:
        """Called several times a second."""

    @contextmanager
    def showing(self) -> Iterator[None]:
        """The view has the screen inside this block, which is left while a question is asked."""
        yield

    def conclude(self) -> None:
        """Print what stays on the screen."""


class EventLines(View):
    wants_events = True

    def on_event(self, event: Event) -> None:
        if line := event_line(event.at, decode_event(event.kind, values.canonical(event.data))):
            show(line)


class EventJson(View):
    wants_events = True

    def on_event(self, event: Event) -> None:
        show_json(event)


class _LiveView(View):
    _live: Live

    @contextmanager
    def showing(self) -> Iterator[None]:
        with transient(Text()) as self._live:
            yield


class Tree(_LiveView):
    """A task's steps, and under them what they are streaming."""

    wants_events = True
    wants_chunks = True

    def __init__(self, task_id: str) -> None:
        self._journal = JournalView(task_id)
        self._outputs = StepOutputs()

    def on_event(self, event: Event) -> None:
        payload = values.canonical(event.data)
        self._journal.add(wire.Event(number=event.number, at=event.at, kind=event.kind, payload=payload))

    def on_chunk(self, chunk: Chunk) -> None:
        self._outputs.add(chunk)

    def draw(self, *, ended: int, failed: int, in_review: int) -> None:
        streamed = self._outputs.lines(max(out.height // 2, 1))
        lines = [Text(), *streamed] if streamed else []
        self._live.update(Text("\n").join([self._render(len(lines)), *lines]), refresh=True)

    def conclude(self) -> None:
        if self._journal.admitted:
            out.print(self._render())
            out.line()

    def _render(self, lines_below: int = 0) -> Text:
        if not self._journal.admitted:
            return Text(f"{spinner(time.time())} Waiting for a supervisor to read the task", "dim")
        return step_tree(
            self._journal.status(), time.time(), height=max(6, out.height - _LINES_LEFT_FREE - lines_below)
        )


class Progress(_LiveView):
    def __init__(self, total: int) -> None:
        self._total = total
        self._started = time.monotonic()

    def draw(self, *, ended: int, failed: int, in_review: int) -> None:
        row = Table.grid(padding=(0, 1))
        row.add_row(
            Text(spinner(time.time()), "cyan"),
            ProgressBar(self._total, ended, width=max(10, min(40, out.width - 50)), complete_style="cyan"),
            joined(
                Text(f"{ended:,}/{self._total:,}"),
                Text(f"{failed:,} failed" if failed else "", "red"),
                Text(f"{in_review:,} in review" if in_review else "", "magenta"),
                Text(duration(time.monotonic() - self._started), "dim"),
            ),
        )
        self._live.update(row, refresh=True)


@contextmanager
def transient(picture: RenderableType) -> Iterator[Live]:
    """Logs and the app's own prints appear above the picture, which is wiped at the end."""
    live = Live(picture, console=out, auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty())
    with live:
        live.refresh()
        yield live

"""Reviews, shown with all that a person needs to decide."""

import time

from rich.console import RenderableType
from rich.text import Text

from jitney.cli.display.outcomes import indented
from jitney.cli.display.text import compact, duration, joined, mark, one_line, safe
from jitney.client import Review
from jitney.client.choices import Choice
from jitney_core.values import Json, canonical

_FIELDS = (
    "id", "task_id", "step", "tenant", "queue", "kind", "text", "reason", "tool", "arguments", "result",
    "returns", "opened_at", "expires_at", "choices",
)  # fmt: skip

_VERBS = {"approved": "approve", "rejected": "reject", "answered": "answer"}


def review_card(review: Review, task_text: str = "") -> RenderableType:
    heading = joined(
        mark("review") + " " + one_line(review.id, "bold"),
        Text(review.kind.replace("_", " "), "magenta"),
        one_line(f"task {review.task_id}, step {review.step}"),
        one_line("" if review.queue == "default" else f"queue {review.queue}", "dim"),
        Text(f"expires in {duration(review.expires_at - time.time())}", "dim"),
    )
    # The text may abbreviate them, and an approval covers the arguments in full.
    details = {"arguments": review.arguments, "result": review.result, "answer must fit": review.returns}
    if shows_arguments(review):
        del details["arguments"]
    lines = (safe(f"{name}: {compact(value)}", "dim") for name, value in details.items() if value is not None)
    context = [one_line(task_text, "italic cyan")] if task_text else []
    reason = [safe(review.reason, "dim")] if review.reason else []
    return indented(heading, *context, safe(review.text), *reason, *lines, *map(_choice_line, review.choices))


def _choice_line(choice: Choice) -> Text:
    command = _VERBS[choice.verdict] + ("" if choice.value is None else f" {choice.label.lower()}")
    return Text(f"{command:<12}{choice.label}: {choice.effect}", "yellow" if choice.repeats else "dim")


def shows_arguments(review: Review) -> bool:
    """Whether the review's text has the call's arguments in full."""
    return f"({canonical(review.arguments).decode()})" in review.text


def review_fields(review: Review) -> dict[str, Json]:
    return {name: getattr(review, name) for name in _FIELDS}

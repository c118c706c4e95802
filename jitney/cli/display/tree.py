"""A task's steps as a tree. Where they outnumber the lines, the ones that need attention stay."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from jitney.cli.display.text import duration, joined, mark, one_line, state_style
from jitney_core.tasks.status import Status, StepState, StepStatus

_ATTENTION: tuple[StepState, ...] = (
    "failed",
    "review",
    "running",
    "waiting",
    "cancelled",
    "succeeded",
    "skipped",
    "pending",
)
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_NAME_COLUMNS = 36


def step_tree(status: Status, now: float, *, height: int | None = None) -> Text:
    """At most `height` lines. `now` dates the steps that are still running."""
    head = [headline(status, now)]
    if status.text:
        head.append(Text("  ") + one_line(status.text, "italic"))
    if status.reason and not status.state.final:
        head.append(Text("  ") + one_line(status.reason, state_style(status.state)))
    head += (Text("  ") + one_line(how, "yellow") for how in status.degraded)
    steps = status.steps
    if height is not None and len(head) + len(steps) > height:
        steps = _most_pressing(steps, height - len(head) - 1)

    branches = list(_branches(steps))
    width = min(_NAME_COLUMNS, max((cell_len(stem + name) for stem, name, _ in branches), default=0))
    lines = [*head, *(_step_line(stem, name, step, width, now) for stem, name, step in branches)]
    if len(steps) < len(status.steps):
        hidden = Counter(step.state for step in status.steps) - Counter(step.state for step in steps)
        counts = ", ".join(f"{hidden[state]:,} {state}" for state in _ATTENTION if hidden[state])
        lines.append(Text(f"  … and {hidden.total():,} more: {counts}", "dim"))
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def headline(status: Status, now: float) -> Text:
    return joined(
        mark(status.state) + " " + one_line(status.id, "bold"),
        Text(status.state, state_style(status.state)),
        one_line(status.playbook, "dim"),
        Text(f"priority {status.priority}" if status.priority else "", "dim"),
        Text(f"{status.usage.tokens:,} tokens" if status.usage.tokens else "", "dim"),
        _elapsed(status.admitted_at, status.ended_at, now),
    )


def spinner(now: float) -> str:
    return _SPINNER[int(now * 10) % len(_SPINNER)]


def _most_pressing(steps: Sequence[StepStatus], room: int) -> list[StepStatus]:
    by_id = {step.id: step for step in steps}
    kept: set[str] = set()
    for step in sorted(steps, key=lambda step: (_ATTENTION.index(step.state), -(step.ended_at or 0))):
        lineage, name = [], step.id
        while name in by_id and name not in kept:
            lineage.append(name)
            name = by_id[name].parent
        if len(kept) + len(lineage) > room:
            break
        kept.update(lineage)
    return [step for step in steps if step.id in kept]


def _branches(steps: Sequence[StepStatus]) -> Iterator[tuple[str, str, StepStatus]]:
    """Each step, depth first, with the guide lines before it and its name less its parent's."""
    children = defaultdict(list)
    for step in steps:
        children[step.parent].append(step)

    def below(parent: str, indent: str) -> Iterator[tuple[str, str, StepStatus]]:
        for step in children[parent]:
            last = step is children[parent][-1]
            yield indent + ("└─ " if last else "├─ "), _within(parent, step.id), step
            yield from below(step.id, indent + ("   " if last else "│  "))

    return below("", "  ")


def _within(parent: str, step_id: str) -> str:
    return step_id.removeprefix(parent).lstrip("/.") or step_id


def _step_line(stem: str, name: str, step: StepStatus, width: int, now: float) -> Text:
    symbol = mark(step.state)
    if step.state == "running":
        symbol.plain = spinner(now)
    label = one_line(name, "dim" if step.state in ("pending", "skipped") else "")
    label.pad_right(max(0, width - cell_len(stem + name)))
    return joined(
        Text.assemble((stem, "dim"), symbol, " ", label),
        one_line(step.agent or step.needs, "cyan" if step.agent else "dim"),
        Text(f"attempt {step.attempt}" if step.attempt > 1 else "", "yellow"),
        _elapsed(step.started_at, step.ended_at, now) if step.state == "running" or step.ended_at else Text(),
        one_line(_remark(step), state_style(step.state)),
    )


def _remark(step: StepStatus) -> str:
    if step.state == "pending" and step.after:
        first = ", ".join(step.after[:3])
        return f"after {first} and {len(step.after) - 3:,} more" if len(step.after) > 3 else f"after {first}"
    return step.reason


def _elapsed(started_at: float | None, ended_at: float | None, now: float) -> Text:
    return Text("" if started_at is None else duration((ended_at or now) - started_at), "dim")

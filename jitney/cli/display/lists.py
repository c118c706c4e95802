"""Tables of tasks and of workers."""

import time
from collections.abc import Iterator, Sequence

import msgspec
from rich.text import Text

from jitney.cli.display.text import duration, one_line, show_table, state_style
from jitney.client import WorkerInfo
from jitney_core.tasks.status import Summary
from jitney_core.values import Json


def task_fields(summary: Summary) -> dict[str, Json]:
    """With every key present, and `code` named as a status names it."""
    fields = msgspec.structs.asdict(summary)
    del fields["fingerprint"]
    fields["code"] = fields.pop("error_code")
    return fields


def show_tasks(summaries: Sequence[Summary]) -> None:
    now = time.time()
    rows = (
        (
            one_line(summary.id, "bold"),
            Text(str(summary.state), state_style(str(summary.state))),
            one_line(summary.playbook or "-"),
            one_line(summary.tenant or "-"),
            Text(str(summary.priority)),
            Text(duration(now - (summary.admitted_at or now))),
            one_line(summary.text),
        )
        for summary in summaries
    )
    show_table(("id", "state", "playbook", "tenant", "priority", "age", "text"), rows)


def show_workers(workers: Sequence[WorkerInfo]) -> None:
    show_table(("worker", "app", "state", "agent", "load", "skills"), (row for it in workers for row in _rows(it)))


def _rows(worker: WorkerInfo) -> Iterator[tuple[Text, ...]]:
    about = (
        one_line(worker.id, "bold"),
        one_line(f"{worker.app} {worker.version}"),
        Text(worker.state, "green" if worker.state == "ready" else "yellow"),
    )
    if not worker.agents:
        yield (*about, Text("-"), Text("-"), Text("-"))
    for agent in worker.agents:
        skills = ", ".join(f"{skill} {level:g}" for skill, level in agent.skills.items())
        yield (*about, one_line(agent.name, "cyan"), Text(f"{agent.load}/{agent.capacity}"), one_line(skills))

"""Tables of tasks, workers and tools."""

import time
from collections.abc import Iterator, Sequence

import msgspec
from rich.text import Text

from jitney.cli.display.text import compact, duration, one_line, safe, show, show_table, state_style
from jitney.client import WorkerInfo
from jitney_core.services.tools import ToolHealth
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


def tool_fields(health: ToolHealth) -> dict[str, Json]:
    """The contract and the health as one object, with every key present."""
    fields = msgspec.structs.asdict(health)
    return msgspec.structs.asdict(fields.pop("contract")) | fields


def show_tools(report: Sequence[ToolHealth]) -> None:
    rows = (
        (
            one_line(health.name, "bold"),
            Text(health.contract.effect),
            _state(health),
            Text(f"{health.failures:,}/{health.tries:,}"),
            *map(_time, (health.p50_seconds, health.p99_seconds, health.timeout_seconds)),
            _time(health.suggested_timeout_seconds),
            one_line(health.contract.description),
        )
        for health in report
    )
    show_table(("tool", "effect", "state", "failed", "p50", "p99", "timeout", "suggested", "purpose"), rows)


def show_tool(health: ToolHealth) -> None:
    fields = {key: value for key, value in tool_fields(health).items() if value not in (None, "", [], {})}
    width = max(map(len, fields)) + 2
    for key, value in fields.items():
        text = value if isinstance(value, str) else compact(msgspec.to_builtins(value))
        show(Text(key.ljust(width), "dim") + safe(text.replace("\n", "\n" + " " * width)))


def _state(health: ToolHealth) -> Text:
    if health.switch != "on":
        return Text("switched off" if health.switch == "off" else "on fallback", "yellow")
    if health.breaker == "closed":
        return Text("ok", "green")
    return Text(f"breaker {health.breaker.replace('_', ' ')}", "red")


def _time(seconds: float | None) -> Text:
    return Text("-" if seconds is None else duration(seconds))

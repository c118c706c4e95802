"""Tools, with their contracts and health."""

from collections.abc import Sequence

import msgspec
from rich.text import Text

from jitney.cli.display.text import compact, duration, one_line, safe, show, show_table
from jitney_core.services.tools import ToolHealth
from jitney_core.values import Json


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

"""A crew's health, for a terminal or as a web page."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING

from jitney.cli.display.text import duration, joined, mark, one_line, safe, show, show_table
from jitney_core.crew.degradation import Degradation

if TYPE_CHECKING:
    from jitney.operations.doctor.check import Check
    from jitney.operations.report import Health

_LEVELS = ("normal service", "under load", "a component is down", "no model")
_SPENDING_HEADINGS = ("tenant", "playbook", "model", "tokens in", "tokens out", "cost")
_FAILURE_HEADINGS = ("count", "code", "playbook", "step", "example", "message")
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .35rem 1rem .35rem 0; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
td:last-child { overflow-wrap: anywhere }
"""


def show_check(check: "Check") -> None:
    sign = safe("!", "yellow") if check.status == "warning" else mark("succeeded" if check.status == "ok" else "failed")
    show(joined(sign, one_line(f"{check.subject}: {check.finding}", limit=1_000), separator=" "))
    if check.remedy:
        show(safe(f"  {check.remedy}", "dim"))


def show_degradation(found: Degradation) -> None:
    show(safe(f"Level {found.level}: {_LEVELS[found.level]}. It is {'set by hand' if found.by_hand else 'automatic'}."))
    for cause in found.causes:
        show(one_line(f"Level {cause.level} since {_when(cause.since)} ({cause.by}). {cause.reason}"))


def show_health(health: "Health") -> None:
    show(safe(_period(health), "bold"), *(safe(f"{name:<20}{value}") for name, value in _figures(health)))
    for headings, rows in ((_SPENDING_HEADINGS, _spending_rows(health)), (_FAILURE_HEADINGS, _failure_rows(health))):
        if rows:
            show("")
            show_table(headings, [[one_line(cell) for cell in row] for row in rows])


def health_page(health: "Health", namespace: str) -> str:
    figures = "".join(f"<tr><th>{name}</th><td>{escape(value)}</td></tr>\n" for name, value in _figures(health))
    spending = _table(_SPENDING_HEADINGS, _spending_rows(health)) or "<p>No model was called.</p>"
    failures = _table(_FAILURE_HEADINGS, _failure_rows(health)) or "<p>No task failed.</p>"
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>Health of {escape(namespace)}</title>\n<style>{_STYLE}</style>\n"
        f"<h1>Health of {escape(namespace)}</h1>\n<p>{_period(health)}</p>\n<table>\n{figures}</table>\n"
        f"<h2>Spending</h2>\n{spending}\n<h2>Failures by cause</h2>\n{failures}\n</html>\n"
    )


def _figures(health: "Health") -> list[tuple[str, str]]:
    rate, rounds, p50, p95 = health.success_rate, health.mean_rounds, health.p50_seconds, health.p95_seconds
    return [
        ("Tasks", _parts(health.outcomes | {"open": health.open})),
        ("Success", "–" if rate is None else f"{rate:.1%}"),
        ("Time", "–" if p50 is None or p95 is None else f"p50 {duration(p50)}, p95 {duration(p95)}"),
        ("Degraded", f"{health.degraded:,}"),
        ("Rule hits", f"{health.rule_hits:,} of {health.routed:,} that came as text"),
        ("Model rounds", "–" if rounds is None else f"{rounds:.1f} a step, {health.most_rounds} at most"),
        ("Refused tool calls", f"{health.refused_tool_calls:,} of {health.tool_calls:,}"),
        ("Replans", f"{health.replans:,}"),
        ("Reviews", _parts(health.reviews)),
        ("Cost", f"{health.cost:,.4f} for {health.tokens:,} tokens"),
    ]


def _parts(counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)
    return f"{sum(counts.values()):,} ({listed})" if listed else "0"


def _failure_rows(health: "Health") -> list[list[str]]:
    return [[f"{it.count:,}", it.code, it.playbook, it.step, it.examples[0], it.message] for it in health.failures]


def _spending_rows(health: "Health") -> list[list[str]]:
    return [
        [
            *(it.tenant, it.playbook, it.model),
            *(f"{it.input_tokens:,}", f"{it.output_tokens:,}", f"{'at least ' * it.unpriced}{it.cost:,.4f}"),
        ]
        for it in health.spending
    ]


def _table(headings: Iterable[str], rows: list[list[str]]) -> str:
    lines = [_row("th", map(str.capitalize, headings)), *(_row("td", row) for row in rows)]
    return f"<table>\n{''.join(lines)}</table>" if rows else ""


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"


def _period(health: "Health") -> str:
    return f"Tasks admitted from {_when(health.since)} to {_when(health.until)}"


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"

"""`jitney rollout check` and `jitney rollout report`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from jitney.cli.actions.ended_tasks import read_task_state
from jitney.cli.display.text import duration, note, one_line, safe, show, show_json, show_table
from jitney.cli.invocation import Invocation
from jitney.client import Client
from jitney.operations.route_comparison import Comparison, Side, compare
from jitney_core import values
from jitney_core.errors import SettingsError, TaskNotFound
from jitney_core.tasks.state import Task
from jitney_supervisor.scheduling.routes import in_words
from jitney_supervisor.shell.routes_file import RoutesFile

_AT_ONCE = 50


def show_routes(invocation: Invocation, file: Path | None) -> None:
    if not (path := file or invocation.settings.rollout.routes):
        raise SettingsError('There are no routes. Name a file, or put routes = "routes.yaml" under [rollout].')
    rules = RoutesFile(str(path)).routes.rules
    if invocation.json:
        show_json(
            [
                values.to_json(it.choice)
                | {"when": it.when and it.when.source, "percent": it.percent, "by": it.by, "shadow": it.shadow}
                for it in rules
            ]
        )
        return
    rows = (
        (
            it.choice.route,
            "shadow" if it.shadow else "live",
            f"{it.percent:g}% by {it.by}",
            in_words(it.choice),
            it.when.source if it.when else "always",
        )
        for it in rules
    )
    show_table(("route", "kind", "takes", "chooses", "when"), ([one_line(cell) for cell in row] for row in rows))


async def show_report(invocation: Invocation, tenant: str | None, limit: int) -> None:
    async with invocation.client() as client:
        tasks = await _fold_all(client, [summary.id for summary in await client.tasks(tenant=tenant, limit=limit)])
        shadows = await _fold_all(client, [task.routed.shadow for task in tasks if task.routed and task.routed.shadow])
    comparisons = compare(tasks, {shadow.id: shadow for shadow in shadows})
    if invocation.json:
        show_json(comparisons)
    elif not comparisons:
        note(f"No route took any of the latest {len(tasks):,} tasks.")
    else:
        for comparison in comparisons:
            _show_comparison(comparison)


async def _fold_all(client: Client, ids: Sequence[str]) -> list[Task]:
    async def unless_expired(id: str) -> Task | None:
        with suppress(TaskNotFound):
            return await read_task_state(client, id)
        return None

    tasks: list[Task] = []
    for start in range(0, len(ids), _AT_ONCE):
        tasks += filter(None, await asyncio.gather(*map(unless_expired, ids[start : start + _AT_ONCE])))
    return tasks


def _show_comparison(comparison: Comparison) -> None:
    names = ("live", "shadow") if comparison.shadow else ("left out", "taken")
    show(one_line(f"Route {comparison.route}", "bold"))
    show_table(
        ("", "tasks", "succeeded", "tokens", "money", "time", "in steps"),
        (_cells(name, side) for name, side in zip(names, (comparison.baseline, comparison.candidate), strict=True)),
    )
    if comparison.agreeing:
        pairs = comparison.candidate.tasks
        show("The same: " + ", ".join(f"{what} {same:,} of {pairs:,}" for what, same in comparison.agreeing.items()))
    for it in comparison.differences:
        show(one_line(f"{it.task_id} differs in {it.what}: live {it.live}; shadow {it.shadow}", limit=800))
    if comparison.unfinished:
        show(safe(f"{comparison.unfinished:,} more have not ended.", "dim"))
    show("")


def _cells(name: str, side: Side) -> list[Text]:
    if not side.tasks:
        return [Text(cell) for cell in (name, "0", *"–" * 5)]
    figures = f"{side.tasks:,}", f"{side.succeeded / side.tasks:.1%}", f"{side.tokens:,.0f}", f"{side.money:.4g}"
    return [Text(cell) for cell in (name, *figures, duration(side.seconds), duration(side.working_seconds))]

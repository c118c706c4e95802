"""`jitney drill`: choosing its tasks, and showing its findings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jitney.app import App
from jitney.cli.batch.inputs import read_tasks
from jitney.cli.display.text import count, joined, mark, one_line, safe, show
from jitney.cli.exits import FAILED
from jitney.cli.invocation import Invocation
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney.loading import load_app
from jitney.operations.drill.checks import FAULTS, DrillResult
from jitney.operations.drill.runner import drill
from jitney_core.errors import InputError, SettingsError, nearest
from jitney_core.tasks.requests import Request

_MOST_TASKS = 200
_MARKS = {True: "succeeded", False: "failed", None: "skipped"}


async def run_drill(
    invocation: Invocation,
    tool: str,
    given: Submission,
    file: Path | None,
    hints: Hints,
    names: Sequence[str],
    seconds: float,
) -> int:
    settings = invocation.settings
    for name in names:
        if name not in FAULTS:
            raise InputError(f"There is no fault {name!r}. Faults: {', '.join(FAULTS)}.")
    if not settings.app:
        raise SettingsError("A drill needs an app. Set JITNEY_APP to module:attribute, or to a .py file.")
    app = load_app(settings.app)
    if tool not in app.tools and not settings.tools.has_sources:
        raise InputError(f"The app has no tool {tool!r}. {nearest(tool, app.tools)}")
    is_given = file or given.request != Request()
    tasks = await read_tasks(settings, given, file, hints, runs_here=True) if is_given else _examples_of(app)
    if not 0 < len(tasks) <= _MOST_TASKS:
        raise InputError(f"A drill takes 1 to {_MOST_TASKS} tasks, and has {len(tasks):,}. Give TEXT or --file.")
    submits = [replace(it, task_id=None).submit for it in tasks]  # Each runs many times.
    findings: list[DrillResult] = []
    async for finding in drill(app, settings, tool, submits, [it for it in FAULTS if it in (names or FAULTS)], seconds):
        if not invocation.json:
            if not findings or findings[-1].fault != finding.fault:
                show(safe(finding.fault, "bold"))
            show(joined(safe(" "), mark(_MARKS[finding.passed]), safe(f"{finding.check:<9}"), one_line(finding.detail)))
        findings.append(finding)
    failed = sum(finding.passed is False for finding in findings)
    invocation.reply(
        {"tool": tool, "passed": not failed, "findings": findings},
        f"The drill failed {count(failed, 'check')}." if failed else "The drill passed.",
    )
    return FAILED if failed else 0


def _examples_of(app: App) -> list[Submission]:
    playbooks = app.playbooks.values()
    return [Submission(Request(text=it.examples[0], playbook=it.name)) for it in playbooks if it.examples]

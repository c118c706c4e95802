"""`jitney eval`: run a task set, and compare it with a baseline."""

import asyncio
import sys
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from rich.text import Text

from jitney.cli.batch.follower import Follower
from jitney.cli.display.live import View
from jitney.cli.display.text import duration, note, one_line, show, show_json, show_table
from jitney.cli.eval.baselines import Mark, Marks, Totals, read_baseline, regressions, write_baseline
from jitney.cli.eval.cases import Case, read_cases
from jitney.cli.exits import FAILED
from jitney.cli.files.signatures import Signatures
from jitney.cli.invocation import Invocation, treat_sigterm_as_ctrl_c
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney.client import Client
from jitney.loading import app_to_run
from jitney.operations.trial_settings import trial_settings
from jitney.roles import ROLES, run_roles
from jitney_core.bus import open_bus
from jitney_core.crew.mailbox import who_is_present
from jitney_core.errors import InputError, Unreachable

_AT_ONCE = 8
_DEADLINE_SECONDS = 600.0
"""For a case that sets none."""


async def run_eval(
    invocation: Invocation,
    file: Path,
    hints: Hints,
    baseline_path: Path | None,
    *,
    save: bool,
    tolerance: float,
    on_crew: bool,
    confirmed: bool,
) -> int:
    with redirect_stdout(sys.stderr):
        settings = invocation.settings
        signatures = await (Signatures.of_crew(settings) if on_crew else Signatures.of_app(settings, stored=False))
    cases, piped = read_cases(file, signatures, hints), str(file) == "-"
    if piped and save and baseline_path is None:
        raise InputError("Standard input has no name to give a baseline. Add --baseline PATH.")
    path = baseline_path or file.with_suffix(".baseline.json")
    baseline = read_baseline(path) if path.exists() or (baseline_path and not save) else {}
    with redirect_stdout(sys.stderr):  # What the app prints is no part of the report.
        crew = _running_crew(invocation) if on_crew else _fresh_crew(invocation)
        async with crew as client:
            marks = await _run_all(client, cases, confirmed=confirmed)
    found = regressions(marks, baseline, tolerance)
    shared = [baseline[name] for name in marks if name in baseline]
    now, before = Totals.of(marks.values()), Totals.of(shared) if shared else None
    if invocation.json:
        show_json({"now": now, "baseline": before, "regressions": found, "cases": marks})
    else:
        _show(now, before, found, marks)
    if save:
        write_baseline(path, marks)
        note(f"Saved the baseline in {path}.")
    return FAILED if found and not save else 0


@asynccontextmanager
async def _running_crew(invocation: Invocation) -> AsyncIterator[Client]:
    """Cases left on the bus would make their writes whenever a crew next starts."""
    async with invocation.client() as client:
        bus = await open_bus(invocation.settings)
        try:
            present = await who_is_present(bus)
        finally:
            await bus.close()
        if not any(presence.role == "supervisor" for presence in present):
            raise Unreachable(
                f"No supervisor is running. Leave out --crew, or start one: {invocation.suggest('serve')}"
            )
        yield client


@asynccontextmanager
async def _fresh_crew(invocation: Invocation) -> AsyncIterator[Client]:
    """With a state of its own, so that no run learns from the one before."""
    settings = invocation.settings
    app = app_to_run(settings)
    treat_sigterm_as_ctrl_c()
    with TemporaryDirectory(prefix="jitney-eval-") as folder:
        async with run_roles(app, ROLES, trial_settings(settings, folder), embedded=True) as running:
            yield running.client


async def _run_all(client: Client, cases: list[Case], *, confirmed: bool) -> Marks:
    """The cases of one conversation run in order."""
    run, turns, marks = uuid.uuid4().hex[:8], asyncio.Semaphore(_AT_ONCE), {}
    threads = defaultdict[tuple[str, str], list[Case]](list)
    for case in cases:
        conversation = case.submission.request.conversation
        threads[conversation, "" if conversation else case.name].append(case)

    async def run_thread(thread: list[Case]) -> None:
        async with turns:
            for case in thread:
                marks[case.name] = await _run(client, case, run, confirmed=confirmed)

    async with asyncio.TaskGroup() as group:
        for thread in threads.values():
            group.create_task(run_thread(thread))
    return {case.name: marks[case.name] for case in cases}


async def _run(client: Client, case: Case, run: str, *, confirmed: bool) -> Mark:
    request = case.submission.request
    request = msgspec.structs.replace(
        request,
        conversation=request.conversation and f"{request.conversation[:190]}-{run}",
        confirmed=confirmed,
        deadline_seconds=request.deadline_seconds or _DEADLINE_SECONDS,
    )
    task = await Submission(request, None, case.submission.priority).submit(client)
    follower = Follower(client, {task: request.text}, View())
    async with follower.following():
        held_up = await follower.until_blocked()
    [outcome] = follower.outcomes()
    if held_up:
        await task.cancel("An evaluation waits for nobody.")
    status, journal = await task.status(), await task.journal()
    rounds = sum(event.kind == "call_recorded" and event.data["call"]["kind"] == "model" for event in journal)
    fault = case.fault(outcome, status.playbook)
    seconds = (status.ended_at or journal[-1].at) - journal[0].at
    return Mark(not fault, rounds, status.usage.tokens, round(seconds, 3), fault)


def _show(now: Totals, before: Totals | None, found: list[str], marks: Marks) -> None:
    rows = [
        (name, f"{it.cases:,}", f"{it.success:.1%}", f"{it.rounds:.1f}", f"{it.tokens:,.0f}", duration(it.seconds))
        for name, it in (("baseline", before), ("now", now))
        if it
    ]
    show_table(("", "cases", "success", "rounds", "tokens", "time"), ([Text(cell) for cell in row] for row in rows))
    for name, mark in marks.items():
        if not mark.passed and (line := f"{name}: {mark.fault}") not in found:
            show(one_line(f"Still fails: {line}", "dim", limit=600))
    for regression in found:
        show(one_line(f"{'Regression' if before else 'Fails'}: {regression}", "red", limit=600))

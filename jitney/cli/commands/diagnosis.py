"""Commands that find out why: a task's choices, an app's faults, and a crew's health."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jitney.cli import options
from jitney.cli.exits import FAILED
from jitney.cli.invocation import Commands, Invocation
from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.values.files import writing_to

commands = Commands()


@commands.add()
async def explain(
    invocation: Invocation,
    task_id: options.TaskId,
    step: Annotated[str | None, Option("--step", metavar="ID", help="Only this step.")] = None,
) -> None:
    """Show why each of a task's steps went to its worker."""
    from jitney.cli.display.assignments import assignments_in, show_assignment
    from jitney.cli.display.text import joined, note, one_line, safe, show, show_json

    async with invocation.client() as client:
        task = client.task(task_id)
        status, journal = await task.status(), await task.journal()
    steps = [it.id for it in status.steps]
    if step is not None and step not in steps:
        raise InputError(f"Task {task_id!r} has no step {step!r}. {nearest(step, steps)}")
    plan = next((event.data["reason"] for event in reversed(journal) if event.kind == "planned"), "")
    choices = [choice for choice in assignments_in(journal) if step in (None, choice.step)]
    if invocation.json:
        show_json({"id": task_id, "state": status.state, "reason": status.reason, "plan": plan, "choices": choices})
        return
    show(joined(one_line(task_id, "bold"), safe(status.state), one_line(status.reason, limit=1_000)))
    if plan:
        show(one_line(f"Plan: {plan}", limit=1_000))
    for choice in choices:
        show_assignment(choice)
    note("\nscore = skill × load × success × latency" if choices else "No step has been given to a worker.")


@commands.add()
async def check(invocation: Invocation) -> int:
    """Check the app's tools, agents and playbooks without running any of them."""
    from jitney import checking
    from jitney.cli.display.text import count, joined, mark, safe, show, show_json
    from jitney.loading import app_of

    try:
        findings = await checking.check(app_of(invocation.settings), invocation.settings)
    except DefinitionError as error:  # Raised as the app is imported.
        findings = checking.Findings([str(error)])
    if invocation.json:
        show_json({"ok": not findings.faults, "faults": findings.faults})
    elif findings.faults:
        show(*(joined(mark("failed"), safe(fault), separator=" ") for fault in findings.faults))
    else:
        checked = ", ".join(count(number, noun) for noun, number in findings.counts.items())
        show(joined(mark("succeeded"), safe(f"No faults in {checked}."), separator=" "))
    return FAILED if findings.faults else 0


@commands.add()
async def doctor(invocation: Invocation) -> int:
    """Check the bus, store, roles, tools and models, and say how to mend each."""
    from jitney.cli.display.health import show_check
    from jitney.cli.display.text import show_json
    from jitney.operations.doctor.examination import examine

    checks = []
    async for check in examine(invocation.settings):
        checks.append(check)
        if not invocation.json:
            show_check(check)
    if invocation.json:
        show_json(checks)
    return FAILED if any(check.status == "fault" for check in checks) else 0


@commands.add()
async def report(
    invocation: Invocation,
    since: Annotated[str, Option("--since", metavar="WHEN", help="Such as 90m, 7d or 2026-03-01.")] = "24h",
    until: Annotated[str, Option("--until", metavar="WHEN", help="Default: now.", show_default=False)] = "0s",
    html: Annotated[Path | None, Option("--html", metavar="PATH", help="Write it as a web page.")] = None,
) -> None:
    """Show how a period's tasks fared, and their commonest failures."""
    from jitney.cli.display.health import health_page, show_health
    from jitney.cli.display.text import note, show_json
    from jitney.client.direct import open_back_ends
    from jitney.operations.report import health_of

    start, end = options.time_of("--since", since), options.time_of("--until", until)
    if start >= end:
        raise InputError(f"--since {since} is not before --until {until}.")
    async with open_back_ends(invocation.settings) as (bus, store):
        health = await health_of(store, bus.partitions, start, end)
    if html:
        with writing_to(html):
            html.write_text(health_page(health, invocation.settings.namespace), encoding="utf-8")
    if invocation.json:
        show_json(health)
    elif not html:
        show_health(health)
    if end - start > invocation.settings.retention_seconds:
        note("The period is longer than retention_seconds. Tasks that have expired are not counted.")


@commands.add()
async def degradation(
    invocation: Invocation,
    level: Annotated[str | None, Argument(metavar="[LEVEL]", help="0 to 3 holds the crew there. auto lets go.")] = None,
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why, for other operators.")] = "",
) -> None:
    """Show the level of degradation, or set it by hand."""
    from jitney.cli.display.health import show_degradation

    if level not in (None, "auto", "0", "1", "2", "3"):
        raise InputError(f"There is no level {shorten(str(level), 40)!r}. Give 0, 1, 2, 3 or auto.")
    async with invocation.client() as client:
        if level is not None:
            await client.set_degradation(None if level == "auto" else int(level), reason=reason)
        found = await client.degradation()
    invocation.reply(found, show_degradation)


@commands.add(log_level="error")  # Warnings are what a drill is meant to cause.
@options.with_hints
async def drill(
    invocation: Invocation,
    tool: Annotated[str, Argument(metavar="TOOL", help="The tool that is to misbehave.")],
    text: options.Text = "",
    file: options.File = None,
    playbook: options.Playbook = "",
    skills: options.Skills = None,
    parameters: options.Parameters = None,
    faults: Annotated[
        list[str] | None, Option("--fault", metavar="NAME", help="latency, null, malformed or timeout. Default: each.")
    ] = None,
    patience: Annotated[
        float, Option("--patience", metavar="SECONDS", min=1, help="After this, a task counts as stuck.")
    ] = 60,
    *,
    hints: options.Hints,
) -> int:
    """Run the app on scratch state, with writes withheld and faults put into one tool.

    With no task named, it runs the first example of each playbook.
    """
    from jitney.cli.actions.drill import run_drill
    from jitney.cli.submissions import Submission, request_from_flags

    given = Submission(request_from_flags(text, playbook, skills, parameters))
    return await run_drill(invocation, tool, given, file, hints, faults or [], patience)

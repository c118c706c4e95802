"""`jitney explain`: why a task has its plan, and why each step went where it did."""

from typing import Annotated

import typer

from jitney.cli import options
from jitney.cli.invocation import Invocation, command
from jitney_core.errors import InputError, nearest

commands = typer.Typer()


@commands.command()
@command
async def explain(
    invocation: Invocation,
    task_id: options.TaskId,
    step: Annotated[str | None, typer.Option("--step", metavar="ID", help="Only this step.")] = None,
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

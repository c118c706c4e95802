"""Commands that judge tasks and changes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation

commands = Commands()
rollout = Commands(help="Check routes, and compare what they chose.", no_args_is_help=True)
playbooks = Commands(help="Turn a model's plan into a playbook.", no_args_is_help=True)
commands.add_typer(rollout, name="rollout")
commands.add_typer(playbooks, name="playbooks")


@commands.add("eval")
@options.with_hints
async def evaluate(
    invocation: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="Tasks, as for --file, with what to expect of each.")],
    baseline: Annotated[
        Path | None, Option("--baseline", metavar="PATH", help="Default: FILE with .baseline.json as its suffix.")
    ] = None,
    save: Annotated[bool, Option("--save", help="Make this run the baseline.")] = False,
    tolerance: Annotated[
        float, Option("--tolerance", metavar="PERCENT", min=0, help="How far rounds and tokens may rise.")
    ] = 10,
    crew: Annotated[bool, Option("--crew", help="Use the running crew, not a fresh one in this process.")] = False,
    yes: options.Yes = False,
    *,
    hints: options.Hints,
) -> int:
    """Run a task set, and compare it with a baseline."""
    from jitney.cli.eval import run_eval

    return await run_eval(
        invocation, file, hints, baseline, save=save, tolerance=tolerance, on_crew=crew, confirmed=yes
    )


@commands.add()
async def feedback(
    invocation: Invocation,
    task_id: options.TaskId,
    score: Annotated[float | None, Argument(metavar="[SCORE]", help="From 0 (worst) to 1 (best).")] = None,
    comment: Annotated[str, Option("--comment", metavar="TEXT", help="What was good or bad.")] = "",
) -> None:
    """Score a task that has ended, or list its scores."""
    from jitney.cli.actions.ended_tasks import show_scores

    if score is None:
        await show_scores(invocation, task_id, comment)
        return
    async with invocation.client() as client:
        outcome = await client.task(task_id).feedback(score, comment)
    pending = "No supervisor has answered yet. The feedback is on the bus, and is stored once one reads it."
    text = pending if outcome == "pending" else f"Task {task_id} is scored {score:g}."
    invocation.reply({"id": task_id, "outcome": outcome}, text)


@commands.add()
async def reflection(invocation: Invocation, task_id: options.TaskId) -> None:
    """Show what went wrong in a task that has ended, and why."""
    from jitney.cli.actions.ended_tasks import show_reflection

    await show_reflection(invocation, task_id)


@rollout.add()
async def check(
    invocation: Invocation,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="Default: the setting rollout.routes.")] = None,
) -> None:
    """Read a file of routes, and list them."""
    from jitney.cli.actions.rollout_report import show_routes

    show_routes(invocation, file)


@rollout.add()
async def report(
    invocation: Invocation,
    tenant: options.TenantFilter = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, help="Of the latest N tasks.")] = 1_000,
) -> None:
    """Compare each route's outcome, cost and time."""
    from jitney.cli.actions.rollout_report import show_report

    await show_report(invocation, tenant, limit)


@playbooks.add()
async def export(
    invocation: Invocation,
    task_id: options.TaskId,
    name: Annotated[str, Argument(metavar="NAME", help="The new playbook's name.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="PATH", help="A new .yaml file.")] = None,
) -> None:
    """Write the plan of a task that succeeded as a playbook file."""
    from jitney.cli.actions.ended_tasks import export_plan

    await export_plan(invocation, task_id, name, output)

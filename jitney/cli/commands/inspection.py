"""Commands that only look."""

import time
from typing import Annotated

import typer

from jitney.cli import options
from jitney.cli.invocation import Invocation, command

commands = typer.Typer()


@commands.command()
@command
async def status(invocation: Invocation, task_id: options.TaskId) -> None:
    """Show where a task and its steps stand, and why."""
    from jitney.cli.display.outcomes import Outcome, answer
    from jitney.cli.display.text import on_terminal, out, show, show_json
    from jitney.cli.display.tree import step_tree
    from jitney_core.values import to_json

    async with invocation.client() as client:
        task = client.task(task_id)
        found = await task.status()
        result = await task.result() if found.state == "succeeded" else None
    if invocation.json:
        show_json(to_json(found) | {"result": result})
        return
    out.print(step_tree(found, time.time(), height=max(20, out.height) if on_terminal() else None), soft_wrap=True)
    if found.state.final:
        show("", answer(Outcome(id=found.id, state=found.state, result=result, code=found.code, reason=found.reason)))


@commands.command()
@command
async def watch(invocation: Invocation, task_id: options.TaskId) -> int:
    """Follow a task until it ends."""
    from jitney.cli.actions.submit import watch_task

    return await watch_task(invocation, task_id)


@commands.command()
@command
async def tasks(
    invocation: Invocation,
    state: Annotated[str | None, typer.Option("--state", metavar="STATE", help="Only tasks in this state.")] = None,
    tenant: options.TenantFilter = None,
    playbook: options.PlaybookFilter = None,
    limit: options.Limit = 50,
    after: options.After = None,
) -> None:
    """List tasks, newest first."""
    from jitney.cli.display.lists import show_tasks, task_fields
    from jitney.cli.display.text import note, show_json

    async with invocation.client() as client:
        found = await client.tasks(state=state, tenant=tenant, playbook=playbook, limit=limit + 1, after=after)
    if invocation.json:
        show_json([task_fields(summary) for summary in found[:limit]])
    elif found:
        show_tasks(found[:limit])
    else:
        note("No tasks. One that no supervisor has read yet is not listed.")
    if len(found) > limit:
        note(f"There are more. Add --after {found[limit - 1].id}, or raise --limit.")


@commands.command()
@command
async def workers(invocation: Invocation) -> None:
    """List the live workers, with their agents and load."""
    from jitney.cli.display.lists import show_workers
    from jitney.cli.display.text import note, show_json

    async with invocation.client() as client:
        found = await client.workers()
    if invocation.json:
        show_json(found)
    elif found:
        show_workers(found)
    else:
        note(f"No workers. Start one with: {invocation.suggest('serve', 'worker')}")

"""Commands that only look."""

import time
from typing import Annotated

from typer import Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation

commands = Commands()


@commands.add()
async def status(invocation: Invocation, task_id: options.TaskId) -> None:
    """Show where a task and its steps stand, and why."""
    from jitney.cli.display.outcomes import Outcome, answer
    from jitney.cli.display.text import on_terminal, out, show, show_json
    from jitney.cli.display.tree import step_tree
    from jitney_core.values import to_json

    async with invocation.client() as client:
        task = client.task(task_id)
        found = await task.status()
        result = await task.result(files=False) if found.state == "succeeded" else None
    if invocation.json:
        show_json(to_json(found) | {"result": result})
        return
    out.print(step_tree(found, time.time(), height=max(20, out.height) if on_terminal() else None), soft_wrap=True)
    if found.state.final:
        show("", answer(Outcome(id=found.id, state=found.state, result=result, code=found.code, reason=found.reason)))


@commands.add()
async def watch(invocation: Invocation, task_id: options.TaskId) -> int:
    """Follow a task until it ends."""
    from jitney.cli.actions.submit import watch_task

    return await watch_task(invocation, task_id)


@commands.add()
async def tasks(
    invocation: Invocation,
    state: Annotated[str | None, Option("--state", metavar="STATE", help="Only tasks in this state.")] = None,
    tenant: options.TenantFilter = None,
    playbook: options.PlaybookFilter = None,
    limit: options.Limit = 50,
    after: options.After = None,
) -> None:
    """List tasks, newest first."""
    from jitney.cli.display.lists import show_tasks, task_fields
    from jitney.cli.display.text import note

    async with invocation.client() as client:
        found = await client.tasks(state=state, tenant=tenant, playbook=playbook, limit=limit + 1, after=after)
    empty = "No tasks. One that no supervisor has read yet is not listed."
    invocation.reply_list(found[:limit], show_tasks, empty, task_fields)
    if len(found) > limit:
        note(f"There are more. Add --after {found[limit - 1].id}, or raise --limit.")


@commands.add()
async def workers(invocation: Invocation) -> None:
    """List the live workers, with their agents and load."""
    from jitney.cli.display.lists import show_workers

    async with invocation.client() as client:
        found = await client.workers()
    invocation.reply_list(found, show_workers, f"No workers. Start one with: {invocation.suggest('serve', 'worker')}")

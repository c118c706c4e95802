"""`jitney retry`: go on from where a task failed."""

from typing import Annotated

import typer

from jitney.cli import options
from jitney.cli.invocation import Invocation, command

commands = typer.Typer()


@commands.command()
@command
async def retry(
    invocation: Invocation,
    task_id: options.TaskId,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the new task until it ends.")] = False,
) -> int:
    """Go on from a task's failed steps, as a new task."""
    from jitney.cli.display.live import View
    from jitney.cli.display.text import note, safe, show, show_json
    from jitney.cli.following import Follower
    from jitney.cli.results import report

    async with invocation.client() as client:
        task = await client.task(task_id).retry()
        if wait:
            follower = Follower(client, {task: ""}, View())
            async with follower.following():
                await follower.until_ended()
            return report(follower.outcomes(), many=False, as_json=invocation.json, output=None, seconds=0)
    if invocation.json:
        show_json({"id": task.id, "retry_of": task_id})
    else:
        show(safe(task.id))
        note(f"Follow it with: {invocation.suggest('watch', task.id)}")
    return 0

"""`jitney retry`: go on from where a task failed."""

from typing import Annotated

import typer

from jitney.cli import options
from jitney.cli.invocation import Invocation, command
from jitney_core.errors import JitneyError

commands = typer.Typer()


@commands.command()
@command
async def retry(
    invocation: Invocation,
    task_id: options.TaskId,
    new_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="The new task's id.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the new task until it ends.")] = False,
) -> int:
    """Run a failed task again from its failed steps, as a new task."""
    from jitney.cli.display.live import View
    from jitney.cli.display.text import note, safe, show, show_json
    from jitney.cli.following import Follower
    from jitney.cli.results import report

    async with invocation.client() as client:
        earlier = client.task(task_id)
        state = (await earlier.status()).state
        if state == "succeeded" or not state.final:  # A supervisor would refuse it too, but only after this had ended.
            raise JitneyError(f"Task {task_id!r} has not failed, so it cannot be retried. Its state: {state}.")
        task = await earlier.retry(task_id=new_id)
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

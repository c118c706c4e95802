"""`jitney download`: a task's files, saved in a folder."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation

commands = Commands()


@commands.add()
async def download(
    invocation: Invocation,
    task_id: options.TaskId,
    folder: Annotated[Path, Option("--to", metavar="FOLDER", help="Where to save them.")] = Path(),
    everything: Annotated[bool, Option("--all", help="Also the files that it was given or made on the way.")] = False,
) -> None:
    """Save the files of a task's result. No file is overwritten."""
    from jitney.cli.display.text import safe, show
    from jitney.cli.files.saving import save
    from jitney.client.files import owner_in
    from jitney_core.tasks.events import Ended
    from jitney_core.values.file_type import referenced_in

    async with invocation.client() as client:
        journal = await client.task(task_id).journal()
        tenant, user = owner_in(journal)
        files = referenced_in([event.data for event in journal if everything or event.kind == Ended.kind])
        saved = [str(save(await client.files.download(it, tenant=tenant, user=user), folder)) for it in files]
    empty = f"Task {task_id} has no files" + ("." if everything else " in a result. For any others, add --all.")
    invocation.reply_list(saved, lambda paths: show(safe("\n".join(paths))), empty)

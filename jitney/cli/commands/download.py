"""`jitney download`: a task's files, saved in a folder."""

import itertools
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation

if TYPE_CHECKING:
    from jitney_core.values.file_type import File

commands = Commands()

_UNSAFE = re.compile(r'[<>:"|?*]|^[.-]|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
"""What Windows refuses, what would be read as an option, and the dot that makes a file some program's settings."""


@commands.add()
async def download(
    invocation: Invocation,
    task_id: options.TaskId,
    folder: Annotated[Path, Option("--to", metavar="FOLDER", help="Where to save them.")] = Path(),
    everything: Annotated[bool, Option("--all", help="Also the files that it was given or made on the way.")] = False,
) -> None:
    """Save the files of a task's result. No file is overwritten."""
    from jitney.cli.display.text import safe, show
    from jitney.client.files import owner_in
    from jitney_core.tasks.events import Ended
    from jitney_core.values.file_type import referenced_in

    async with invocation.client() as client:
        journal = await client.task(task_id).journal()
        tenant, user = owner_in(journal)
        files = referenced_in([event.data for event in journal if everything or event.kind == Ended.kind])
        saved = [str(_save(await client.files.download(it, tenant=tenant, user=user), folder)) for it in files]
    empty = f"Task {task_id} has no files" + ("." if everything else " in a result. For any others, add --all.")
    invocation.reply_list(saved, lambda paths: show(safe("\n".join(paths))), empty)


def _save(file: "File", folder: Path) -> Path:
    from jitney_core.values.files import writing_to

    name = Path(_UNSAFE.sub("_", file.name))
    numbered = (f"{name.stem} ({number}){name.suffix}" for number in itertools.count(2))
    with writing_to(folder / name):
        folder.mkdir(parents=True, exist_ok=True)
        for path in (folder / it for it in itertools.chain([name.name], numbered)):
            try:
                with path.open("xb") as target:  # It also refuses to follow a link.
                    target.write(file.data)
            except FileExistsError:
                continue
            break
    return path

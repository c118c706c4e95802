"""`jitney audit`."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jitney.cli.exits import FAILED
from jitney.cli.invocation import Commands, Invocation, treat_sigterm_as_ctrl_c
from jitney_core.errors import InputError

if TYPE_CHECKING:
    from jitney.operations.audit.segments import Closing

commands = Commands(help="Export journals, and verify them.", no_args_is_help=True)

_FAULTS_SHOWN = 50


@commands.add()
async def export(
    invocation: Invocation,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Each run adds what the folder lacks.")],
    follow: Annotated[bool, Option("--follow", help="Go on until stopped.")] = False,
    every: Annotated[
        float, Option("--every", metavar="SECONDS", min=0.1, help="With --follow: the time between files.")
    ] = 60,
) -> None:
    """Write journals, with their secrets redacted, to files that outlive retention."""
    from jitney.cli.display.text import count, note, show_json
    from jitney.client.direct import open_back_ends
    from jitney.operations.audit.exporting import Export

    def show_file(file: "Closing") -> None:
        invocation.reply(
            {"file": file.file, "events": file.events, "seal": file.seal},
            f"File {file.file}: {count(file.events, 'event')}. Seal: {file.seal}",
        )

    async with open_back_ends(invocation.settings) as (bus, store):
        exporter = Export(folder, bus, store, invocation.settings)
        if follow:
            following = asyncio.create_task(exporter.follow(every, show_file))
            treat_sigterm_as_ctrl_c(following)
            with suppress(asyncio.CancelledError):
                await following
        if written := await exporter.catch_up():
            show_file(written)
        elif invocation.json and not follow:
            show_json({"file": None, "events": 0, "seal": None})
        elif not follow:
            note("Nothing has happened since the last file.")


@commands.add()
async def verify(
    invocation: Invocation,
    path: Annotated[Path | None, Argument(metavar="[FOLDER]", help="An export. Default: the store.")] = None,
    seal: Annotated[str, Option("--seal", metavar="HEX", help="The export must reach this seal.")] = "",
) -> int:
    """Find events that were edited, removed, reordered or cut off."""
    from jitney.cli.display.text import count, note, one_line, safe, show, show_json
    from jitney.client.direct import open_back_ends
    from jitney.operations.audit.export_check import verify_export
    from jitney.operations.audit.store_check import verify_store

    if path:
        verdict = verify_export(path, invocation.settings.audit.accepted_keys, seal)
    elif seal:
        raise InputError("--seal belongs to an export. Name its folder.")
    else:
        async with open_back_ends(invocation.settings) as (bus, store):
            verdict = await verify_store(bus, store, invocation.settings)
    if invocation.json:
        show_json(verdict)
    else:
        show(*(one_line(f"{it.place}: {it.message}", "red", 1_000) for it in verdict.faults[:_FAULTS_SHOWN]))
        found = count(len(verdict.faults), "fault") if verdict.faults else "No fault"
        counts = {"unfinished": verdict.unfinished, "erased": verdict.erased}
        remarks = "".join(f" ({number:,} {what})" for what, number in counts.items() if number)
        show(safe(f"{found} in {count(verdict.events, 'event')} of {count(verdict.tasks, 'task')}{remarks}."))
        if verdict.seal and not seal:
            note(f"The last seal is {verdict.seal}. Unless the latest export printed it, later files are missing.")
        if not verdict.keyed:
            note("Without a key this shows only accidents: whoever can edit a journal can recompute its chain.")
    return FAILED if verdict.faults else 0

"""The `jitney` command. Each module in `commands/` holds one group of its subcommands."""

import gc
import io
import sys

import typer

from jitney.cli.commands import (
    apps,
    audit,
    chat,
    control,
    dead_letters,
    diagnosis,
    download,
    erase,
    evaluation,
    init,
    inspection,
    mcp,
    memory,
    retry,
    reviews,
    running,
    schedules,
    store,
    tools,
)
from jitney.collector import collecting_less_often

cli = typer.Typer(
    help="Run a crew of agents on a message bus.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Loading Rich's help pages takes longer than most commands do.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
cli.add_typer(init.commands)
cli.add_typer(running.commands)
cli.add_typer(chat.commands)
cli.add_typer(control.commands)
cli.add_typer(retry.commands)
cli.add_typer(erase.commands)
cli.add_typer(inspection.commands)
cli.add_typer(download.commands)
cli.add_typer(evaluation.commands)
cli.add_typer(diagnosis.commands)
cli.add_typer(mcp.commands)
cli.add_typer(reviews.commands, name="reviews")
cli.add_typer(schedules.commands, name="schedules")
cli.add_typer(memory.commands, name="memory")
cli.add_typer(audit.commands, name="audit")
cli.add_typer(tools.commands, name="tools")
cli.add_typer(dead_letters.commands, name="dead-letters")
cli.add_typer(apps.commands, name="apps")
cli.add_typer(store.commands, name="store")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A result must not be lost to the terminal's encoding.
    try:
        with collecting_less_often():  # Imports make a great many objects, and no garbage.
            cli(prog_name="jitney")
    finally:
        gc.freeze()  # Or Python looks through them all once more as it exits.

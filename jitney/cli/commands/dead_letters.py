"""`jitney dead-letters`: the records that supervisors refused."""

import time
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation
from jitney.cli.options import ListsByDefault

if TYPE_CHECKING:
    from jitney.client.transport import DeadLetter

commands = Commands(cls=ListsByDefault, help="List, show and resend the records that were refused.")

LetterId = Annotated[str, Argument(metavar="ID", help="The dead letter's id: its topic, partition and offset.")]

_BYTES_SHOWN = 512


@commands.add("list")
async def list_letters(invocation: Invocation, limit: options.Limit = 50, after: options.After = None) -> None:
    """List dead letters, newest first."""
    from jitney.cli.display.text import duration, note, one_line, show_json, show_table

    async with invocation.client() as client:
        found = await client.dead_letters.list(limit=limit + 1, after=after)
    if invocation.json:
        show_json([_about(letter) for letter in found[:limit]])
    elif found:
        rows = ((it.id, duration(time.time() - it.at), it.code, _resent(it) + it.reason) for it in found[:limit])
        show_table(("id", "age", "code", "reason"), ([one_line(cell) for cell in row] for row in rows))
    else:
        note("No dead letters.")
    if len(found) > limit:
        note(f"There are more. Add --after {found[limit - 1].id}, or raise --limit.")


@commands.add("show")
async def show_letter(invocation: Invocation, letter_id: LetterId) -> None:
    """Show why a record was refused, and what it held."""
    import json

    from jitney.cli.display.text import safe, show, show_json

    async with invocation.client() as client:
        letter = await client.dead_letters.get(letter_id)
    message = letter.message
    if invocation.json:
        show_json(_about(letter) | {"key": letter.key, "value": letter.value, "cut": letter.cut, "message": message})
        return
    show(safe(f"{letter.id}  {letter.code}  {_when(letter.at)}", "bold"), safe(_resent(letter) + letter.reason), "")
    if message:
        show(safe(json.dumps(message, indent=2, ensure_ascii=False)))
    elif letter.value:
        more = " …" if letter.cut or len(letter.value) > _BYTES_SHOWN else ""
        show(safe(f"{letter.value[:_BYTES_SHOWN]!r}{more}"))


@commands.add()
async def resend(
    invocation: Invocation,
    letter_id: LetterId,
    task_id: Annotated[str | None, Option("--id", metavar="ID", help="Send it under this task id.")] = None,
) -> None:
    """Publish a refused record again."""
    async with invocation.client() as client:
        await client.dead_letters.resend(letter_id, task_id=task_id)
    invocation.reply(
        {"id": letter_id, "task_id": task_id},
        f"Sent {letter_id} again. If it is refused again, it makes a new dead letter.",
    )


def _about(letter: "DeadLetter") -> dict[str, Any]:
    return {
        name: getattr(letter, name) for name in ("id", "at", "topic", "partition", "offset", "code", "reason", "resent")
    }


def _resent(letter: "DeadLetter") -> str:
    if not (resent := letter.resent):
        return ""
    refusal = f", and refused again as {resent.refused_as}" if resent.refused_as else ""
    return f"Sent again by {resent.by} at {_when(resent.at)}{refusal}. "


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))

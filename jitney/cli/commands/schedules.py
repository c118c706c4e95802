"""`jitney schedules`: the playbooks that run by themselves."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument

from jitney.cli.invocation import Commands, Invocation
from jitney.cli.options import ListsByDefault

if TYPE_CHECKING:
    from jitney_core.tasks.schedules import ScheduleStatus

commands = Commands(cls=ListsByDefault, help="List, pause, resume and trigger schedules.")

Name = Annotated[str, Argument(metavar="NAME", help="The playbook's name.")]


@commands.add("list")
async def list_schedules(invocation: Invocation) -> None:
    """List schedules, with their next times and the runs that they skipped."""
    async with invocation.client() as client:
        found = await client.schedules.list()
    invocation.reply_list(found, _show, "No schedules. One is listed once its app and a supervisor have run.")


@commands.add()
async def pause(invocation: Invocation, name: Name) -> None:
    """Skip a schedule's runs until it is resumed."""
    async with invocation.client() as client:
        _reply(invocation, name, await client.schedules.pause(name), "Paused")


@commands.add()
async def resume(invocation: Invocation, name: Name) -> None:
    """Go on from a schedule's next time."""
    async with invocation.client() as client:
        _reply(invocation, name, await client.schedules.resume(name), "Resumed")


@commands.add()
async def trigger(invocation: Invocation, name: Name) -> None:
    """Start a run now, and print its id."""
    async with invocation.client() as client:
        task = await client.schedules.trigger(name)
    invocation.reply({"id": task.id}, task.id)


def _reply(invocation: Invocation, name: str, outcome: str, done: str) -> None:
    text = f"{done} {name}." if outcome == "applied" else "Sent, but no supervisor has answered yet. It is not lost."
    invocation.reply({"name": name, "outcome": outcome}, text)


def _show(schedules: Sequence["ScheduleStatus"]) -> None:
    from jitney.cli.display.text import note, one_line, show_table

    rows = ((it.name, it.cron, it.zone, _next(it), str(it.skipped), it.last_run or "-") for it in schedules)
    show_table(("name", "cron", "zone", "next", "skipped", "last run"), ([one_line(it) for it in row] for row in rows))
    for schedule in schedules:
        for skipped in schedule.last_skipped[-1:]:
            note(f"Last skipped: {skipped.task_id}. {skipped.reason}")


def _next(schedule: "ScheduleStatus") -> str:
    if schedule.paused or schedule.next_at is None:
        return "paused" if schedule.paused else "never"
    return f"{datetime.fromtimestamp(schedule.next_at, ZoneInfo(schedule.zone)):%Y-%m-%d %H:%M:%S}"

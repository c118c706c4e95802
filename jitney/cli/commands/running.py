"""Commands that start things: tasks, roles, or both."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace
from typer import Argument, Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation
from jitney_core.errors import InputError

if TYPE_CHECKING:
    from jitney.cli.submissions import Submission

commands = Commands()

_ROLES = ["supervisor", "worker", "tools", "memory", "web"]


def _submission(
    text: options.Text = "",
    task_id: options.NewId = None,
    playbook: options.Playbook = "",
    skills: options.Skills = None,
    parameters: options.Parameters = None,
    file_parameters: options.FileParameters = None,
    attachments: options.Attachments = None,
    priority: options.Priority = 0,
    deadline: options.Deadline = None,
    tenant: options.Tenant = "",
    user: options.User = "",
    conversation: options.Conversation = "",
    zone: options.Zone = "",
    labels: options.Labels = None,
    yes: options.Yes = False,
    key: options.Key = "",
    on_busy: options.OnBusy = "queue",
    start_at: options.StartAt = None,
) -> "Submission":
    from jitney.cli.submissions import Submission, parse_pairs, request_from_flags

    request = replace(
        request_from_flags(text, playbook, skills, parameters),
        deadline_seconds=deadline,
        tenant=tenant,
        user=user,
        conversation=conversation,
        zone=zone,
        labels=parse_pairs(labels or (), "label"),
        confirmed=yes,
        key=key,
        on_busy=on_busy,
        start_at=None if start_at is None else options.time_of("--start-at", start_at, ahead=True),
    )
    named = parse_pairs(file_parameters or (), "file parameter")
    return Submission(request, task_id, priority).with_files(attachments or (), named)


@commands.add()
@options.with_hints
@options.with_flags("given", _submission)
async def run(
    invocation: Invocation,
    file: options.File = None,
    output: options.Output = None,
    *,
    given: "Submission",
    dry_run: options.DryRun = False,
    hints: options.Hints,
) -> int:
    """Run tasks with every role in this process.

    With no task named, it finishes those that are still open or, if none is, runs the file tasks.csv.
    """
    from jitney.cli.actions.run import run_embedded

    return await run_embedded(invocation, given, file, output, hints, dry_run=dry_run)


@commands.add(log_level="info")
async def serve(
    invocation: Invocation,
    roles: Annotated[
        list[str] | None,
        Argument(metavar="[ROLE]...", help=f"{', '.join(_ROLES)}. Default: all.", autocompletion=lambda: _ROLES),
    ] = None,
    only: Annotated[
        list[str] | None, Option("--only", metavar="NAME", help="Host only this agent or tool. Repeatable.")
    ] = None,
    accepted_loss: Annotated[
        str, Option("--accept-data-loss", metavar="NAME", help="Go on after the loss that a halt gave this name.")
    ] = "",
    health_file: Annotated[
        Path | None, Option("--health-file", metavar="PATH", help="Touch this file each second while healthy.")
    ] = None,
    reload: Annotated[bool, Option("--reload", help="Restart when a source file changes.")] = False,
) -> None:
    """Run roles until SIGTERM or Ctrl-C, then drain."""
    if reload:
        from jitney.cli.actions.reload import serve_reloading

        return await serve_reloading(invocation.settings)

    from jitney.cli.actions.serve import serve_roles

    return await serve_roles(invocation, roles or (), only or (), accepted_loss=accepted_loss, health_file=health_file)


@commands.add()
@options.with_hints
@options.with_flags("given", _submission)
async def submit(
    invocation: Invocation,
    file: options.File = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the results, and print them.")] = False,
    output: options.Output = None,
    *,
    given: "Submission",
    dry_run: options.DryRun = False,
    hints: options.Hints,
) -> int:
    """Put tasks on the bus, and print their ids."""
    from jitney.cli.actions.submit import submit_to_crew

    if output and not wait:
        raise InputError("--output writes results, so it needs --wait.")
    return await submit_to_crew(invocation, given, file, output, hints, wait=wait, dry_run=dry_run)

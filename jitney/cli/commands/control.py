"""Commands that send a task its signals."""

import inspect
import re
from inspect import Parameter
from typing import Annotated, Any

from typer import Argument, Option

from jitney.cli import options
from jitney.cli.exits import FAILED
from jitney.cli.invocation import Commands, Invocation
from jitney.signals import SIGNALS, Signal
from jitney_core.errors import InputError

commands = Commands()

_WHOLE_NUMBER = re.compile(r"[-+]?\d{1,100}")
_NOT_APPLIED = {
    "already_finished": "Task {} has already ended, so nothing changed.",
    "unknown_so_far": "There is no task {} so far. The signal is kept for it, in case it arrives.",
    "pending": "No supervisor has answered yet. The signal for task {} is on the bus, and applies once one reads it.",
}


@commands.add()
async def cancel(
    invocation: Invocation,
    task_id: Annotated[str | None, Argument(metavar="[ID]", help="The task's id.")] = None,
    tenant: options.TenantFilter = None,
    playbook: options.PlaybookFilter = None,
    labels: options.LabelFilter = None,
    reason: options.Reason = "",
    no_undo: Annotated[bool, Option("--no-undo", help="Leave its writes standing.")] = False,
) -> None:
    """Cancel a task, or all that match."""
    selector = _selector(task_id, tenant, playbook, labels)
    async with invocation.client() as client:
        if task_id is None:
            _show_matched(invocation, await client.cancel_all(**selector, reason=reason, undo=not no_undo), "Cancelled")
        else:
            _show_outcome(
                invocation, task_id, await client.task(task_id).cancel(reason, undo=not no_undo), "is cancelled"
            )


@commands.add(context_settings={"ignore_unknown_options": True})  # So that -5 is a number.
async def priority(
    invocation: Invocation,
    words: Annotated[list[str], Argument(metavar="[ID] N", help="From -100 to 100. Higher runs first.")],
    tenant: options.TenantFilter = None,
    playbook: options.PlaybookFilter = None,
    labels: options.LabelFilter = None,
    reason: options.Reason = "",
) -> None:
    """Change the priority of a task, or of all that match."""
    from jitney_core.tasks.requests import clamp_priority

    *ids, number = words
    if len(ids) > 1 or not _WHOLE_NUMBER.fullmatch(number) or any(it.startswith("--") for it in ids):
        raise InputError(f"Give a task's id and a whole number, not {' '.join(words)!r}.")
    task_id, level = ids[0] if ids else None, clamp_priority(int(number))
    selector = _selector(task_id, tenant, playbook, labels)
    async with invocation.client() as client:
        if task_id is None:
            matched = await client.set_priority_all(level, **selector, reason=reason)
            _show_matched(invocation, matched, f"Gave priority {level} to")
        else:
            outcome = await client.task(task_id).set_priority(level, reason)
            _show_outcome(invocation, task_id, outcome, f"has priority {level}")


@commands.add(context_settings={"ignore_unknown_options": True})  # So that -5 is a value.
async def send(
    invocation: Invocation,
    task_id: options.TaskId,
    name: Annotated[str, Argument(metavar="NAME", help="The name that the task waits for.")],
    value: Annotated[str, Argument(metavar="[VALUE]", help="JSON or plain text.", show_default=False)] = "null",
    id: Annotated[str, Option("--id", help="Signals with one name and id count once.")] = "",
    tenant: Annotated[str | None, Option("--tenant", help="A task of any other tenant refuses it.")] = None,
) -> int:
    """Send a task a named signal, with a value."""
    async with invocation.client() as client:
        outcome = await client.task(task_id).send(name, _json_or_text(value), id=id, tenant=tenant)
    _show_outcome(invocation, task_id, outcome, f"has signal {name!r}")
    return FAILED if outcome == "already_finished" else 0


def _json_or_text(typed: str) -> object:
    from jitney_core import values

    try:
        return values.decode(typed)
    except InputError:
        if typed.lstrip().startswith(("{", "[", '"', "--")):  # Broken JSON, or a misspelt flag.
            raise
        return typed


def _add_command(name: str, signal: Signal) -> None:
    """Each field of the signal's body is an argument of the command, or a flag if it has a default."""

    async def send(invocation: Invocation, task_id: options.TaskId, **arguments: Any) -> None:
        async with invocation.client() as client:
            outcome = await getattr(client.task(task_id), signal.method)(**arguments)
        _show_outcome(invocation, task_id, outcome, signal.applied)

    *parameters, _ = inspect.signature(send).parameters.values()
    for field in signal.fields:
        annotation = options.Reason if field.name == "reason" else field.type
        default = Parameter.empty if field.required else field.default
        parameters.append(Parameter(field.name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default))
    vars(send)["__signature__"] = inspect.Signature(parameters)
    commands.add(name, help=signal.command_help)(send)


for _name, _signal in SIGNALS.items():
    if _signal.command_help:
        _add_command(_name, _signal)


def _selector(
    task_id: str | None, tenant: str | None, playbook: str | None, labels: list[str] | None
) -> dict[str, Any]:
    from jitney.cli.submissions import parse_pairs

    if (task_id is None) == (tenant is None and playbook is None and not labels):
        raise InputError("Name one task by its id, or many with --tenant, --playbook or --label, but not both.")
    if "" in (tenant, playbook):  # An unset shell variable must not widen the match.
        raise InputError("--tenant and --playbook cannot be empty.")
    return {"tenant": tenant, "playbook": playbook, "labels": parse_pairs(labels or (), "label")}


def _show_outcome(invocation: Invocation, task_id: str, outcome: str, applied: str) -> None:
    text = f"Task {task_id} {applied}." if outcome == "applied" else _NOT_APPLIED[outcome].format(task_id)
    invocation.reply({"id": task_id, "outcome": outcome}, text)


def _show_matched(invocation: Invocation, matched: int, verb: str) -> None:
    from jitney.cli.display.text import count

    text = f"{verb} {count(matched, 'open task')}. The signal also covers any that are still unread on the bus."
    invocation.reply({"matched": matched}, text)

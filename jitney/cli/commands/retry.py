"""`jitney retry`, for one task or for all that failed alike."""

from typing import Annotated, Any

from typer import Argument, Option, confirm

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation
from jitney_core.errors import InputError, JitneyError

commands = Commands()


@commands.add()
async def retry(
    invocation: Invocation,
    task_id: Annotated[str | None, Argument(metavar="[ID]", help="The task's id.")] = None,
    tenant: options.TenantFilter = None,
    playbook: options.PlaybookFilter = None,
    code: Annotated[str | None, Option("--code", metavar="CODE", help="Only those with this error code.")] = None,
    since: Annotated[str | None, Option("--since", metavar="WHEN", help="Ended since: 90m, 7d, 2026-03-01.")] = None,
    until: Annotated[str | None, Option("--until", metavar="WHEN", help="Ended before.")] = None,
    replan: Annotated[bool, Option("--replan", help="Use today's playbook, not the plan that failed.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the tasks that match. Retry nothing.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Retry all that match without asking.")] = False,
    wait: Annotated[bool, Option("--wait", help="Follow the new tasks until they end.")] = False,
) -> int:
    """Go on from the failed steps of a task, or of all that match, as new tasks."""
    from jitney.cli.batch.follower import Follower
    from jitney.cli.batch.results import report
    from jitney.cli.display.live import View
    from jitney.cli.display.text import count, note
    from jitney.client.task import retry_each

    wanted = _selection(task_id, tenant=tenant, playbook=playbook, code=code, since=since, until=until)
    if dry_run and task_id is not None:
        raise InputError("--dry-run lists the tasks that match, so it takes no id.")
    async with invocation.client() as client:
        failed = [client.task(task_id)] if task_id is not None else await client.retryable(**wanted)
        if task_id is None:
            note(f"Found {count(len(failed), 'task')} to retry.")
            if dry_run:
                invocation.reply([{"id": task.id} for task in failed], "\n".join(task.id for task in failed))
                return 0
            if failed and not yes:
                _ask_first()
        retries = await retry_each(failed, replan=replan)
        if wait and retries:
            follower = Follower(client, dict.fromkeys(retries, ""), View())
            async with follower.following():
                await follower.until_ended()
            return report(follower.outcomes(), many=task_id is None, as_json=invocation.json, output=None, seconds=0)
    pairs = [{"id": new.id, "retry_of": old.id} for new, old in zip(retries, failed, strict=True)]
    invocation.reply(pairs if task_id is None else pairs[0], "\n".join(task.id for task in retries))
    if task_id is not None and not invocation.json:
        note(f"Follow it with: {invocation.suggest('watch', retries[0].id)}")
    return 0


def _selection(task_id: str | None, **flags: str | None) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value is not None}
    if (task_id is None) != bool(given):
        raise InputError("Name one task by its id, or many with --tenant, --playbook, --code or --since, but not both.")
    for name, value in given.items():
        if not value:  # An unset shell variable must not widen the match.
            raise InputError(f"--{name} cannot be empty.")
    return given | {name: options.time_of(f"--{name}", given[name]) for name in given.keys() & {"since", "until"}}


def _ask_first() -> None:
    from jitney.cli.batch.review_prompt import can_ask

    if not can_ask():
        raise InputError("Nothing was retried. Add --yes to retry them, or --dry-run to list them.")
    if not confirm("Retry them?"):
        raise JitneyError("Nothing was retried.")

"""`jitney submit` and `jitney watch`: tasks that a crew elsewhere runs."""

import asyncio
import time
from pathlib import Path

from jitney.cli.batch.follower import Follower
from jitney.cli.batch.inputs import read_tasks, show_dry_run
from jitney.cli.batch.results import report
from jitney.cli.display.live import EventJson, EventLines, Progress, Tree, View
from jitney.cli.display.text import count, note, on_terminal
from jitney.cli.exits import FAILED
from jitney.cli.files.writing import check_writable
from jitney.cli.invocation import Invocation
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission, submit_all
from jitney.client import Task
from jitney_core.tasks.status import TaskState

_REMINDER_SECONDS = 5.0


async def submit_to_crew(
    invocation: Invocation,
    given: Submission,
    file: Path | None,
    output: Path | None,
    hints: Hints,
    *,
    wait: bool,
    dry_run: bool,
) -> int:
    if output and not dry_run:
        check_writable(output, read_from=file)
    submissions = await read_tasks(invocation.settings, given, file, hints, runs_here=False)
    if dry_run:
        return show_dry_run(submissions, as_json=invocation.json)
    many, started = file is not None, time.monotonic()
    async with invocation.client() as client:
        tasks = [task async for batch in submit_all(client, submissions) for task in batch]
        if not wait:
            invocation.reply(
                [{"id": task.id} for task in tasks] if many else {"id": tasks[0].id},
                "\n".join(task.id for task in tasks),
            )
            return 0
        view = Progress(len(tasks)) if many and on_terminal() and not invocation.json else View()
        texts = {task: submission.request.text for task, submission in zip(tasks, submissions, strict=True)}
        follower = Follower(client, texts, view)
        reminder = asyncio.create_task(say_why_it_waits(invocation, tasks[0]))
        try:
            async with follower.following():
                await follower.until_ended()
        except asyncio.CancelledError:
            command = invocation.suggest("tasks") if many else invocation.suggest("watch", tasks[0].id)
            note(f"Stopped waiting for {count(len(tasks), 'task')}. The work goes on: {command}")
            raise
        finally:
            reminder.cancel()
    seconds = time.monotonic() - started
    return report(follower.outcomes(), many=many, as_json=invocation.json, output=output, seconds=seconds)


async def watch_task(invocation: Invocation, task_id: str) -> int:
    view = EventJson() if invocation.json else Tree(task_id) if on_terminal() else EventLines()
    async with invocation.client() as client:
        follower = Follower(client, {client.task(task_id): ""}, view)
        async with follower.following():
            await follower.until_ended()
    view.conclude()
    [outcome] = follower.outcomes()
    if invocation.json:
        return FAILED if outcome.failed else 0  # The last event holds the result.
    return report([outcome], many=False, as_json=False, output=None, seconds=0)


async def say_why_it_waits(invocation: Invocation, task: Task) -> None:
    """Without this, a crew that was never started looks just like a slow one."""
    await asyncio.sleep(_REMINDER_SECONDS)
    status = await task.status()
    if status.reason and status.state != TaskState.RUNNING and not status.state.final:
        advice = f" Start a crew with: {invocation.suggest('serve')}" if status.admitted_at is None else ""
        note(f"Task {task.id} waits. {status.reason}{advice}")

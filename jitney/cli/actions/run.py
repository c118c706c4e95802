"""`jitney run`: every role in this process, for as long as its tasks can make progress."""

import asyncio
import sys
import time
from contextlib import AsyncExitStack, ExitStack, redirect_stdout
from pathlib import Path

from rich.text import Text

from jitney.cli.batch.follower import Follower
from jitney.cli.batch.inputs import read_tasks, show_dry_run
from jitney.cli.batch.results import CARDS_ON_A_TERMINAL, report
from jitney.cli.batch.review_prompt import ask, can_ask
from jitney.cli.display.live import EventLines, Progress, Tree, View, transient
from jitney.cli.display.outcomes import Outcome, card
from jitney.cli.display.reviews import review_card
from jitney.cli.display.text import count, note, on_terminal, out, safe, show, show_json
from jitney.cli.files.writing import check_writable
from jitney.cli.invocation import Invocation, treat_sigterm_as_ctrl_c
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission, submit_all
from jitney.client import Client, Review, Task
from jitney.client.direct import open_back_ends
from jitney.client.direct.backlog import ends_of, unread_of
from jitney.loading import app_to_run
from jitney.roles import ROLES, run_roles
from jitney.stale_apps import forget_routable_apps
from jitney_core.errors import InputError
from jitney_core.settings import Settings
from jitney_core.tasks.requests import Request

_POLL_SECONDS = 0.02
_STALL_SECONDS = 10.0
_RECENT_TASKS = 1_000
_DEFAULT_FILES = [Path("tasks" + suffix) for suffix in (".csv", ".tsv", ".jsonl", ".json", ".txt", ".xlsx", ".ods")]


async def run_embedded(
    invocation: Invocation, given: Submission, file: Path | None, output: Path | None, hints: Hints, *, dry_run: bool
) -> int:
    is_bare = file is None and given == Submission(Request(confirmed=given.request.confirmed))
    if dry_run:
        file = _default_file() if is_bare else file
        submissions = await read_tasks(invocation.settings, given, file, hints, runs_here=True)
        return show_dry_run(submissions, as_json=invocation.json)
    if output:
        check_writable(output, read_from=_default_file() if is_bare else file)
    submissions = [] if is_bare else await read_tasks(invocation.settings, given, file, hints, runs_here=True)
    run = _Run(invocation, given, hints, many=is_bare or file is not None)
    with ExitStack() as stack:
        if invocation.json:
            stack.enter_context(redirect_stdout(sys.stderr))  # What the app prints must not spoil the JSON.
        follower = await run.work(submissions)
    if follower is None:
        note("Every task has ended, so there is nothing to finish.")
        if invocation.json:
            show_json([])
        return 0
    code = report(
        follower.outcomes(), many=run.many, as_json=invocation.json, output=output, seconds=run.seconds, seen=run.seen
    )
    if run.unanswered and not invocation.json:
        _show_unanswered(invocation, run.unanswered, after_gap=run.many or not on_terminal())
    if run.others_open:
        note(f"Left open from before: {count(run.others_open, 'task')}. To finish: {invocation.suggest('run')}")
    return code


class _Run:
    def __init__(self, invocation: Invocation, given: Submission, hints: Hints, *, many: bool) -> None:
        self._given = given
        self._hints = hints
        self._invocation = invocation
        self._drawn = on_terminal() and not invocation.json
        self._tasks: dict[Task, str] = {}
        self._unsubmitted = 0
        self.many = many
        self.seconds = 0.0
        self.unanswered: list[Review] = []
        self.seen: set[str] = set()
        self.others_open = 0

    async def work(self, submissions: list[Submission]) -> Follower | None:
        """With no submissions, it resumes the tasks that are open. None if there turns out to be nothing to do."""
        treat_sigterm_as_ctrl_c()
        self._unsubmitted, began_at = len(submissions), time.time()
        try:
            async with AsyncExitStack() as stack:
                client = await start_embedded(self._invocation.settings, stack, drawn=self._drawn)
                started = time.monotonic()
                await self._submit(client, submissions or await self._resume_open_tasks(client, began_at))
                if not self._tasks:
                    return None
                follower = await self._follow(client)
                self.seconds = time.monotonic() - started
                ours = {task.id for task in self._tasks}
                recent = await client.tasks(limit=_RECENT_TASKS + len(ours))
                self.others_open = sum(it.ended_at is None and it.id not in ours for it in recent)
                return follower
        except asyncio.CancelledError:
            note(self._how_to_resume(), "yellow")
            raise

    async def _resume_open_tasks(self, client: Client, began_at: float) -> list[Submission]:
        """Follow the open tasks. If there are none, return those of the default file."""
        known = await client.tasks(limit=sys.maxsize)
        for summary in reversed(known):
            if summary.ended_at is None or summary.ended_at >= began_at:
                self._tasks[client.task(summary.id)] = summary.text
        if self._tasks:
            return []
        if file := _default_file():
            return await read_tasks(self._invocation.settings, self._given, file, self._hints, runs_here=True)
        if not known:
            raise InputError("There is nothing to run. Give TEXT, --playbook, --skills or --file.")
        return []

    async def _submit(self, client: Client, submissions: list[Submission]) -> None:
        self._unsubmitted = len(submissions)
        texts = (submission.request.text for submission in submissions)
        async for batch in submit_all(client, submissions):
            self._tasks.update(zip(batch, texts, strict=False))
            self._unsubmitted -= len(batch)

    async def _follow(self, client: Client) -> Follower:
        view = self._view()
        follower = Follower(client, self._tasks, view)
        postponed: set[str] = set()
        asks = self._drawn and can_ask()
        async with follower.following():
            while reviews := await follower.until_blocked():
                review = next((review for review in reviews if review.id not in postponed), None)
                if not (asks and review):
                    self.unanswered = reviews
                    break
                outcomes = follower.outcomes()
                self._show_ended(outcomes)
                text = next(it.text for it in outcomes if it.id == review.task_id)
                # The request of a lone task has just been typed, and its confirmation is one line.
                if not await ask(client, review, text if self.many or review.kind != "confirm" else ""):
                    postponed.add(review.id)
        view.conclude()
        return follower

    def _show_ended(self, outcomes: list[Outcome]) -> None:
        """Answers that are ready need not wait behind a question."""
        if self.many and len(outcomes) <= CARDS_ON_A_TERMINAL:
            fresh = [outcome for outcome in outcomes if outcome.state.final and outcome.id not in self.seen]
            show(*map(card, fresh))
            self.seen.update(outcome.id for outcome in fresh)

    def _view(self) -> View:
        if self._drawn:
            return Progress(len(self._tasks)) if self.many else Tree(next(iter(self._tasks)).id)
        return View() if self.many or self._invocation.json else EventLines()

    def _how_to_resume(self) -> str:
        if self._unsubmitted and not self._tasks:
            return "Stopped before any task was known to be submitted. Run the same command again."
        resume = f"Stopped. To finish the open tasks from where they are: {self._invocation.suggest('run')}"
        if self._unsubmitted:
            return f"{resume}\nThe last {self._unsubmitted:,} rows of the file may not have been submitted."
        return resume


async def start_embedded(settings: Settings, stack: AsyncExitStack, *, drawn: bool) -> Client:
    """Every role runs until the stack is closed."""
    settings = settings.model_copy(update={"run_schedules": False})
    app = app_to_run(settings)
    if kept := await forget_routable_apps(settings, app.name):
        note(
            f"Text may be routed to the app {min(kept)!r}, which is not running, and wait for it. "
            "If that app is gone, cancel the open tasks and run again, or delete the state folder.",
            "yellow",
        )
    with ExitStack() as screen:
        if drawn:
            screen.enter_context(transient(safe(f"Starting {app.name}…", "dim")))
        running = await stack.enter_async_context(run_roles(app, ROLES, settings, embedded=True))
        # Answers and signals sent while nothing ran must count before anything is called open or blocked.
        await _until_caught_up(settings)
    return running.client


def _default_file() -> Path | None:
    return next(filter(Path.is_file, _DEFAULT_FILES), None)


def _show_unanswered(invocation: Invocation, reviews: list[Review], *, after_gap: bool) -> None:
    if after_gap:
        out.line()
    show(*map(review_card, reviews))
    first = reviews[0]
    answer = ("approve", first.id) if first.choices[0].verdict == "approved" else ("answer", first.id, "VALUE")
    show(Text("To go on: ") + safe(f"{invocation.suggest('reviews', *answer)} && {invocation.suggest('run')}", "bold"))
    if first.kind == "confirm":
        refusal = invocation.suggest("reviews", "reject", first.id)
        show(safe(f"To refuse: {refusal}. To confirm a task in advance, submit it with --yes.", "dim"))


async def _until_caught_up(settings: Settings) -> None:
    """Return once all that is on the bus now has been decided, or reading has stalled, as at the limit of tasks."""
    async with open_back_ends(settings) as (bus, store):
        ends = await ends_of(bus)
        before, progress_at = None, time.monotonic()
        while ends and time.monotonic() - progress_at < _STALL_SECONDS:
            unread = await unread_of(ends, bus, store)
            if not unread:
                return
            if unread != before:
                before, progress_at = unread, time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)

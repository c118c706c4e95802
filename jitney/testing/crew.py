"""An app's real services on scratch state, with its model scripted and any of its tools replaced."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from jitney.app import App
from jitney.client import Client, Task
from jitney.client.arguments import seconds_of
from jitney.client.sync import SyncClient, SyncReview, SyncTask
from jitney.operations.trial_settings import trial_settings
from jitney.roles import ROLES, run_roles
from jitney.testing.crash import Crash
from jitney.testing.model import Script, ScriptedModel
from jitney.testing.replacement import Replacement
from jitney.testing.time_skipping import TimeSkipper
from jitney_core.errors import DefinitionError, InputError, TaskError, nearest
from jitney_core.models import DEFAULT
from jitney_core.plans.declarations import name_of
from jitney_core.process.background import stop_tasks
from jitney_core.process.clock import Duration
from jitney_core.settings import Settings, load_settings
from jitney_core.settings.models import ModelSettings
from jitney_core.values import Json
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Proceed

T = TypeVar("T")

_TIMEOUT_SECONDS = 60.0
_POLL_SECONDS = 0.02
_REVIEW_CHECK_SECONDS = 0.25

_DEFAULTS = {"backoff_seconds": 0, "retention_seconds": 1e9}
"""Nothing expires, so that a test can read a result however much time it has skipped since."""
_PRICES = {"input_price", "output_price"}


class Crew:
    """A context manager. The fixture `jitney_crew` makes one, and closes it after the test."""

    def __init__(
        self,
        app: App,
        directory: str | os.PathLike[str],
        *,
        model: Script | None = None,
        replace: Mapping[Any, Callable[..., Any]] | None = None,
        crash_at: str | None = None,
        **settings: Any,
    ) -> None:
        """`replace` maps a tool, or its name, to what runs instead. Its checks, approval and ledger still apply."""
        self.model = ScriptedModel(() if model is None else model)
        self.calls: list[tuple[str, dict[str, Json]]] = []
        """Each time that a tool or its replacement ran, with its arguments."""
        self.client = SyncClient._opened_by(self._running)
        self._app = app
        self._is_scripted = model is not None
        with app.declared.active():
            named = {name_of("tool", tool): function for tool, function in (replace or {}).items()}
        self._replacements = {name: Replacement(name, it, app.tools.get(name)) for name, it in named.items()}
        self._directory = Path(directory).absolute()
        url = f"sqlite:///{self._directory}"
        self._given = _DEFAULTS | settings | {"bus": url, "store": url}
        self._crash = None if crash_at is None else Crash(crash_at, url)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.model)
            if self._crash:
                stack.enter_context(self._crash.armed())
            stack.enter_context(self.client)
            self._check_replacements()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if self._crash and not self._crash.tasks and error is None:  # Or the test would pass without its crash.
            step = self._crash.step
            raise AssertionError(f"Nothing crashed: no step {step!r} finished. {nearest(step, self._crash.seen)}")

    def run(self, text: str = "", **options: Any) -> Any:
        """Submit a task, with the arguments of `client.submit`, and return its `result`."""
        __tracebackhide__ = True
        return self.result(self.client.submit(text, **options))

    def result(self, task: SyncTask) -> Any:
        """Time is skipped while the task only waits, so sleeps end and timeouts pass. It waits for no review."""
        __tracebackhide__ = True
        deadline = time.time() + _TIMEOUT_SECONDS
        while time.time() < deadline:
            try:
                return self._on_loop(self._result_soon(task._target))
            except TaskError as error:
                raise _with_users_lines(error, task).with_traceback(None) from None
            except TimeoutError:
                reviews = self.client.reviews.list(task_id=task.id)
            if review := next((it for it in reviews if it.expires_at > self._time.now() + _TIMEOUT_SECONDS), None):
                advice = "To answer it, use crew.client.submit(...) and then crew.review(task)."
                raise AssertionError(f"The task waits for a person: {review.text} {advice}")
        status = task.status()
        raise TimeoutError(f"After {_TIMEOUT_SECONDS:g} s the task's state is {status.state}. {status.reason}")

    def skip(self, duration: Duration) -> None:
        """Let this much time pass. Each timer in it fires in turn, and the work that follows from it is finished."""
        if not 0 <= (seconds := seconds_of("time to skip", duration) or 0.0) < math.inf:
            raise InputError(f"The time to skip is {duration!r}. Give 0 or more.")
        try:
            self._on_loop(asyncio.wait_for(self._time.skip(seconds), _TIMEOUT_SECONDS))
        except TimeoutError:
            reason = f"After {_TIMEOUT_SECONDS:g} s the crew is still at work. Time is skipped only while no step runs."
            raise TimeoutError(reason) from None

    @property
    def now(self) -> datetime:
        """The crew's time, with all that has been skipped."""
        return datetime.fromtimestamp(self._time.now(), UTC)

    def review(self, task: SyncTask) -> SyncReview:
        """Wait until the task has a question for a person, and return the oldest."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            status = task.status()
            if reviews := self.client.reviews.list(task_id=task.id):
                return reviews[0]
            if status.state.final or time.monotonic() > deadline:
                raise AssertionError(f"Task {task.id!r} has no review. Its state: {status.state}. {status.reason}")
            time.sleep(_POLL_SECONDS)

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        thread, _ = self.client._reach()
        return thread.run(work)

    async def _result_soon(self, task: Task) -> Any:
        ending = asyncio.create_task(task.result(_REVIEW_CHECK_SECONDS))
        skipping = asyncio.create_task(self._time.skip_waits_of(task.id))
        try:
            await asyncio.wait([ending, skipping], return_when=asyncio.FIRST_COMPLETED)
            if ending.done():
                return ending.result()
            skipping.result()
        finally:
            await stop_tasks(ending, skipping)
        advice = "Submit it with crew.client.submit(...), send it the signal, and then call crew.result(task)."
        raise AssertionError(f"No time will end the task's wait. {(await task.status()).reason} {advice}")

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[Client]:
        settings, self._time = self._settings(), TimeSkipper()
        async with run_roles(self._app, ROLES, settings, embedded=True, interceptors=[self._intercept]) as running:
            assert running.supervisor is not None
            self._time.follow(running.supervisor.driver, running.bus, running.store)
            yield running.client

    def _settings(self) -> Settings:
        # The test's own settings are loaded with the rest, so that a fault in one is explained.
        settings = trial_settings(load_settings(**self._given), self._directory, **self._given)
        scripted = self.model.settings(provider="openai", api_key=None, requests_per_minute=None)
        scripted |= {"input_price": 0.0, "output_price": 0.0}  # It has no list price, and a money budget needs one.
        models = {
            name: model.model_copy(update=scripted | model.model_dump(include=_PRICES, exclude_none=True))
            for name, model in settings.models.items()
        }
        if self._is_scripted:
            models.setdefault(DEFAULT, ModelSettings(**scripted))
        return settings.model_copy(update={"models": models})

    def _check_replacements(self) -> None:
        if unknown := self._replacements.keys() - self._app.tools.keys():
            served = {tool.name for tool in self.client.tools.health()}  # From MCP servers and files too.
            for name in sorted(unknown - served):
                raise DefinitionError(f"There is no tool {name!r} to replace. {nearest(name, served)}")

    async def _intercept(self, call: CheckedCall, proceed: Proceed) -> object:
        name = call.contract.name
        self.calls.append((name, call.arguments))
        return await (self._replacements[name].run(call) if name in self._replacements else proceed())


def _with_users_lines(error: TaskError, task: SyncTask) -> TaskError:
    for event in task.journal():
        if event.kind == "step_failed" and event.data["step"] == error.step:
            error.add_note(event.data["failure"].get("traceback", ""))
    return error

"""A crash at a chosen step, at the worst moment: its code has made every call, and its result is not yet reported."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from jitney_workers import execution
from jitney_workers.agents import Agent
from jitney_workers.attempt import Attempt
from jitney_workers.calls.recorder import Recorder


class Crash:
    def __init__(self, step: str, bus: str) -> None:
        """`bus` tells this crew's workers from any others in the process."""
        self.step = step
        self.tasks: set[str] = set()
        """Those that have had their crash."""
        self.seen: set[str] = set()
        """The steps whose code has returned."""
        self._bus = bus

    @contextmanager
    def armed(self) -> Iterator[None]:
        run_code = execution._run_code

        async def run_then_crash(agent: Agent, calls: Recorder) -> object:
            result = await run_code(agent, calls)
            if calls.attempt.settings.bus == self._bus:
                await self._crash_if_due(calls.attempt)
            return result

        with patch.object(execution, "_run_code", run_then_crash):
            yield

    async def _crash_if_due(self, attempt: Attempt) -> None:
        self.seen.add(attempt.step)
        if attempt.step == self.step and attempt.task_id not in self.tasks and not attempt.interrupted:
            self.tasks.add(attempt.task_id)
            attempt.stop()  # It reports nothing, so the supervisor has to notice the loss for itself.
            await asyncio.Event().wait()

"""When a step that cannot go on is unwound, so that it gives up its slot.

There are two cases:

- The gate has parked a call, as for a pause or an approval. Calls in flight finish, and only questions and waits may
  start. Then the attempt is handed back.
- The agent has asked to wait. Its other branches go on making calls, since what it waits for may depend on them. The
  attempt is handed back as idle once nothing is left but waits.
"""

import asyncio
from typing import Any, NoReturn

from jitney_core.tasks.calls import Failure
from jitney_workers.attempt import Attempt
from jitney_workers.calls.branches import is_at_work, race_in

_TURNS = 3
"""The turns of the loop that it takes for the end of one task to wake the task that awaits it."""
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 10.0
"""How long a branch that makes no call may keep the slot of a step that waits."""
_ADVICE = (
    "A step that waits is unwound and run again, which only a recorded race survives. "
    "Use ctx.first, as in ctx.first(answer=ctx.ask(...), late=ctx.sleep(60))."
)


class Unwinding:
    def __init__(self, attempt: Attempt) -> None:
        self.park_reason: str | None = None
        self.waits_on_loop = False
        """False for a plain `def` agent, whose task only waits for its thread."""
        self.branches: set[asyncio.Task[Any]] = set()
        self._attempt = attempt
        self._parked: set[asyncio.Task[Any]] = set()
        self._waiting: dict[asyncio.Task[Any], tuple[str, asyncio.Future[bytes]]] = {}
        self._next_look: asyncio.Handle | None = None
        self._gave_up_a_wait = False

    def note_task(self, task: asyncio.Task[Any]) -> None:
        """A new task is a branch if the agent's own code has started it, and not a call on its behalf."""
        attempt, starter = self._attempt, asyncio.current_task()
        if starter and starter not in attempt.callers and (starter is attempt.code or starter in self.branches):
            self.branches.add(task)
            task.add_done_callback(self.branches.discard)

    async def park(self, reason: str) -> NoReturn:
        """Wait to be cancelled with the rest of the step."""
        if self.park_reason is None:
            self.park_reason = reason
        caller = current_task()
        self._parked.add(caller)
        self.consider()
        try:
            await asyncio.get_running_loop().create_future()
        finally:
            self._parked.discard(caller)
        raise AssertionError("Nothing resolves that future.")

    async def wait(self, reason: str, ruling: asyncio.Future[bytes]) -> bytes:
        """Wait for the ruling, or to be cancelled with the rest of the step."""
        caller = current_task()
        self._waiting[caller] = reason, ruling
        self.consider()
        try:
            return await ruling
        finally:
            del self._waiting[caller]

    def note_cancelled_wait(self) -> None:
        self._gave_up_a_wait = True

    def check_no_wait_was_cancelled(self) -> None:
        """The agent may still return or raise. But a replay could take the other path, and make other calls."""
        if self._gave_up_a_wait or any(ruling.cancelled() for _, ruling in self._waiting.values()):
            self._fail("The agent cancelled a wait, and went on.")

    def consider(self) -> None:
        """Call this whenever a call has ended, or has begun to wait."""
        if self.park_reason is not None or self._waiting:
            loop = asyncio.get_running_loop()
            if self._next_look:
                self._next_look.cancel()
            # Not at once, since a call that has just ended may go straight on to another.
            self._next_look = loop.call_soon(self._look, loop.time(), _TURNS if self._waiting else 0)

    def _look(self, since: float, turns: int) -> None:
        attempt, loop = self._attempt, asyncio.get_running_loop()
        reasons = {caller: reason for caller, (reason, ruling) in self._waiting.items() if not ruling.done()}
        if reasons:
            self.check_no_wait_was_cancelled()
        if attempt.ended or not attempt.callers <= self._parked.union(reasons):
            return
        if turns:
            self._next_look = loop.call_soon(self._look, since, turns - 1)
            return
        others = set[asyncio.Task[Any]]()
        if reasons and self.waits_on_loop and attempt.code:
            others = {attempt.code, *self.branches} - attempt.callers
        at_work = {branch for branch in others if is_at_work(branch)}
        if at_work and self.park_reason is None and loop.time() < since + _PATIENCE_SECONDS:
            self._next_look = loop.call_later(_POLL_SECONDS, self._look, since, _TURNS)
        elif race := min(filter(None, map(race_in, [*reasons, *others - at_work])), default=None):
            self._fail(f"The agent waits inside {race}.")
        elif self.park_reason is not None:
            attempt.hand_back(self.park_reason)
        elif reasons:
            attempt.hand_back(next(iter(reasons.values())), idle=True)

    def _fail(self, what: str) -> None:
        self._attempt.fail(Failure("invalid_definition", f"{what} {_ADVICE}", final=True))


def current_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task

"""The attempts that a worker holds, from their assignment to their final report.

- Orders may repeat or overtake each other. An attempt runs only if no order has named it, or a later one, before.
- A slot is free before the final report is published, so the supervisor may refill it at once.
- An attempt is held until that report is published, so the supervisor never takes it for lost.
- A long attempt says again that it has started. If a restored store has forgotten it, the supervisor then stops it.
"""

import asyncio
import contextvars
import copy
from collections import OrderedDict
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import suppress
from typing import Any

import structlog

from jitney_core.crew.call_waits import CallWaits
from jitney_core.errors import ServiceError, Unreachable, nearest
from jitney_core.process.background import Background, stop_tasks
from jitney_core.tasks.calls import Failure
from jitney_core.wire import AgentMessage, GateAnswer, Presence, Recall, Stop
from jitney_workers.agents import Agent
from jitney_workers.attempt import Attempt
from jitney_workers.calls.recorder import Recorder
from jitney_workers.execution import execute
from jitney_workers.reports import Reports, WorkerResources
from jitney_workers.slots import Slots

_log = structlog.get_logger()

_STEPS_REMEMBERED = 50_000
_UNWIND_SECONDS = 1.0
_REMIND_SECONDS = 30.0
_STOPPING = "its worker is stopping"
_RECALLED = "it was recalled"

_Step = tuple[str, str]


class AttemptPool:
    def __init__(self, agents: Sequence[Agent], resources: WorkerResources, background: Background) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._resources = resources
        self._background = background
        self._slots = Slots((agent.spec for agent in agents), resources.settings.ageing_seconds)
        self._held: dict[_Step, list[Attempt]] = {}
        self._latest: OrderedDict[_Step, int] = OrderedDict()
        self._recorders: dict[Attempt, Recorder] = {}
        self._runs: dict[Attempt, asyncio.Task[None]] = {}
        self._reminders: dict[Attempt, asyncio.TimerHandle] = {}
        self._waits = CallWaits()
        self._draining = False
        self._emptied = asyncio.Event()
        self._variables = contextvars.copy_context()

    def assign(self, message: AgentMessage) -> None:
        assignment = message.assignment
        step = (message.task_id, assignment.step)
        if not self._observe(step, assignment.attempt):
            return
        attempt = Attempt(message, self._resources, self._interrupted)
        self._held.setdefault(step, []).append(attempt)
        self._recorders[attempt] = Recorder(attempt)
        if self._draining:
            attempt.hand_back(_STOPPING)
        elif assignment.agent not in self._agents:
            reason = f"This worker has no agent {assignment.agent!r}. {nearest(assignment.agent, self._agents)}"
            attempt.fail(Failure("unknown_agent", reason))
        elif self._slots.take(attempt):
            self._start(attempt)
        else:
            self._spawn(attempt.reports.send(queued=True))

    def stop(self, task_id: str, order: Stop) -> None:
        self._observe((task_id, order.step), order.attempt)
        for attempt in self._held.get((task_id, order.step), ()):
            if attempt.number <= order.attempt:
                attempt.stop()
                if order.interrupt_writes:
                    self._recorders[attempt].interrupt_writes()

    def recall(self, task_id: str, order: Recall) -> None:
        self._observe((task_id, order.step), order.attempt)
        if (attempt := self._find(task_id, order.step, order.attempt)) is None:
            self._spawn(Reports(self._resources, task_id, order.step, order.attempt).send(handed_back=_RECALLED))
        elif attempt in self._slots.queue:
            attempt.hand_back(_RECALLED)

    def reorder(self, task_id: str, priority: int) -> None:
        for attempt in self._attempts():
            if attempt.task_id == task_id:
                attempt.priority = priority

    def answer_gate(self, task_id: str, answer: GateAnswer) -> None:
        if attempt := self._find(task_id, answer.step, answer.attempt):
            self._recorders[attempt].gate.answer(answer.request_id, answer.ruling)

    def describe(self, presence: Presence) -> None:
        presence.agents.extend(self._slots.loads())
        presence.held.extend(sorted(attempt.digest for attempt in self._attempts()))
        self._waits.describe(presence)

    def drain(self) -> None:
        """Start nothing more."""
        self._draining = True
        for attempt in list(self._slots.queue):
            attempt.hand_back(_STOPPING)

    def hand_all_back(self) -> None:
        for attempt in self._attempts():
            attempt.hand_back(_STOPPING)

    async def emptied(self, timeout_seconds: float) -> bool:
        """Wait until no attempt is held. False if the time runs out first."""
        try:
            async with asyncio.timeout(timeout_seconds):
                while self._held:
                    self._emptied.clear()
                    await self._emptied.wait()
        except TimeoutError:
            return False
        return True

    async def close(self) -> None:
        """Abandon whatever is left."""
        for attempt in self._attempts():
            attempt.stop()
            self._recorders[attempt].interrupt_writes()
        await stop_tasks(*self._runs.values())

    def _observe(self, step: _Step, number: int) -> bool:
        """Note an attempt that an order names. True if it is the step's newest, which also stops the earlier ones."""
        held = self._held.get(step, ())
        if number <= self._latest.get(step, -1) or (held and number <= held[-1].number):
            return False
        self._latest[step] = number
        self._latest.move_to_end(step)
        if len(self._latest) > _STEPS_REMEMBERED:
            self._latest.popitem(last=False)
        for earlier in held:
            earlier.stop()
        return True

    def _start(self, attempt: Attempt) -> None:
        self._runs[attempt] = self._spawn(self._run(attempt, self._recorders[attempt]))

    async def _run(self, attempt: Attempt, calls: Recorder) -> None:
        self._waits.work_for(attempt.task_id, attempt.step, attempt.number)
        self._remind_later(attempt)
        try:
            if attempt.assignment.suspect:  # If it kills this process, the supervisor must know that it had begun.
                await attempt.reports.send(started=True)
            await execute(self._agents[attempt.assignment.agent], calls)
        finally:
            del self._runs[attempt]
            self._reminders.pop(attempt).cancel()
        if self._resources.is_aborting():
            return
        for promoted in self._slots.free(attempt):
            if not promoted.assignment.suspect:
                self._spawn(promoted.reports.send(started=True))
            self._start(promoted)
        if not attempt.interrupted:
            await self._finish(attempt)

    def _remind_later(self, attempt: Attempt) -> None:
        async def remind() -> None:
            with suppress(Unreachable):  # The worker has closed its bus.
                await attempt.reports.send(started=True)
            if attempt in self._runs and not attempt.interrupted:
                self._remind_later(attempt)

        self._reminders[attempt] = asyncio.get_running_loop().call_later(_REMIND_SECONDS, lambda: self._spawn(remind()))

    def _interrupted(self, attempt: Attempt) -> None:
        if attempt in self._slots.queue:
            self._slots.queue.remove(attempt)
        self._spawn(self._unwind(attempt))

    async def _unwind(self, attempt: Attempt) -> None:
        if run := self._runs.get(attempt):
            await asyncio.wait([run], timeout=_UNWIND_SECONDS)  # Code that takes longer is left to linger.
        await self._finish(attempt)

    async def _finish(self, attempt: Attempt) -> None:
        try:
            await self._recorders[attempt].writes_ended()
            if attempt.final:
                await attempt.reports.send(**attempt.final)
        except ServiceError as error:  # No longer held, the attempt will be found lost and run again.
            _log.warning("a large report was not sent", task=attempt.task_id, step=attempt.step, reason=str(error))
        finally:
            del self._recorders[attempt]
            if attempt not in self._runs:
                _drop_values(attempt)
            step = (attempt.task_id, attempt.step)
            self._held[step].remove(attempt)
            if not self._held[step]:
                del self._held[step]
            if not self._held:
                self._emptied.set()

    def _find(self, task_id: str, step: str, number: int) -> Attempt | None:
        return next((attempt for attempt in self._held.get((task_id, step), ()) if attempt.number == number), None)

    def _attempts(self) -> Iterator[Attempt]:
        return (attempt for attempts in self._held.values() for attempt in attempts)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        # One step often starts the next, which must not inherit its context variables.
        return self._variables.run(self._background.spawn, work)


def _drop_values(attempt: Attempt) -> None:
    """An attempt is in reference cycles, and a few large inputs are too few objects to start a garbage collection."""
    attempt.assignment.ClearField("input")
    attempt.assignment.ClearField("checkpoints")
    attempt.assignment = copy.deepcopy(attempt.assignment)  # A message keeps the memory of its cleared fields.

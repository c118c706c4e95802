"""Metrics, counted from committed events. No label holds a task, tenant or user, or a name that was never declared."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from jitney_core.crew.degradation import Level
from jitney_core.process.metrics import OTHER, Histogram, Metric
from jitney_core.tasks import events
from jitney_core.tasks.calls import Usage
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.state import Task
from jitney_supervisor.decisions.interface import Census, Decision
from jitney_supervisor.shell.driver import Driver

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1_800, 7_200)
_ROUNDS = (1, 2, 3, 5, 8, 13, 21, 50)


class Meter:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._tasks = Metric("counter", "tasks", "Tasks that ended.", "outcome", "playbook")
        self._degraded = Metric("counter", "degraded_tasks", "Tasks that ended with less than normal service.", value=0)
        self._task_seconds = Histogram("task_seconds", "From admission to the end.", _SECONDS, "playbook")
        self._step_seconds = Histogram("step_seconds", "Of the attempt that finished a step.", _SECONDS, "agent")
        self._attempt_failures = Metric("counter", "attempt_failures", "Attempts that failed or were lost.", "code")
        self._rounds = Histogram("model_rounds", "Model calls in a step that made any.", _ROUNDS, "agent")
        self._tokens = Metric("counter", "tokens", "Tokens that model calls used.", "direction", "model")
        self._money = Metric("counter", "model_cost", "What model calls cost.", "model")
        self._call_seconds = Histogram("call_seconds", "Model, tool and memory calls.", _SECONDS, "kind", "name")
        self._tool_errors = Metric("counter", "tool_errors", "Tool calls that ended in an error.", "tool", "code")
        self._reviews = Metric("counter", "reviews", "Reviews that were opened.", "kind")
        self._dead_letters = Metric("counter", "dead_letters", "Records that were refused.", value=0)
        self._model_calls: WeakKeyDictionary[Task, Counter[str]] = WeakKeyDictionary()
        """By step. The keys are weak, since a task that another supervisor takes never ends here."""
        self._counters: dict[type, Callable[[Task, Any], None]] = {
            events.Ended: self._ended,
            events.StepSucceeded: self._step_ended,
            events.StepExpanded: self._step_ended,
            events.StepFailed: self._step_failed,
            events.AttemptFailed: lambda _, event: self._attempt_failures.add((event.failure.code,)),
            events.AttemptLost: lambda *_: self._attempt_failures.add(("attempt_lost",)),
            events.CallRecorded: self._called,
            events.ReviewOpened: lambda _, event: self._reviews.add((event.question.kind,)),
            events.TokensSpent: lambda _, event: self._spent(OTHER, event.usage),
        }

    def observe(self, change: PartitionChange, decision: Decision) -> None:
        for changed in change.tasks:
            for event in changed.events:
                if count := self._counters.get(type(event)):
                    count(changed.task, event)
        if change.dead_letters:
            self._dead_letters.add((), len(change.dead_letters))

    async def collect(self) -> list[Metric | Histogram]:
        counted = [it for it in vars(self).values() if isinstance(it, Metric | Histogram)]
        census = await self._driver.census()
        skipped = Metric("counter", "skipped_runs", "Times of a schedule that got no run.", "schedule")
        for name, count in census.skipped_runs.items():
            skipped.add((name,), count)
        return [*counted, skipped, *self._gauges(census)]

    def _gauges(self, census: Census) -> list[Metric]:
        waiting = Metric("gauge", "waiting_steps", "Steps that are ready, and have no worker yet.", "skill")
        running = Metric("gauge", "running_steps", "Steps that workers hold.", "skill")
        declared = self._driver.decision.catalogue.skills
        for gauge, counts in ((waiting, census.queued), (running, census.running)):
            for skill in {*declared, *counts}:
                gauge.add((skill if skill in declared else OTHER,), counts[skill])
        levels = Metric("gauge", "degraded", "1 while this level of degradation holds.", "level")
        for level in Level:
            levels.add((str(level.value),), level in census.levels)
        return [
            waiting,
            running,
            levels,
            Metric("gauge", "open_tasks", "Tasks that have not ended.", value=census.open_tasks),
            Metric("gauge", "dormant_tasks", "Open tasks that only wait, out of memory.", value=census.dormant_tasks),
            Metric("gauge", "open_reviews", "Questions that open tasks have for a person.", value=census.open_reviews),
            Metric("gauge", "partitions", "Partitions that this supervisor owns.", value=census.partitions),
        ]

    def _ended(self, task: Task, event: events.Ended) -> None:
        if task.request.beside:
            return
        playbook = task.planned.playbook if task.planned else ""
        self._tasks.add((event.state.value, playbook))
        self._task_seconds.observe((playbook,), (task.ended_at or 0) - (task.admitted_at or 0))
        if task.degraded:
            self._degraded.add()

    def _step_ended(self, task: Task, event: events.StepEvent) -> None:
        step = task.steps.get(event.step)
        if step and step.assigned and step.started_at and not (step.children and type(event) is events.StepSucceeded):
            agent = (step.assigned.winner.agent,)
            self._step_seconds.observe(agent, self._driver.decision.at - step.started_at)
            if task in self._model_calls and (rounds := self._model_calls[task].pop(step.id, 0)):
                self._rounds.observe(agent, rounds)

    def _step_failed(self, task: Task, event: events.StepFailed) -> None:
        if (step := task.steps.get(event.step)) and not step.children:  # A failure climbs, and counts once.
            self._attempt_failures.add((event.failure.code,))
            self._step_ended(task, event)

    def _called(self, task: Task, event: events.CallRecorded) -> None:
        call, name = event.call, event.call.name
        if call.kind == "model":
            name = call.details.get("model", name)
            self._model_calls.setdefault(task, Counter())[event.step] += 1
            if call.usage:
                self._spent(name, call.usage)
        elif call.kind == "tool":
            name = name if name in self._driver.decision.catalogue.tools else OTHER
            if call.error:
                self._tool_errors.add((name, call.error.code))
        elif call.kind != "memory":
            return
        self._call_seconds.observe((call.kind, name), call.seconds)

    def _spent(self, model: str, usage: Usage) -> None:
        self._tokens.add(("input", model), usage.input_tokens)
        self._tokens.add(("output", model), usage.output_tokens)
        self._money.add((model,), usage.money)

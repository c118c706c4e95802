"""A task's events become the spans of one trace. They hold names, codes and counts, and none of the task's data.

process tasks               the task, under its producer's span
  plan                      from admission to the plan
  invoke_agent NAME         one attempt at one step
    chat, execute_tool, …   one call
  review                    the wait for a person
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from jitney_core.process.tracing import SpanContext, task_context
from jitney_core.settings import Settings
from jitney_core.tasks import events
from jitney_core.tasks.calls import CallKind, Checkpoint
from jitney_core.tasks.status import TaskState

Attributes = dict[str, str | int | float | bool]


@dataclass(slots=True)
class Span:
    name: str
    context: SpanContext
    parent: SpanContext | None
    start: float
    attributes: Attributes = field(default_factory=dict)
    kind: Literal["INTERNAL", "CLIENT", "CONSUMER"] = "INTERNAL"
    end: float = 0.0
    error: str = ""

    def ended(self, at: float, error: str = "") -> "Span":
        self.end, self.error = max(at, self.start), error
        return self


class Trace:
    def __init__(self, task_id: str, settings: Settings) -> None:
        self.length = 0
        """How many events it has been given."""
        self._task_id = task_id
        self._settings = settings
        self._root: Span | None = None
        self._planning: Span | None = None
        self._attempts: dict[str, Span] = {}
        self._calls: dict[str, dict[str, Span]] = {}
        """By step: those that the gate allowed, and that have not been recorded."""
        self._reviews: dict[str, Span] = {}

    @property
    def is_open(self) -> bool:
        return not (self._root and self._root.end)

    def add(self, event: events.TaskEvent, at: float) -> list[Span]:
        """The spans that this event ends."""
        self.length += 1
        if isinstance(event, events.Admitted):
            self._admit(event, at)
        spans = list(self._spans(self._root, event, at)) if self._root else []
        return [span for span in spans if span.context.sampled]

    def _admit(self, event: events.Admitted, at: float) -> None:
        request, settings = event.request, self._settings
        context = task_context(self._task_id, at, request.traceparent, settings.telemetry.sample)
        topic = f"{settings.namespace}.tasks"
        attributes: Attributes = {
            "messaging.system": settings.bus.partition(":")[0],
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": topic,
            "messaging.destination.partition.id": str(event.origin[0]),
            "messaging.message.id": self._task_id,
            "jitney.task.id": self._task_id,
            "jitney.tenant": request.tenant,
        }
        if settings.bus.startswith("kafka:"):
            attributes["messaging.kafka.offset"] = event.origin[1]
        if request.conversation:
            attributes["gen_ai.conversation.id"] = request.conversation
        parent = SpanContext.parse(request.traceparent)
        self._root = Span(f"process {topic}", context, parent, at, attributes, "CONSUMER")
        self._planning = Span("plan", context.child("plan"), context, at)

    def _spans(self, root: Span, event: events.TaskEvent, at: float) -> Iterator[Span]:
        match event:
            case events.Planned() if self._planning:
                root.attributes["jitney.playbook"] = event.playbook
                self._planning.attributes["jitney.steps"] = len(event.plan.steps)
                yield self._planning.ended(at)
                self._planning = None
            case events.StepAssigned():
                self._attempts[event.step] = _attempt_span(root.context, event, at)
            case events.CallAllowed() if attempt := self._attempts.get(event.step):
                span = _call_span(attempt.context, event.call_id, event.call_kind, event.name, at)
                self._calls.setdefault(event.step, {})[event.call_id] = span
            case events.CallRecorded() if not root.end:
                self._calls.get(event.step, {}).pop(event.call.call_id, None)
                yield self._recorded_span(root.context.child(event.step, event.attempt), event.call, at)
            case events.StepSucceeded() | events.StepExpanded():
                yield from self._end_attempt(event.step, at, "")
            case events.StepHandedBack():
                yield from self._end_attempt(event.step, at, "", outcome="handed_back")
            case events.AttemptLost():
                yield from self._end_attempt(event.step, at, "attempt_lost")
            case events.AttemptFailed() | events.StepFailed() | events.SetBack():
                yield from self._end_attempt(event.step, at, event.failure.code)
            case events.ReviewOpened():
                attributes: Attributes = {"jitney.step": event.step, "jitney.review.kind": event.question.kind}
                context = root.context.child("review", event.review)
                self._reviews[event.review] = Span("review", context, root.context, at, attributes)
            case events.ReviewAnswered() if review := self._reviews.pop(event.review, None):
                review.attributes["jitney.review.verdict"] = event.answer.verdict
                yield review.ended(at)
            case events.Ended():
                yield from self._end(root, event, at)

    def _end_attempt(self, step: str, at: float, error: str, outcome: str = "") -> Iterator[Span]:
        for call in self._calls.pop(step, {}).values():
            yield call.ended(at, "interrupted")
        if attempt := self._attempts.pop(step, None):
            attempt.attributes["jitney.outcome"] = outcome or ("failed" if error else "succeeded")
            yield attempt.ended(at, error)

    def _end(self, root: Span, event: events.Ended, at: float) -> Iterator[Span]:
        for step in list(self._attempts):
            yield from self._end_attempt(step, at, "", outcome="cancelled")
        error = "" if event.state in (TaskState.SUCCEEDED, TaskState.CANCELLED) else event.code
        if self._planning:
            yield self._planning.ended(at, error)
        while self._reviews:
            yield self._reviews.popitem()[1].ended(at)
        root.attributes["jitney.outcome"] = event.state.value
        yield root.ended(at, error)

    def _recorded_span(self, attempt: SpanContext, call: Checkpoint, at: float) -> Span:
        span = _call_span(attempt, call.id, call.kind, call.name, at - call.seconds)
        if call.kind == "model" and (model := self._settings.models.get(call.details.get("model", call.name))):
            span.name = f"chat {model.name}"
            span.attributes |= {"gen_ai.provider.name": model.provider, "gen_ai.request.model": model.name}
        if call.usage:
            span.attributes["gen_ai.usage.input_tokens"] = call.usage.input_tokens
            span.attributes["gen_ai.usage.output_tokens"] = call.usage.output_tokens
        return span.ended(at, call.error.code if call.error else "")


def _attempt_span(task: SpanContext, event: events.StepAssigned, at: float) -> Span:
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": event.winner.agent,
        "jitney.step": event.step,
        "jitney.attempt": event.attempt,
        "jitney.worker": event.winner.worker,
    }
    return Span(f"invoke_agent {event.winner.agent}", task.child(event.step, event.attempt), task, at, attributes)


def _call_span(attempt: SpanContext, call_id: str, kind: CallKind, name: str, start: float) -> Span:
    span = Span(f"memory {name}" if kind == "memory" else kind, attempt.child(call_id), attempt, start)
    if kind == "model":
        span.name, span.kind = f"chat {name}", "CLIENT"
        span.attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": name}
    elif kind == "tool":
        span.name = f"execute_tool {name}"
        span.attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
        }
    return span

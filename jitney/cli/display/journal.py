"""A task's events as plain lines, for a pipe or a log."""

import time

from rich.text import Text

from jitney.cli.display.text import count, joined, one_line
from jitney_core.tasks import events
from jitney_core.tasks.awaited import summarise
from jitney_core.tasks.calls import Checkpoint


def event_line(at: float, event: events.TaskEvent) -> Text | None:
    """None for an event that is only bookkeeping."""
    words = _describe(event)
    if not words:
        return None
    subject = event.step if isinstance(event, events.StepEvent) else "task"
    return joined(Text(time.strftime("%H:%M:%S", time.localtime(at))), one_line(f"{subject}: {words}", limit=500))


def _describe(event: events.TaskEvent) -> str:
    match event:
        case events.Admitted():
            return "admitted"
        case events.Planned():
            return f"planned in {count(len(event.plan.steps), 'step')}. {event.reason}"
        case events.Routed() | events.PlanRevised() | events.Consulted():
            return f"{event.kind.replace('_', ' ')}. {event.reason}"
        case events.SetBack():
            return f"calls for a replan. {event.failure.message}"
        case events.FeedbackGiven():
            return f"scored {event.score:g}. {event.comment}".strip()
        case events.PlanningWaits() | events.StepWaiting():
            return f"waiting. {event.reason}"
        case events.CancelRequested() | events.Paused() | events.Resumed():
            return f"{event.kind.replace('_', ' ')}. {event.reason}".removesuffix(". ")
        case events.PriorityChanged():
            return f"priority is now {event.priority}"
        case events.HistoryLost():
            return "the store lost data, so its writes are in doubt"
        case events.Undoing():
            return f"undoing {count(len(event.calls), 'write')}. {event.outcome.message}"
        case events.UndoFailed():
            return f"could not undo its write. {event.failure.message}"
        case events.StepAssigned():
            return f"assigned to {event.winner.agent}" + (f", attempt {event.attempt}" if event.attempt > 1 else "")
        case events.CallRecorded():
            return _describe_call(event.call)
        case events.ReviewOpened():
            return f"awaits review {event.review}. {event.question.text}"
        case events.ReviewAnswered():
            return f"review {event.answer.verdict}" + (f" by {event.answer.by}" if event.answer.by else "")
        case events.MessageHeard():
            return f"message {event.message}: {event.outcome.replace('_', ' ')}. {event.reason}"
        case events.HandedOff():
            return f"{event.agent} handed off to {event.to}. {event.reason}"
        case events.SignalReceived():
            return f"got signal {event.name}" + (f" from {event.by}" if event.by else "")
        case events.SignalDiscarded():
            return f"discarded a signal. {event.reason}"
        case events.WaitBegan():
            return f"waiting. {summarise(list(event.options.values()))}"
        case events.WaitEnded():
            return f"its wait {'timed out' if event.winner.timed_out else 'is over'} ({event.winner.label})"
        case events.StepHandedBack() | events.AttemptLost():
            return f"will run again. {event.reason}"
        case events.AttemptFailed():
            return f"will be retried. {event.failure.message}"
        case events.StepFannedOut():
            return f"runs for {count(len(event.items), 'item')}"
        case events.StepExpanded():
            return f"expanded into {count(len(event.plan.steps), 'step')}"
        case events.StepSucceeded():
            return "succeeded"
        case events.StepSkipped():
            return f"skipped. {event.reason}"
        case events.StepFailed():
            return f"failed{', which is tolerated' if event.tolerated else ''}. {event.failure.message}"
    return ""


def _describe_call(call: Checkpoint) -> str:
    details, why = call.details, call.error.message if call.error else ""
    if call.kind == "wait":
        return ""  # The end of the wait has a line of its own.
    if "reused" in details:
        source = f"task {details['reused']}" if details["reused"] else "a client's own call"
        return f"reused the result of {source} for {call.name}"
    if call.error and call.wrote:
        return f"{call.name} may have written. {why}"
    if details.get("not_called") or details.get("withheld"):
        return f"not called: {call.name}. {why}".strip()
    if call.kind == "tool" and "verdict" in details:
        return f"gave up on {call.name}. {why}" if call.error else f"a person gave the result of {call.name}"
    return f"called {call.name}" + (f", which failed. {why}" if call.error else "")

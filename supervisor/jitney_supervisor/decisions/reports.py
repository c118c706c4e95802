"""What workers say about the steps that they hold."""

import msgspec

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.plans.model import PlanSpec
from jitney_core.plans.parsing import parse_plan
from jitney_core.tasks import events
from jitney_core.tasks.calls import Checkpoint, Failure, GateRequest, Handoff, Note
from jitney_core.tasks.reviews import Question
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.wire import AgentMessage, GateAnswer, Report, Stop
from jitney_supervisor.decisions import gate, repeats, reviews, steps, waiting
from jitney_supervisor.decisions.conversations import handoffs
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling import yielding

_decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode
_decode_gate_request = msgspec.json.Decoder(GateRequest).decode


def hear(state: State, task: Task, message: AgentMessage) -> None:
    report = message.report
    what, step = report.WhichOneof("what"), task.steps.get(report.step)
    if step and what == "doubt":
        reviews.ask(state.tasks, state.settings, step, msgspec.json.decode(report.doubt, type=Question))
    elif what == "settled":
        reviews.hear_settled(state.tasks, state.outbox, task, msgspec.json.decode(report.settled, type=reviews.Settled))
    elif step and _is_current(step, report.attempt, message.sender_id):
        _hear_current(state, step, report)
    elif step and what == "checkpoint":
        _hear_late(state, step, report.attempt, _decode_checkpoint(report.checkpoint))
    elif what in ("gate_request", "started") and (worker := state.fleet.workers.get(message.sender_id)):
        state.outbox.tell(worker.address, task, AgentMessage(stop=Stop(step=report.step, attempt=report.attempt)))


def _is_current(step: Step, attempt: int, worker: str) -> bool:
    """Only the latest attempt may act: a worker that lost its lease can still report late."""
    assigned = step.assigned
    return (
        step.phase is Phase.RUNNING
        and assigned is not None
        and (assigned.attempt, assigned.winner.worker) == (attempt, worker)
    )


def _hear_current(state: State, step: Step, report: Report) -> None:
    task = step.task
    match report.WhichOneof("what"):
        case "succeeded":
            state.fleet.observe(step, True, state.now)
            steps.succeed(state, step, values.decode(report.succeeded))
        case "checkpoint":
            call = _decode_checkpoint(report.checkpoint)
            if (report.attempt, call.id) not in step.calls.counted:
                state.tasks.record(task, events.CallRecorded(step.id, report.attempt, call))
        case "gate_request":
            request = _decode_gate_request(report.gate_request)
            ruling = msgspec.json.encode(gate.rule(state, step, request))
            answer = GateAnswer(step=step.id, attempt=report.attempt, request_id=request.id, ruling=ruling)
            state.outbox.tell(state.fleet.slots[step].agent.worker.address, task, AgentMessage(gate_answer=answer))
        case "queued" if not step.queued:
            state.tasks.record(task, events.StepQueued(step.id))
        case "started" if step.queued:
            yielding.note_start(state.fleet.slots[step], state.queue, state.now)
            state.tasks.record(task, events.StepStarted(step.id))
        case "failed":
            steps.fail_attempt(state, step, msgspec.json.decode(report.failed, type=Failure))
        case "expanded":
            _expand(state, step, report)
        case "handed_off":
            _hand_off(state, step, report)
        case "handed_back" if report.idle:
            waiting.hear_idle(state, step, shorten(report.handed_back))
        case "handed_back":
            reason = shorten(report.handed_back)
            state.tasks.record(task, events.StepHandedBack(step.id, reason, state.fleet.slots[step].wait))
        case "note":
            note = msgspec.json.decode(report.note, type=Note)
            if note.id not in step.calls.notes and len(step.calls.notes) < limits.CALLS_PER_STEP:
                state.tasks.record(task, events.Noted(step.id, note))


def _expand(state: State, step: Step, report: Report) -> None:
    state.fleet.observe(step, True, state.now)
    try:
        written = values.decode(report.expanded)
        app = written.pop("app", "") if isinstance(written, dict) else ""  # The worker adds it, and no user writes it.
        plan = msgspec.structs.replace(parse_plan(written), app=app)
    except (DefinitionError, InputError) as error:
        steps.fail(state, step, Failure("bad_plan", str(error), True))
    else:
        _enter(state, step, plan, report)


def _hand_off(state: State, step: Step, report: Report) -> None:
    state.fleet.observe(step, True, state.now)
    plan = handoffs.accept(state, step, msgspec.json.decode(report.handed_off, type=Handoff), steps.input_of(step))
    if isinstance(plan, Failure):
        steps.fail(state, step, plan)
    else:
        _enter(state, step, plan, report)


def _enter(state: State, step: Step, plan: PlanSpec, report: Report) -> None:
    if guard := repeats.guard_for_plan(step, report.missed_writes):
        state.tasks.record(step.task, guard)
    steps.enter_plan(state, step, plan)


def _hear_late(state: State, step: Step, attempt: int, call: Checkpoint) -> None:
    """A superseded attempt's call counts for its tokens, and settles a write that no later attempt will reach."""
    calls = step.calls
    if (attempt, call.id) in calls.counted:
        return
    write = calls.writes.get(call.call_id)
    if step.finished and write and not write.made and call.id not in calls.checkpoints:
        state.tasks.record(step.task, events.CallRecorded(step.id, attempt, call))
    elif call.usage:
        state.tasks.record(step.task, events.TokensSpent(step.id, attempt, call.id, call.usage))

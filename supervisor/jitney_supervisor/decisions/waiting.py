"""The waits that a step asks for: for a time, a named signal, a review, a playbook, or the first of several.

Invariants:

- A wait is journaled when it is first seen, with its times fixed, and again when it has a winner. Every later run of
  the step, after a crash or a failure, gets that same winner.
- A wait is open or closed whatever its step is doing. A running step is told the winner, and one that has given up its
  slot is made ready.
- Only the winner has an effect. A signal of a losing option stays kept, and a losing review is closed.
"""

import math

import msgspec
from msgspec.structs import replace

from jitney_core.plans.times import moment_or_seconds
from jitney_core.tasks.awaited import NamedSignal, Option, Options, Review, Sleep, Winner, earliest, summarise
from jitney_core.tasks.calls import Failure, GateRequest, Park, Won
from jitney_core.tasks.events import StepHandedBack, WaitBegan, WaitEnded
from jitney_core.tasks.requests import check_signal_name
from jitney_core.tasks.reviews import Answer, review_id
from jitney_core.tasks.state import Calls, Phase, Step
from jitney_core.tasks.waits import utc
from jitney_core.wire import AgentMessage, GateAnswer
from jitney_supervisor.decisions import mail, reviews, runs, steps
from jitney_supervisor.decisions.state import State, Tasks

_MOST_STRAYS = 3
_OWN = "step"
"""The id and the label of the one wait of a `sleep` or `wait_for` step."""


def rule(state: State, step: Step, request: GateRequest) -> Won | Park:
    """The gate's answer to an agent that asks to wait."""
    if request.call_id not in step.calls.waits:
        _begin(state, step, request.call_id, step.calls.waits.get(request.resumes, request.options))
    winner = step.calls.winners.get(request.call_id)
    return Won(winner) if winner else Park(str(summarise(step.awaited)))


def hear_idle(state: State, step: Step, reason: str) -> None:
    """The agent has given up its slot because it has nothing left to do but wait."""
    if step.answered or step.id not in step.task.waiting:  # A wait has ended meanwhile, or it waits only for a review.
        state.tasks.record(step.task, StepHandedBack(step.id, reason, state.fleet.slots[step].wait))
    elif _keeps_straying(step):
        message = (
            f"Step {step.id!r} asks for a new wait each time that it runs, so it would never end. On a concurrent "
            "branch, a sleep is known by its length or its time. Take a value that may change from ctx.once."
        )
        steps.fail(state, step, Failure("invalid_definition", message, True))
    else:
        state.tasks.record(step.task, StepHandedBack(step.id, reason, summarise(step.awaited)))


def run_step(state: State, step: Step) -> None:
    """Take a `sleep` or `wait_for` step as far as it can go. It needs no worker."""
    if _OWN not in step.calls.waits:
        _begin(state, step, _OWN, {_OWN: _option_of(step)})
    if (winner := step.calls.winners.get(_OWN)) is None:
        return
    if winner.timed_out:
        name = steps.fill(step, step.spec.wait_for)
        steps.fail(state, step, Failure("timeout", f"Signal {name!r} did not come in time.", True))
    else:
        steps.succeed(state, step, winner.value)


def advance(state: State, step: Step) -> None:
    """End each of the step's waits that has a winner by now."""
    for id, options in list(step.calls.open_waits.items()):
        if winner := runs.winner_of(step, id) or _winner(state, step, options):
            state.tasks.record(step.task, WaitEnded(step.id, id, winner))
            _tell_worker(state, step, id, winner)
        elif failure := _past_deadline(step, options):
            steps.stop(state.fleet, state.outbox, step)
            steps.fail(state, step, failure)
            return


def due_at(step: Step) -> float | None:
    return earliest(step.awaited)


def inherit(tasks: Tasks, old: Step, new: Step) -> None:
    """A retry gets the winners of a step that runs again, so that no signal is lost and no sleep is repeated.

    It waits again where the step last timed out or was turned down, since that may be why it failed.
    """
    if not old.history or old.spec.only_waits or (old.has_value and not old.stale):
        return
    winners = [(id, winner) for id, winner in old.history.winners.items() if id not in old.history.runs]
    while winners and ended_badly(old.history, winners[-1][0]):
        winners.pop()
    for id, winner in winners:
        # If the retry resumes this wait, its durations count from then.
        options = old.history.waits[id]
        options = {label: it if it.seconds is None else replace(it, until=None) for label, it in options.items()}
        tasks.record(new.task, WaitBegan(new.id, id, options))
        tasks.record(new.task, WaitEnded(new.id, id, winner, at_once=True))


def ended_badly(calls: Calls, wait: str) -> bool:
    """Whether its playbook failed, a person refused, or time ran out, as it has when a sleep wins a race."""
    if (winner := calls.winners.get(wait)) is None:
        return False
    options = calls.waits[wait]
    was_late = isinstance(options[winner.label], Sleep) and not all(isinstance(it, Sleep) for it in options.values())
    was_refused = winner.answer is not None and winner.answer.verdict in ("rejected", "expired")
    return bool(winner.error) or winner.timed_out or was_late or was_refused


def _keeps_straying(step: Step) -> bool:
    """Whether several waits have ended that no later run of the step came back to."""
    calls = step.calls
    unclaimed = calls.winners.keys() - calls.checkpoints.keys() - {id for _, id in calls.counted}
    return step.attempt > _MOST_STRAYS and len(unclaimed) >= _MOST_STRAYS


def _option_of(step: Step) -> Option:
    if step.spec.sleep is not None:
        until, seconds = moment_or_seconds(steps.fill(step, step.spec.sleep))
        return Sleep(until=until, seconds=seconds)
    name = steps.fill(step, step.spec.wait_for)
    check_signal_name(name)
    return NamedSignal(name, step.spec.returns, seconds=step.spec.timeout)


def _begin(state: State, step: Step, id: str, options: Options) -> None:
    options = {
        label: replace(it, until=state.now + it.seconds) if it.until is None and it.seconds is not None else it
        for label, it in options.items()
    }
    state.tasks.record(step.task, WaitBegan(step.id, id, options))
    runs.guard(state.tasks, step, id, options)
    is_rehearsed = step.task.request.shadow and id not in step.calls.runs
    if winner := _rehearsed(options) if is_rehearsed else _winner(state, step, options):
        state.tasks.record(step.task, WaitEnded(step.id, id, winner, at_once=True))
        return
    for option in options.values():
        if isinstance(option, Review):
            reviews.ask(state.tasks, state.settings, step, option.question)


def _winner(state: State, step: Step, options: Options) -> Winner | None:
    """Time comes last, since a signal or an answer that is read after an outage may have been sent in time."""
    task = step.task
    if winner := mail.first_for(state.tasks, task, options):
        return winner
    for label, option in options.items():
        if isinstance(option, Review) and (answer := task.answers.get(review_id(task.id, option.question))):
            return Winner(label, answer=answer)
    due = earliest(options.values())
    return _by_time(options) if due is not None and due <= state.now and state.caught_up else None


def _by_time(options: Options) -> Winner:
    label, option = min(options.items(), key=lambda it: math.inf if it[1].until is None else it[1].until)
    return Winner(label, timed_out=not isinstance(option, Sleep))


def _rehearsed(options: Options) -> Winner:
    """Nobody sends to a shadow run or answers it, so it goes on at once as if its time had passed."""
    winner = _by_time(options)
    if isinstance(options[winner.label], Review):
        return Winner(winner.label, answer=Answer("rejected", comment="a shadow run asks nobody."))
    return winner


def _past_deadline(step: Step, options: Options) -> Failure | None:
    task = step.task
    if task.deadline_stopped_at is not None or not all(isinstance(option, Sleep) for option in options.values()):
        return None
    if (until := earliest(options.values())) is None or until <= task.deadline_at:
        return None
    message = f"Step {step.id!r} would sleep until {utc(until)}, past the task's deadline of {utc(task.deadline_at)}."
    return Failure("deadline_exceeded", message, True)


def _tell_worker(state: State, step: Step, id: str, winner: Winner) -> None:
    """The agent may still be running, with calls on another branch."""
    if step.phase is Phase.RUNNING and (slot := state.fleet.slots.get(step)):
        answer = GateAnswer(step=step.id, attempt=step.attempt, request_id=id, ruling=msgspec.json.encode(Won(winner)))
        state.outbox.tell(slot.agent.worker.address, step.task, AgentMessage(gate_answer=answer))

"""The one place where a model call, a write or a question is allowed. Only a step's current attempt gets here."""

from jitney_core.crew.degradation import Level
from jitney_core.tasks.calls import Answered, GateRequest, Go, GoUnlessMade, OverBudget, Park, Ruling
from jitney_core.tasks.events import CallAllowed
from jitney_core.tasks.requests import Budget
from jitney_core.tasks.reviews import Gap, Question, corroboration_question, review_id
from jitney_core.tasks.state import Step, Task, stray_key
from jitney_core.tasks.waits import ForModel, ForResume, ForReview, ForSlot, Wait
from jitney_supervisor.decisions import confirmation, lost_signals, repeats, reviews, waiting
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.yielding import must_yield


def rule(state: State, step: Step, request: GateRequest) -> Ruling:
    if request.kind == "wait":
        return waiting.rule(state, step, request)
    ruling = _judge(state, step, request)
    if isinstance(ruling, Ruling):
        return ruling
    state.fleet.slots[step].wait = ruling
    return Park(str(ruling))


def _judge(state: State, step: Step, request: GateRequest) -> Ruling | Wait:
    task = step.task
    if confirmation.holds(state, step, request):
        return ForReview()
    ours = [*lost_signals.questions(state, task, request), *repeats.questions(step, request), *_standing(task, request)]
    for question in [*ours, *request.questions]:
        answer = step.calls.declined.get(stray_key(question)) or reviews.ask(
            state.tasks, state.settings, step, question
        )
        if answer is None:
            return ForReview()
        if answer.verdict != "approved" or request.kind == "ask":
            return Answered(answer)
    if task.paused_until is not None:
        return ForResume()
    go = _go(step, request)
    if request.call_id in step.calls.allowed:
        return go
    if request.kind == "model" and (
        over := _over_budget(task, task.request.budget) or _over_budget(task, request.budget)
    ):
        return over
    if request.kind == "model" and Level.NO_MODEL in state.degraded:
        return ForModel()
    if must_yield(state.fleet.slots[step], state.fleet, state.queue):
        return ForSlot(lost="It gave its slot to more urgent work.")
    call = request.call_id, request.kind, request.name
    state.tasks.record(
        task, CallAllowed(step.id, *call, request.write, request.arguments, request.idempotent, request.undo)
    )
    return go


def _standing(task: Task, request: GateRequest) -> list[Question]:
    """Memory may change while a person looks at a write, so that a replay has no doubt left. The review still holds."""
    if request.kind != "tool" or not (task.reviews or task.answers):
        return []
    id = review_id(task.id, question := corroboration_question(request.call_id))
    return [question] if id in task.reviews or id in task.answers else []


def _go(step: Step, request: GateRequest) -> Go:
    task = step.task
    if request.write:
        gap = _gap(step, request.call_id)
        if gap or (task.earlier_tasks and request.call_id in step.calls.writes):
            return GoUnlessMade(gap=gap)
    counts_money = any(budget and budget.money is not None for budget in (task.request.budget, request.budget))
    return Go(needs_price=request.kind == "model" and counts_money)


def _gap(step: Step, call_id: str) -> Gap | None:
    """What the ledger cannot know by itself: that its records of this write may be incomplete."""
    if (lost_at := step.task.lost_at) is not None:
        return Gap(f"lost:{lost_at}" if lost_at else "", "The store lost data.")
    if call_id in step.calls.doubtful:
        return Gap("", "An earlier task started this call, and never learned its outcome.")
    return None


def _over_budget(task: Task, budget: Budget | None) -> OverBudget | None:
    spent = task.usage
    if budget and budget.tokens is not None and spent.tokens >= budget.tokens:
        return OverBudget("tokens", f"The task has spent {spent.tokens:,} tokens, and its budget is {budget.tokens:,}.")
    if budget and budget.money is not None and spent.money >= budget.money:
        return OverBudget("money", f"The task has spent {spent.money:g} in money, and its budget is {budget.money:g}.")
    if budget and budget.money is not None and spent.unpriced:
        advice = "Set input_price and output_price for every model that it uses, to 0 if one is free."
        return OverBudget("money", f"The task has used a model with no price, so a budget cannot count it. {advice}")
    return None

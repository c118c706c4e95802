"""Ready steps go to the best-scored agents that have a free slot."""

import heapq
from functools import partial

import msgspec

from jitney_core import limits, values
from jitney_core.errors import InputError
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.names import AmbiguousName, FullName
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.events import Ended, Score, StepAssigned, StepWaiting
from jitney_core.tasks.requests import Choice
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.view import needs_of, status_of
from jitney_core.tasks.waits import ForLimit, ForSkill, ForSlot, Wait
from jitney_core.values import Json
from jitney_core.values.secrets import has_marks
from jitney_core.wire import AgentMessage, Assignment, SignalAnswer, TaskInfo
from jitney_supervisor.decisions import criteria, progress, runs, steps, undoing
from jitney_supervisor.decisions.conversations import handoffs
from jitney_supervisor.decisions.planning import consulting
from jitney_supervisor.decisions.secrets import without_passwords
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.fleet import Candidate, Fleet, LiveAgent, Need, home_of, need_of
from jitney_supervisor.scheduling.queue import Line, ReadyQueue
from jitney_supervisor.scheduling.ranking import Ranking, score_of
from jitney_supervisor.scheduling.routes import in_words
from jitney_supervisor.scheduling.scoring import load_factor
from jitney_supervisor.scheduling.unloaded_tasks import Cohort

_JOURNALED = 4
"""How many scores an assignment records: the winner's and the runners-up's."""
_FOR_ROOM = ForLimit("limit on large inputs", "its task")


def dispatch(state: State) -> None:
    queue, fleet, now = state.queue, state.fleet, state.now
    fleet.learn(state.registry.catalogue)
    if called := state.planning.capacity.call_next(state.tasks.by_id):
        state.tasks.unsettled.update(dict.fromkeys(called))
    for step in state.large_inputs.release():
        step.task.touched.append(step)
        state.tasks.unsettled[step.task] = None
    progress.settle(state)
    contenders = [(queue.order_of(line, now), line) for need, line in queue.lines.items() if fleet.free(need)]
    heapq.heapify(contenders)
    room_bytes = 2 * limits.VALUE_BYTES  # One commit holds every assignment. The rest go with the next.
    rankings: dict[Need, Ranking] = {}
    unloaded = state.dormant.unloaded.by_free_agent(fleet)
    kept: set[LiveAgent] = set()
    state.turn.begin()
    while contenders and room_bytes > 0 and not state.turn.is_over:
        _, line = heapq.heappop(contenders)
        # A worker takes only one step that is suspected of crashing workers, so their ranking is never reused.
        # Nor is that of a tool's steps, since each changes what share of the slots is left to the tool.
        if line.need.suspect or line.need.tool or line.need not in rankings:
            rankings[line.need] = Ranking(fleet.free(line.need))
        if line.levels and (best := rankings[line.need].best(_JOURNALED)):
            if unloaded and (best[0].agent in kept or _must_wait(state, line, unloaded.get(best[0].agent, []))):
                # The steps that come after this one must not take its slots meanwhile.
                kept.update(candidate.agent for candidate in fleet.free(line.need))
                continue
            step, gained = queue.pop(line, now)
            if state.large_inputs.holds_back(step):
                _note_wait(state, step, _FOR_ROOM)
            else:
                state.tasks.guard(step.task, _assign, state, step, best, gained)
                if step in fleet.slots:
                    room_bytes -= state.outbox.messages[step.task.partition][-1].message.ByteSize()
                else:  # It failed instead, and its task's other steps must leave the queue.
                    state.turn.charge_for_failure(step.task)
                    progress.settle(state)
                    rankings.clear()
            if line.levels:
                heapq.heappush(contenders, (queue.order_of(line, now), line))
    for step in state.newly_queued:
        if step in queue and not fleet.candidates(need_of(step)):
            _note_wait(state, step, _for_skill(step))
    state.newly_queued.clear()


def _must_wait(state: State, line: Line, rivals: list[Cohort]) -> bool:
    """Whether a task that a takeover has yet to load comes before the line's next step."""
    order, _, _, head = state.queue.order_of(line, state.now)
    return any(cohort.goes_before(head.step.task, -order) for cohort in rivals)


def _note_wait(state: State, step: Step, wait: Wait) -> None:
    if step.wait != wait:
        state.tasks.record(step.task, StepWaiting(step.id, str(wait), wait))


def status_answer(fleet: Fleet, queue: ReadyQueue, task: Task) -> SignalAnswer:
    if task.admitted_at is None:
        return SignalAnswer(outcome="unknown_so_far")
    status = status_of(task, partial(_live_wait, fleet, queue))
    if len(encoded := msgspec.json.encode(status)) > limits.RECORD_BYTES - 4_096:
        encoded = msgspec.json.encode(msgspec.structs.replace(status, steps=[]))
    return SignalAnswer(outcome="already_finished" if task.ended else "applied", status=encoded)


def _live_wait(fleet: Fleet, queue: ReadyQueue, step: Step) -> Wait | None:
    if step not in queue:
        return fleet.wait_in_call(step)
    return ForSlot(needs_of(step.spec), queue.ahead_of(step)) if fleet.candidates(need_of(step)) else _for_skill(step)


def _for_skill(step: Step) -> ForSkill:
    choice = step.task.choice
    place = Choice(app=choice.app, version=choice.version, pool=choice.pool)
    return ForSkill(needs_of(step.spec), in_words(place) if place != Choice() else "")


def _assign(state: State, step: Step, best: list[Candidate], gained: int) -> None:
    task, catalogue = step.task, state.registry.catalogue
    if step.assigned and step.history:  # Prefer the version of the app that made the step's checkpoints.
        alike = [it for it in state.fleet.free(need_of(step)) if it.agent.worker.version == step.assigned.version]
        best = Ranking(alike).best(_JOURNALED) or best
    winner, *others = best
    worker = winner.agent.worker
    try:
        input = consulting.input_of(state, step) if step.consults else steps.input_of(step)
        if step.consults or FullName(worker.app, winner.agent.name) in catalogue.prompted:
            input = without_passwords(input, task, catalogue)
        encoded = values.encode(_addressed(catalogue, step, input))
    except AmbiguousName as error:  # Another app has taken the name since the plan was checked.
        steps.fail(state, step, Failure(error.code, str(error), True))
        return
    except InputError as error:
        steps.fail(state, step, Failure("bad_input", str(error), True))
        return
    if _fills_store(state, step, len(encoded)):
        message = (
            f"The task's steps would get more than {limits.IN_TRANSIT_BYTES >> 20:,} MiB of large inputs in an hour, "
            "which is the limit. Pass each only what it needs, or the address of a file."
        )
        state.tasks.end(task, Ended(TaskState.FAILED, code="too_large", message=message, step=step.id))
        return
    runners_up = [_score(other) for other in others]
    place = worker.address.partition, worker.version
    state.tasks.record(
        task, StepAssigned(step.id, step.attempt + 1, *place, _score(winner), runners_up, criteria.last_to_check(step))
    )
    state.fleet.hold(step, state.now).gained = gained
    state.outbox.tell(worker.address, task, AgentMessage(assignment=_assignment(step, winner.agent.name, encoded)))


def _fills_store(state: State, step: Step, input_bytes: int) -> bool:
    if input_bytes <= limits.RECORD_BYTES or step.undoes:
        return False
    return state.large_inputs.add(step, input_bytes, state.now) > limits.IN_TRANSIT_BYTES


def _addressed(catalogue: Catalogue, step: Step, input: Json) -> Json:
    """What the step's agent is given. For a tool step, that is the call and the app to make it for."""
    if step.undoes:
        return undoing.input_of(step, step.undoes)
    home = home_of(step)
    if not step.spec.tool:
        catalogue.place(step.spec.skills, home)  # It raises if a name has come to mean several agents.
        return input
    if not home and len(owners := catalogue.playbook_names.meanings(step.scope.playbook)) == 1:
        home = owners[0].app  # A plan that an earlier release stored does not name its app.
    full = catalogue.tool_names.resolve(step.spec.tool, home)
    return {"tool": step.spec.tool, "arguments": input, "app": full.app if full else home}


def _score(candidate: Candidate) -> Score:
    agent, track = candidate.agent, candidate.track
    factors = candidate.fit, load_factor(agent.ours + agent.others, agent.capacity), track.success, track.latency
    return Score(
        agent.worker.address.id, agent.name, *[round(it * 1e4) / 1e4 for it in (score_of(candidate), *factors)]
    )


def _assignment(step: Step, agent: str, input: bytes) -> Assignment:
    request = step.task.request
    assignment = Assignment(
        step=step.id,
        attempt=step.attempt,
        agent=agent,
        input=input,
        suspect=step.suspect,
        handed_over=handoffs.introduction(step),
        task=TaskInfo(
            text=request.text,
            tenant=request.tenant,
            user=request.user,
            conversation=request.conversation,
            labels=request.labels,
            traceparent=request.traceparent,
            shadow=request.shadow,
            earlier_tasks=step.task.earlier_tasks,
            discreet=request.is_secret or any(map(has_marks, step.task.answer_schemas.values())),
        ),
    )
    if request.files:
        assignment.task.files = msgspec.json.encode(request.files)
    if step.task.undone_before:
        assignment.undone.extend(step.task.undone_before)
    if calls := step.history:
        assignment.checkpoints = msgspec.json.encode(list(calls.checkpoints.values()))
        assignment.writes.extend(id for id, write in calls.writes.items() if not write.idempotent)
        assignment.writes.extend(runs.that_wrote(step))
    return assignment

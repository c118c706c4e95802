"""Ready steps go to the best-scored agents that have a free slot."""

import heapq

import msgspec

from jitney_core import limits, values
from jitney_core.calls import Failure
from jitney_core.errors import InputError
from jitney_core.journal.events import Score, StepAssigned, StepWaiting
from jitney_core.requests import Choice
from jitney_core.wire import AgentMessage, Assignment, TaskInfo
from jitney_supervisor.decisions import progress, steps
from jitney_supervisor.decisions.world import World
from jitney_supervisor.planner import consulting
from jitney_supervisor.rollout.routes import in_words
from jitney_supervisor.scheduling.fleet import Candidate
from jitney_supervisor.scheduling.needs import need_of
from jitney_supervisor.scheduling.scoring import load_factor
from jitney_supervisor.tasks.state import Step
from jitney_supervisor.tasks.status import needs_of

_RUNNERS_UP = 3


def dispatch(world: World) -> None:
    queue, fleet, now = world.queue, world.fleet, world.now
    if called := world.planner.call_next(world.tasks):
        world.unsettled.update(dict.fromkeys(called))
        progress.settle(world)
    contenders = [(queue.order_of(line, now), line) for need, line in queue.lines.items() if fleet.free(need)]
    heapq.heapify(contenders)
    room_bytes = 2 * limits.VALUE_BYTES  # One commit holds every assignment. The rest go with the next.
    while contenders and room_bytes > 0:
        _, line = heapq.heappop(contenders)
        if line.levels and (free := fleet.free(line.need)):
            step, gained = queue.pop(line, now)
            world.guard(step.task, _assign, world, step, free, gained)
            if step not in fleet.slots:  # It failed instead, and its task's other steps must leave the queue.
                progress.settle(world)
            else:
                room_bytes -= world.shares[step.task.partition].sendings[-1].message.ByteSize()
            if line.levels:
                heapq.heappush(contenders, (queue.order_of(line, now), line))
    for step in world.newly_queued:
        if step in queue and not fleet.candidates(need_of(step)) and step.reason != (reason := _nobody(step)):
            world.record(step.task, StepWaiting(step.id, reason))
    world.newly_queued.clear()


def why_in_line(world: World, step: Step) -> str | None:
    if step not in world.queue:
        return None
    if not world.fleet.candidates(need_of(step)):
        return _nobody(step)
    return f"Waiting for a free slot with {needs_of(step.spec)}: {world.queue.ahead_of(step):,} ahead of it."


def _nobody(step: Step) -> str:
    choice = step.task.choice
    place = Choice(app=choice.app, version=choice.version, pool=choice.pool)
    where = f" in {in_words(place)}" if place != Choice() else ""
    return f"Waiting for a worker with {needs_of(step.spec)}{where}: none is running."


def _assign(world: World, step: Step, free: list[Candidate], gained: int) -> None:
    task = step.task
    try:
        input = consulting.input_of(world, step) if step.consults else steps.input_of(step)
        encoded = values.encode({"tool": step.spec.tool, "arguments": input} if step.spec.tool else input)
    except InputError as error:
        steps.fail(world, step, Failure("bad_input", str(error), True))
        return
    if step.assigned and step.history:  # Its checkpoints replay best on the code that made them.
        free = [it for it in free if it.seat.worker.version == step.assigned.version] or free
    winner, *others = heapq.nlargest(1 + _RUNNERS_UP, free, key=_merit)
    worker = winner.seat.worker
    runners_up = [_score(other) for other in others]
    world.record(
        task,
        StepAssigned(step.id, step.attempt + 1, worker.address.partition, worker.version, _score(winner), runners_up),
    )
    world.fleet.hold(step, world.now).gained = gained
    world.tell(worker.address, task, AgentMessage(assignment=_assignment(step, winner.seat.agent, encoded)))


def _merit(candidate: Candidate) -> tuple[float, int]:
    """Of equals, the one that has gone longest without work."""
    seat, track = candidate.seat, candidate.track
    load = load_factor(seat.ours + seat.others, seat.capacity)
    return candidate.fit * load * track.success * track.latency, -seat.used_at


def _score(candidate: Candidate) -> Score:
    seat, track = candidate.seat, candidate.track
    factors = candidate.fit, load_factor(seat.ours + seat.others, seat.capacity), track.success, track.latency
    return Score(seat.worker.address.id, seat.agent, *(round(it, 4) for it in (_merit(candidate)[0], *factors)))


def _assignment(step: Step, agent: str, input: bytes) -> Assignment:
    request = step.task.request
    assignment = Assignment(
        step=step.id,
        attempt=step.attempt,
        agent=agent,
        input=input,
        suspect=step.suspect,
        task=TaskInfo(
            text=request.text,
            tenant=request.tenant,
            user=request.user,
            conversation=request.conversation,
            labels=request.labels,
            traceparent=request.traceparent,
            shadow=request.shadow,
        ),
    )
    if calls := step.history:
        assignment.checkpoints = msgspec.json.encode(list(calls.checkpoints.values()))
        assignment.writes.extend(calls.writes)
    return assignment

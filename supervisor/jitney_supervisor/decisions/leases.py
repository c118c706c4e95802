"""Telling live workers from dead ones.

A silent worker and a slow bus look alike, so a supervisor judges silence only when it reads its own heartbeat: it has
then read all that was published before. If its own heartbeats were held up, so were everyone's, and it judges nobody
until they have had time to reconnect. A worker that says that it is cut off counts as silent. One whose death is
proved need not be waited for.

Every time here is by the supervisor's monotonic clock.
"""

from bisect import bisect_left
from collections.abc import Sequence

from jitney_core.tasks.calls import Failure
from jitney_core.tasks.events import AttemptLost
from jitney_core.wire import AgentMessage, Presence, Recall
from jitney_supervisor.decisions import steps
from jitney_supervisor.decisions.state import Outbox, State
from jitney_supervisor.scheduling.fleet import LiveAgent, LiveWorker, Slot, need_of
from jitney_supervisor.scheduling.yielding import is_in_the_way

_RECONNECT_SECONDS = 5.0
_CRASHES_ALONE = 3
_CRASHES = 5


class Leases:
    def __init__(self, state: State) -> None:
        self._state = state
        self._echoed_at: float | None = None
        self._grace_until = 0.0
        self._dead: dict[str, float] = {}
        """By worker, until when its heartbeats are taken for ones that were on their way when it died."""

    def hear_deaths(self, ids: Sequence[str]) -> None:
        self._dead |= dict.fromkeys(ids, self._state.fleet.monotonic + self._state.settings.lease_seconds)

    def expire_the_dead(self) -> None:
        fleet = self._state.fleet
        for id, until in list(self._dead.items()):
            if worker := fleet.workers.get(id):
                self._expire(worker)
            if until < fleet.monotonic:
                del self._dead[id]

    def hear_echo(self, own: Presence) -> None:
        state, lease_seconds = self._state, self._state.settings.lease_seconds
        now, sent_at = state.fleet.monotonic, own.monotonic
        if now - min(self._echoed_at or sent_at, sent_at) > lease_seconds / 2:
            self._grace_until = now + lease_seconds + _RECONNECT_SECONDS
        self._echoed_at = now
        if now >= self._grace_until:
            for worker in [it for it in state.fleet.workers.values() if it.lease_until < sent_at]:
                self._expire(worker)
            state.registry.expire(sent_at)
        self._rebalance()

    def hear_worker(self, presence: Presence) -> None:
        state = self._state
        if presence.address.id in self._dead and presence.condition != Presence.GONE:
            return
        worker = state.fleet.hear(presence, state.partitions.owned, state.now)
        if presence.condition in (Presence.STALLED, Presence.CUT_OFF) or not worker.slots:
            return
        held = presence.held
        for slot in worker.slots.values():
            slot.missed_beats = 0 if _is_among(slot.digest, held) else slot.missed_beats + 1
            if slot.missed_beats >= 2 and state.fleet.monotonic - slot.held_at > presence.lease_seconds / 2:
                slot.missed_beats, slot.recalled = 0, False
                recall(state.outbox, slot)  # The worker's answer will come after any report that is still on its way.

    def _expire(self, worker: LiveWorker) -> None:
        state = self._state
        alone = sum(not step.queued for step in worker.slots) == 1
        for step in list(worker.slots):
            steps.stop(state.fleet, state.outbox, step)  # The worker may only be frozen, and wake up.
            if not step.finished and step.assigned is worker.slots[step].assigned:
                state.tasks.guard(step.task, _lose, state, worker.slots[step], alone, worker.address.id in self._dead)
        for step in list(worker.slots):
            state.fleet.release(step)
        state.fleet.forget(worker)

    def _rebalance(self) -> None:
        """Take back steps that are queued at one worker while another has nothing to do, or more urgent steps wait."""
        state = self._state
        promised: dict[LiveAgent, int] = {}
        for slot in [it for it in state.fleet.slots.values() if it.step.queued and not it.recalled]:
            if is_in_the_way(slot, state.fleet, state.queue, state.now):
                recall(state.outbox, slot)
                continue
            for candidate in state.fleet.free(need_of(slot.step)):
                agent = candidate.agent
                if agent is not slot.agent and agent.ours + agent.others + promised.get(agent, 0) < agent.capacity:
                    promised[agent] = promised.get(agent, 0) + 1
                    recall(state.outbox, slot)
                    break


def recall(outbox: Outbox, slot: Slot) -> None:
    if not slot.recalled:
        slot.recalled = True
        message = AgentMessage(recall=Recall(step=slot.step.id, attempt=slot.assigned.attempt))
        outbox.tell(slot.agent.worker.address, slot.step.task, message)


def _is_among(digest: int, ascending: Sequence[int]) -> bool:
    """A worker lists every supervisor's attempts, so to read them all would cost as much as the whole crew's work."""
    place = bisect_left(ascending, digest)
    return place < len(ascending) and ascending[place] == digest


def _lose(state: State, slot: Slot, alone: bool, is_dead: bool) -> None:
    step, worker = slot.step, slot.agent.worker
    crash = not (step.queued or worker.gone or worker.cut_off)
    if crash and step.crashes + 1 >= (_CRASHES_ALONE if alone else _CRASHES):
        message = f"Step {step.id!r} was running each of the {step.crashes + 1} times that its worker died."
        steps.fail(state, step, Failure("worker_crashed", message, True))
    else:
        what = "could not read its inbox" if worker.cut_off else "fell silent for longer than its lease"
        what = "stopped without handing it back" if worker.gone else "died" if is_dead else what
        state.tasks.record(step.task, AttemptLost(step.id, f"Worker {worker.address.id} {what}.", crash))

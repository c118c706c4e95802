"""The least urgent steps make way: one for each more urgent step that could use a slot and finds none."""

from collections.abc import Iterator

from jitney_supervisor.scheduling.fleet import Fleet, LiveAgent, Slot
from jitney_supervisor.scheduling.queue import ReadyQueue


def must_yield(slot: Slot, fleet: Fleet, queue: ReadyQueue) -> bool:
    """Whether a step at its gate must give up its slot. Once true it stays so: the step is being unwound."""
    slot.yielding = (
        slot.yielding
        or any(_would_yield(agents, slot.rank) < waiting for agents, waiting in _demands(slot, slot.rank, fleet, queue))
        or _yields_at_worker(slot)
    )
    return slot.yielding


def is_in_the_way(slot: Slot, fleet: Fleet, queue: ReadyQueue, now: float) -> bool:
    """Whether a step that is queued at its worker holds a slot that a more urgent step could use."""
    return any(_demands(slot, slot.rank + queue.levels_gained(slot.since, now), fleet, queue))


def note_start(slot: Slot, queue: ReadyQueue, now: float) -> None:
    """A step that ageing took past others in its worker's queue must not yield to them."""
    aged = slot.rank + queue.levels_gained(slot.since, now)
    slot.gained = max(slot.rank, min(aged, max(slot.agent.queued, default=slot.rank))) - slot.base


def _demands(slot: Slot, rank: int, fleet: Fleet, queue: ReadyQueue) -> Iterator[tuple[set[LiveAgent], int]]:
    """For each line that could use this slot and has no other: the agents that would do, and how many outrank it."""
    for need, line in queue.lines.items():
        if need.tool and need.tool != slot.step.spec.tool:  # It waits for a slot in its own tool's share.
            continue
        if (waiting := line.count_above(rank)) and not need.suspect and not fleet.free(need):
            agents = {candidate.agent for candidate in fleet.candidates(need)}
            if slot.agent in agents:
                yield agents, waiting


def _would_yield(agents: set[LiveAgent], rank: int) -> int:
    return sum(it.yielding or it.rank < rank for agent in agents for it in _running(agent))


def _yields_at_worker(slot: Slot) -> bool:
    """Urgent steps of other supervisors wait there, and only its heartbeat tells of them."""
    agent = slot.agent
    urgent = [priority for priority in agent.queued if priority > slot.rank]
    if not urgent or sum(it.rank < slot.rank and not it.yielding for it in _running(agent)) >= len(urgent):
        return False
    agent.queued.remove(max(urgent))
    return True


def _running(agent: LiveAgent) -> Iterator[Slot]:
    return (slot for slot in agent.worker.slots.values() if slot.agent is agent and not slot.step.queued)

"""The least urgent steps make way: one for each more urgent step that could use a slot and finds none."""

from collections.abc import Iterator

from jitney_supervisor.scheduling.fleet import Fleet, Seat, Slot
from jitney_supervisor.scheduling.queue import ReadyQueue


def must_yield(slot: Slot, fleet: Fleet, queue: ReadyQueue) -> bool:
    """For a step that is at its gate. Once true it stays so, since the step is then being unwound."""
    slot.yielding = (
        slot.yielding
        or any(_would_yield(seats, slot.rank) < waiting for seats, waiting in _demands(slot, slot.rank, fleet, queue))
        or _yields_at_worker(slot)
    )
    return slot.yielding


def is_in_the_way(slot: Slot, fleet: Fleet, queue: ReadyQueue, now: float) -> bool:
    """For a step that is queued at its worker, where it uses up this supervisor's share."""
    return any(_demands(slot, slot.rank + queue.levels_gained(slot.since, now), fleet, queue))


def note_start(slot: Slot, queue: ReadyQueue, now: float) -> None:
    """A step that ageing took past others in its worker's queue must not yield to them."""
    aged = slot.rank + queue.levels_gained(slot.since, now)
    slot.gained = max(slot.rank, min(aged, max(slot.seat.queued, default=slot.rank))) - slot.base


def _demands(slot: Slot, rank: int, fleet: Fleet, queue: ReadyQueue) -> Iterator[tuple[set[Seat], int]]:
    """For each line that could use this slot and has no other: the seats that would do, and how many outrank it."""
    for need, line in queue.lines.items():
        if (waiting := line.count_above(rank)) and not need.suspect and not fleet.free(need):
            seats = {candidate.seat for candidate in fleet.candidates(need)}
            if slot.seat in seats:
                yield seats, waiting


def _would_yield(seats: set[Seat], rank: int) -> int:
    return sum(it.yielding or it.rank < rank for seat in seats for it in _running(seat))


def _yields_at_worker(slot: Slot) -> bool:
    """Urgent steps of other supervisors wait there, and only its heartbeat tells of them."""
    seat = slot.seat
    urgent = [priority for priority in seat.queued if priority > slot.rank]
    if not urgent or sum(it.rank < slot.rank and not it.yielding for it in _running(seat)) >= len(urgent):
        return False
    seat.queued.remove(max(urgent))
    return True


def _running(seat: Seat) -> Iterator[Slot]:
    return (slot for slot in seat.worker.slots.values() if slot.seat is seat and not slot.step.queued)

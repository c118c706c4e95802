"""Free agents in the order of their scores, so that placing a step costs little more among many than among few."""

import heapq

from jitney_supervisor.scheduling.fleet import Candidate
from jitney_supervisor.scheduling.scoring import load_factor


def score_of(candidate: Candidate) -> float:
    agent, track = candidate.agent, candidate.track
    return candidate.fit * load_factor(agent.ours + agent.others, agent.capacity) * track.success * track.latency


class Ranking:
    """Valid until a slot is freed. Until then a score can only fall, so it is recomputed only on reaching the top."""

    def __init__(self, free: list[Candidate]) -> None:
        self._heap = [_entry(place, candidate) for place, candidate in enumerate(free)]
        heapq.heapify(self._heap)

    def best(self, count: int) -> list[Candidate]:
        """Of equals, the one that has gone longest without work comes first."""
        heap, found = self._heap, list[tuple[float, int, int, Candidate]]()
        while heap and len(found) < count:
            _, used_at, place, candidate = entry = heapq.heappop(heap)
            if used_at == candidate.agent.used_at:
                found.append(entry)
            elif candidate.agent.ours < candidate.agent.room:
                heapq.heappush(heap, _entry(place, candidate))
        for entry in found:
            heapq.heappush(heap, entry)
        return [entry[-1] for entry in found]


def _entry(place: int, candidate: Candidate) -> tuple[float, int, int, Candidate]:
    return -score_of(candidate), candidate.agent.used_at, place, candidate

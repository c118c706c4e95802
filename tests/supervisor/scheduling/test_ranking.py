from random import Random

import pytest

from jitney_core.wire import Address
from jitney_supervisor.scheduling.fleet import Candidate, Seat, Worker
from jitney_supervisor.scheduling.ranking import Ranking, score_of
from jitney_supervisor.scheduling.scoring import Pace, Track


@pytest.mark.parametrize("seed", range(5))
def test_a_ranking_stays_in_order_while_slots_are_taken_by_its_steps_or_by_others(seed):
    chance = Random(seed)
    candidates = [
        Candidate(Seat(Worker(Address(id=str(n)), 0), "a", capacity=size, room=size), fit, Track(Pace()))
        for n in range(30)
        for size, fit in [(chance.randint(1, 6), chance.choice([0.5, 0.9, 1]))]
    ]
    ranking, uses = Ranking(candidates), 0
    while free := [it for it in candidates if it.seat.ours < it.seat.room]:
        free.sort(key=lambda it: (-score_of(it), it.seat.used_at))
        assert ranking.best(4) == free[:4]
        seat, uses = chance.choice([free[0], chance.choice(free)]).seat, uses + 1
        seat.ours, seat.used_at = seat.ours + 1, uses
    assert ranking.best(4) == []

from random import Random

import pytest

from jitney_core.wire import Address
from jitney_supervisor.scheduling.fleet import Candidate, LiveAgent, LiveWorker
from jitney_supervisor.scheduling.ranking import Ranking, score_of
from jitney_supervisor.scheduling.scoring import TrackRecord, UsualTime


@pytest.mark.parametrize("seed", range(5))
def test_a_ranking_stays_in_order_while_slots_are_taken_by_its_steps_or_by_others(seed):
    chance = Random(seed)
    candidates = [
        Candidate(
            LiveAgent(LiveWorker(Address(id=str(n)), 0), "a", capacity=size, room=size), fit, TrackRecord(UsualTime())
        )
        for n in range(30)
        for size, fit in [(chance.randint(1, 6), chance.choice([0.5, 0.9, 1]))]
    ]
    ranking, uses = Ranking(candidates), 0
    while free := [it for it in candidates if it.agent.ours < it.agent.room]:
        free.sort(key=lambda it: (-score_of(it), it.agent.used_at))
        assert ranking.best(4) == free[:4]
        agent, uses = chance.choice([free[0], chance.choice(free)]).agent, uses + 1
        agent.ours, agent.used_at = agent.ours + 1, uses
    assert ranking.best(4) == []

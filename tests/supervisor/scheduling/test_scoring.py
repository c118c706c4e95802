import pytest

from jitney_core.plans.model import Skill
from jitney_supervisor.scheduling.scoring import TrackRecord, UsualTime, load_factor, skill_fit


def test_a_level_counts_up_to_what_is_wanted():
    wanted = [("sql", Skill(want=0.5)), ("prose", Skill())]
    assert skill_fit(wanted, {"sql": 0.9, "prose": 0.7, "other": 1}) == pytest.approx(1.2)


@pytest.mark.parametrize("levels", [{}, {"sql": 0.59}])
def test_an_agent_without_a_skill_or_below_its_minimum_does_not_qualify(levels):
    assert skill_fit([("sql", Skill(min=0.6))], levels) is None


def test_load_lowers_the_score_but_never_to_nothing():
    assert (load_factor(0, 8), load_factor(2, 8)) == (1, 0.75)
    assert load_factor(9, 8) > 0


def test_failures_lower_the_score_and_time_restores_it():
    track = TrackRecord(UsualTime())
    assert (track.success, track.latency) == (1, 1)
    for _ in range(5):
        track.observe(False, 1.0, now=0)
    assert track.success == pytest.approx(0.8**5)
    track.refresh(now=600)
    assert track.success > 0.99


def test_a_slow_agent_scores_below_a_newcomer_and_a_quick_one_above():
    usual = UsualTime()
    slow, quick = TrackRecord(usual), TrackRecord(usual)
    for _ in range(10):
        slow.observe(True, 4.0, now=0)
        quick.observe(True, 1.0, now=0)
    assert slow.latency < 1 < quick.latency

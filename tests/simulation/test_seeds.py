import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.network import POINTS
from tests.simulation.storm import run_seed

AT_ONCE = 50
FAULTS = [
    "kill",
    "freeze",
    "leave",
    "join",
    "slow",
    "repeat",
    "lost_answer",
    "outage of the broker",
    "clock step",
    "cut for good",
    "restore the store",
    "model replied",
]
EVENTS = ["attempt_lost", "attempt_failed", "review_answered", "step_expanded", "step_inherited", "step_queued"]
CUTS = ["cut from the bus", "deaf to the bus", "mute on the bus", "cut from the store", "deaf to the store"]
ENDINGS = ["task succeeded", "task failed", "task cancelled"]


@pytest.mark.parametrize("first", [0, *(pytest.param(it, marks=pytest.mark.slow) for it in (50, 100, 150))])
def test_the_promises_hold_in_any_storm(first):
    tally = sum((run_seed(seed).tally for seed in range(first, first + AT_ONCE)), Counter())
    assert [what for what in FAULTS + EVENTS + ENDINGS if not tally[what]] == [], "The storms no longer reach these."
    assert sum(tally[cut] for cut in CUTS) >= 5
    assert tally["dormant"] >= 5
    assert sum(tally[point] for point in POINTS) >= 10


def test_a_supervisor_that_missed_every_manifest_learns_them_with_the_tasks_that_it_takes_over():
    assert run_seed(9473).tally["step_expanded"]


def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "--seed", "7"]
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    replay = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert run_seed(7).trace in replay.stdout
    assert run_seed(8).trace not in replay.stdout

"""The short run, and proof that its checker can fail."""

import copy
import math

import pytest

from tests.chaos.checker import tally, violations
from tests.chaos.run import Size, run

SHORT = Size(tasks=120, brokers=1, workers=2, rounds=1, partitions=4, lease_seconds=2, cuts=0, restores=0)


@pytest.mark.timeout(400)
@pytest.mark.slow
async def test_the_promises_hold_while_every_kind_of_process_is_killed_and_frozen(tmp_path):
    history = await run(SHORT, 1, tmp_path, print)
    assert violations(history) == []
    assert len(history.expected) == SHORT.tasks
    assert tally(history)["outcomes"]["succeeded"] > SHORT.tasks / 2

    task = next(message.task_id for message in history.messages if message.task_result.success)
    for tamper, complaint in TAMPERINGS.items():
        tampered = copy.deepcopy(history)
        tamper(tampered, task)
        assert any(it.startswith(f"{task}: {complaint}") for it in violations(tampered)), tamper.__name__
        tampered.forgotten.append((0, math.inf))  # A restore excuses only a forked journal and a second outcome.
        is_excused = tamper in (skip_an_event, rewrite_an_event)
        assert any(it.startswith(f"{task}: ") for it in violations(tampered)) != is_excused, tamper.__name__


def results_of(history, task):
    return [it for it in history.messages if it.task_id == task and it.HasField("task_result")]


def second_events_of(history, task):
    return [event for it in history.messages if it.task_id == task for event in it.events.events if event.number == 2]


def lose_the_result(history, task):
    for message in results_of(history, task):
        history.messages.remove(message)


def add_another_outcome(history, task):
    history.messages.append(other := copy.deepcopy(results_of(history, task)[0]))
    other.task_result.success = False


def write_again(history, task):
    history.writes.append(task)


def lose_the_write(history, task):
    history.writes.remove(task)


def skip_an_event(history, task):
    for event in second_events_of(history, task):
        event.number = 1_000


def rewrite_an_event(history, task):
    for event in second_events_of(history, task):
        event.payload = b"{}"


TAMPERINGS = {
    lose_the_result: "was lost",
    add_another_outcome: "has two different outcomes",
    write_again: "wrote 2 times",
    lose_the_write: "succeeded without its write",
    skip_an_event: "has a gap",
    rewrite_an_event: "has a broken chain",
}

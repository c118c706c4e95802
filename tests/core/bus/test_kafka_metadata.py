"""Which answers of the brokers are believed, and how long a process pauses before it asks again."""

import random
from itertools import islice

import pytest

from jitney_core.bus import Lane, Topic
from jitney_core.bus.kafka.channel import BrokerAddress
from jitney_core.bus.kafka.cluster import pauses
from jitney_core.bus.kafka.metadata import Metadata

LANES = [Lane(topic, partition) for topic in (Topic.TASKS, Topic.INBOX) for partition in range(2)]
BROKERS = {node: BrokerAddress("broker", node) for node in range(3)}


def changes(dice):
    """What a cluster says after each election, and after each time that a topic is made again."""
    ids, leaders, epochs = (
        {Topic.TASKS: b"t", Topic.INBOX: b"i"},
        dict.fromkeys(LANES, BROKERS[0]),
        dict.fromkeys(LANES, 0),
    )
    while True:
        yield Metadata(BROKERS, {}, dict(ids), dict(leaders), dict(epochs))
        lane = dice.choice(LANES)
        if dice.random() < 0.2:
            ids[lane.topic] += b"+"
            epochs |= {other: 0 for other in LANES if other.topic is lane.topic}
        else:
            leaders[lane], epochs[lane] = dice.choice(list(BROKERS.values())), epochs[lane] + 1


@pytest.mark.parametrize("seed", range(20))
def test_every_later_answer_is_believed_and_no_earlier_one(seed):
    known, answers = Metadata(), list(islice(changes(random.Random(seed)), 30))
    for number, answer in enumerate(answers):
        assert not known.is_newer_than(answer)
        known = known.updated_by(answer)
        assert (known.leaders, known.epochs, known.ids) == (answer.leaders, answer.epochs, answer.ids)
        assert all(known.is_newer_than(earlier) for earlier in answers[:number])


def test_a_broker_that_lacks_a_topic_does_not_make_its_old_leaders_believable():
    first, second = (Metadata(BROKERS, {}, {Topic.TASKS: b"t"}, {}, {LANES[0]: epoch}) for epoch in (0, 1))
    assert Metadata().updated_by(second).updated_by(Metadata(BROKERS)).is_newer_than(first)


def test_pauses_grow_to_about_a_second_and_differ_between_processes():
    ours, theirs = (list(islice(pauses(), 20)) for _ in range(2))
    assert ours[:5] == sorted(ours[:5]) and ours[0] < 0.1
    assert all(0.8 <= pause <= 1.2 for pause in ours[5:])
    assert ours != theirs

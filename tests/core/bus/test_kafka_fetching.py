"""The quick form of the fetch request says what aiokafka's says."""

import random
from io import BytesIO

import pytest
from aiokafka.protocol.fetch import FetchRequest, FetchRequest_v11, FetchResponse_v11

from jitney_core.bus.kafka.fetching import Fetch

WANTED = [("a.tasks", [(0, 2**40), (7, 0)]), ("a.control", [(3, 5)])]


def fetch(epoch=-1):
    return Fetch(1_000, 4_096, [(name, [(it, epoch, at, -1, 256) for it, at in lanes]) for name, lanes in WANTED])


@pytest.mark.parametrize("newest", [4, 10, 11, 17])
def test_the_request_has_the_same_bytes_for_any_broker(newest):
    versions = {FetchRequest.API_KEY: (4, newest)}
    theirs = FetchRequest(1_000, 1, 4_096, 1, [(name, [(*it, 256) for it in lanes]) for name, lanes in WANTED])
    assert fetch().prepare(versions).encode() == theirs.prepare(versions).encode()


def test_the_request_carries_the_leaders_epoch():
    sent = FetchRequest_v11.decode(fetch(epoch=9).prepare({FetchRequest.API_KEY: (4, 17)}).encode())
    assert sent.topics[1] == ("a.control", [(3, 9, 5, -1, 256)])


def test_the_response_keeps_records_errors_and_aborted_transactions():
    with_records, with_error = (0, 0, 9, 8, 1, [(77, 3), (78, 5)], -1, b"records"), (2, 6, -1, -1, -1, None, -1, None)
    quiet = [(1, 0, 4, 4, 0, [], -1, b""), (3, 0, 4, 4, 0, None, -1, None)]
    sent = FetchResponse_v11(0, 0, 0, [("a.tasks", [quiet[0], with_records, with_error]), ("a.control", quiet)])
    request = fetch().prepare({FetchRequest.API_KEY: (4, 17)})
    assert request.RESPONSE_TYPE.decode(BytesIO(sent.encode())).topics == [
        ("a.tasks", [with_records, (2, 6, -1, -1, -1, [], -1, b"")]),
        ("a.control", []),
    ]


@pytest.mark.parametrize("seed", range(50))
def test_skipping_quiet_partitions_loses_no_other(seed):
    chance = random.Random(seed)

    def partition(number):
        offsets, aborted = chance.choices([0, -1, 10, 2**40], k=3), chance.choice([None, [], [], [(0, 0)]])
        records = chance.choice([None, b"", b"", b"", bytes(42), chance.randbytes(5)])
        return number, chance.choice([0, 0, 0, 6]), *offsets, aborted, -1, records

    topics = [(chance.choice(["a", "\0" * 50]), list(map(partition, range(chance.randrange(8))))) for _ in range(4)]
    request = fetch().prepare({FetchRequest.API_KEY: (4, 17)})
    found = request.RESPONSE_TYPE.decode(BytesIO(FetchResponse_v11(0, 0, 0, topics).encode())).topics
    assert found == [
        (name, [(*it[:5], it[5] or [], -1, it[7] or b"") for it in partitions if it[1] or it[7]])
        for name, partitions in topics
    ]

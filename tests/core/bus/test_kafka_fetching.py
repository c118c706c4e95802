"""The quick form of the fetch request says what aiokafka's says."""

from io import BytesIO

import pytest
from aiokafka.protocol.fetch import FetchRequest, FetchResponse_v11

from jitney_core.bus.kafka.fetching import Fetch

ARGUMENTS = (1_000, 1, 4_096, 1, [("a.tasks", [(0, 2**40, 256), (7, 0, 256)]), ("a.control", [(3, 5, 256)])])


@pytest.mark.parametrize("newest", [4, 10, 11, 17])
def test_the_request_has_the_same_bytes_for_any_broker(newest):
    versions = {FetchRequest.API_KEY: (4, newest)}
    assert Fetch(*ARGUMENTS).prepare(versions).encode() == FetchRequest(*ARGUMENTS).prepare(versions).encode()


def test_the_response_keeps_records_errors_and_aborted_transactions():
    with_records, with_error = (0, 0, 9, 8, 1, [(77, 3), (78, 5)], -1, b"records"), (2, 6, -1, -1, -1, None, -1, None)
    quiet = [(1, 0, 4, 4, 0, [], -1, b""), (3, 0, 4, 4, 0, None, -1, None)]
    sent = FetchResponse_v11(0, 0, 0, [("a.tasks", [quiet[0], with_records, with_error]), ("a.control", quiet)])
    request = Fetch(*ARGUMENTS).prepare({FetchRequest.API_KEY: (4, 17)})
    assert request.RESPONSE_TYPE.decode(BytesIO(sent.encode())).topics == [
        ("a.tasks", [with_records, (2, 6, -1, -1, -1, [], -1, b"")]),
        ("a.control", []),
    ]

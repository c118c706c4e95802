from hashlib import sha256

from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.tasks import chain
from jitney_core.tasks.fold import replay
from jitney_core.tasks.repository import packed
from jitney_core.tasks.repository.packed import pack, unpack
from jitney_core.wire import Event

QUICK = settings(max_examples=80, deadline=None, derandomize=True)
SEED, KEYS = bytes(range(16)), [b"new key", b"old key"]

contents = st.tuples(
    st.floats(0, 4e9),
    st.sampled_from(["admitted", "step_started", "two words", ""]),
    st.binary(min_size=1, max_size=12),
    st.sampled_from([b"", b'{"a":"[secret]"}']),
    st.sampled_from([*KEYS, b"", b"unknown key"]),
    st.none() | st.binary(max_size=16),
)
harms = st.sampled_from(["number", "at", "kind", "payload", "salt", "digest", "redacted", "redacted_salt"])


def sealed(events):
    journal = []
    for number, (at, kind, payload, redacted, key, salt) in enumerate(events, start=1):
        salt = chain.salt_of(SEED, number) if salt is None else salt
        previous = journal[-1].hash if journal else b""
        journal.append(chain.seal("t", previous, number, at, kind, payload, salt, redacted=redacted, key=key))
    return journal


def plain(count, key=KEYS[0]):
    return sealed([(1e9 + number, "step_started", b'{"step":"a"}', b"", key, None) for number in range(count)])


@QUICK
@given(st.lists(contents, min_size=1, max_size=8), st.lists(st.tuples(st.integers(0, 7), harms), max_size=2))
def test_a_journal_unpacks_as_it_was_even_if_it_was_harmed(events, harmed):
    journal = sealed(events)
    journal[0].secrets.append("sesame")
    for position, field in harmed:
        journal[position % len(journal)].ClearField(field)
    assert unpack("t", pack("t", journal, {1: SEED}, KEYS), KEYS) == journal


def test_no_change_to_a_packed_row_goes_unnoticed():
    row = pack("t", journal := plain(4), {1: SEED}, KEYS)
    flipped = [row[:at] + bytes([row[at] ^ bit]) + row[at + 1 :] for at in range(len(row)) for bit in (1, 16, 128)]
    for changed in [*flipped, *(row[:length] for length in range(len(row)))]:
        found = unpack("t", changed, KEYS)
        assert found == journal or chain.first_fault("t", found, KEYS)
    assert replay("t", unpack("t", row[:-3], KEYS)).damage


def test_a_reader_without_the_key_gets_the_content_and_the_head_but_cannot_verify():
    found = unpack("t", pack("t", journal := plain(4), {1: SEED}, KEYS), chain.UNKEYED)
    assert [it.payload for it in found] == [it.payload for it in journal] and found[-1] == journal[-1]
    assert "another key" in chain.first_fault("t", found)


def test_what_an_erasure_leaves_verifies_and_differs_for_equal_content():
    twins = [sealed([(1e9, "admitted", b"Ana", b"An*", b"", chain.new_salt())]) for _ in range(2)]
    for [event] in twins:
        chain.erase(event)
        assert chain.first_fault("t", [event]) is None
    [one], [other] = twins
    assert one.digest != other.digest and one.redacted_digest != other.redacted_digest
    kept = {name: getattr(one, name) for name in ("number", "at", "kind", "digest", "redacted_digest", "hash")}
    assert one == Event(**kept)


def test_the_stored_form_never_changes():
    assert sha256(packed._DICTIONARY).hexdigest() == "2d80bbd56c4649d4cadb35d8226b0a80dd83c4d0aecc4403a9930f961da61e6f"
    row = bytes.fromhex(
        "94018101c410000102030405060708090a0b0c0d0e0f8103c4223a201f11d8d45dc32ea66ac33402c8990c7055b64fdd0052"
        "6007367a861753f9ef1cc42433313731343337b4303433363333b63434b234c3919f128169cbc2d8c2c2ccc082121500"
    )
    assert unpack("t", row, KEYS) == plain(3)

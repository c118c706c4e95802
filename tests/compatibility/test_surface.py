from pathlib import Path

from tests.compatibility.surface import surface


def test_nothing_that_was_released_is_gone():
    released = {
        line for path in Path(__file__).with_name("states").glob("*.txt") for line in path.read_text().splitlines()
    }
    assert released
    assert sorted(released - surface()) == []

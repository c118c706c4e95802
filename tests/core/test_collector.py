import gc

import pytest

from jitney.collector import collecting_less_often


@pytest.mark.parametrize(("own", "meanwhile"), [(700, 50_000), (0, 0), (200_000, 200_000)])
def test_the_collector_is_never_made_busier_and_is_left_as_it_was_found(own, meanwhile):
    original = gc.get_threshold()
    gc.set_threshold(own)
    try:
        with collecting_less_often():
            assert gc.get_threshold()[0] == meanwhile
        assert gc.get_threshold() == (own, *original[1:])
    finally:
        gc.set_threshold(*original)

import asyncio

import pytest

from tests.support.waiting import until


async def test_the_first_truthy_value_is_returned_from_a_sync_or_async_condition():
    values = iter([None, [], "first", 0, "second"])
    assert await until(lambda: next(values)) == "first"
    assert await until(lambda: asyncio.sleep(0, next(values))) == "second"


async def test_giving_up_shows_the_condition_and_its_last_value():
    finished = []
    with pytest.raises(AssertionError, match=r"it last returned \[\].*lambda: finished"):
        await until(lambda: finished, timeout=0.01)


async def test_a_condition_that_hangs_is_given_up_too():
    with pytest.raises(AssertionError, match="it never returned"):
        await until(asyncio.Event().wait, timeout=0.01)

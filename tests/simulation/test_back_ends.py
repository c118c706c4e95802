"""The simulated bus and store, held to the contracts' own tests, less those about files and real processes."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.core.bus import test_bus_contract as bus_contract
from tests.core.store import test_contract as store_contract
from tests.simulation.bus import SESSION_SECONDS
from tests.simulation.crew import Node, simulated

BUS_TESTS = [
    bus_contract.test_concurrent_calls_keep_their_order_and_share_their_writes,
    bus_contract.test_follow_rewinds_skips_and_drops_lanes,
    bus_contract.test_a_backlog_in_one_lane_hides_no_other,
    bus_contract.test_a_cancelled_publish_harms_none_that_share_its_write,
    bus_contract.test_the_largest_records_pass_and_a_bad_call_is_refused_whole,
]
STORE_TESTS = [
    store_contract.test_a_wrong_expectation_stops_all_of_its_change_and_no_other,
    store_contract.test_an_empty_value_is_not_a_missing_row,
    store_contract.test_calls_about_nothing_are_answered,
    store_contract.test_any_text_names_a_table_of_its_own,
    store_contract.test_cancelled_calls_disturb_no_other_call,
]


@pytest.mark.parametrize("contract", BUS_TESTS)
@simulated
async def test_the_bus_keeps_the_contract(crew, contract):
    await crew.open(partitions=4)
    await contract(crew.upstream.bus)


@simulated
async def test_the_group_keeps_the_contract(crew, monkeypatch):
    @asynccontextmanager
    async def opened(backend, **_):
        yield Node(crew, "member").bus

    await crew.open(partitions=4)
    monkeypatch.setattr(bus_contract, "opened", opened)
    await bus_contract.test_members_share_the_partitions_and_inherit_marks_without_waiting_for_a_lease(None)


@simulated
async def test_a_frozen_member_loses_its_share_and_gets_one_when_it_wakes(crew):
    await crew.open(partitions=4)
    survivor, other = await crew.upstream.bus.join("survivor"), Node(crew, "other")
    await other.bus.join("other")
    await bus_contract.share_of_size(survivor, 2)
    other.freeze()
    async with asyncio.timeout(SESSION_SECONDS + 2):
        await bus_contract.share_of_size(survivor, 4)
    other.thaw()
    await bus_contract.share_of_size(survivor, 2)


@pytest.mark.parametrize("contract", STORE_TESTS)
@simulated
async def test_the_store_keeps_the_contract(crew, contract):
    await crew.open()
    await contract(crew.upstream.store)


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_the_store_agrees_with_a_dictionary(crew, seed):
    await crew.open()
    await store_contract.test_random_histories_agree_with_a_dictionary(crew.upstream.store, seed)

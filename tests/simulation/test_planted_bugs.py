"""Each of these breaks the product in a way that only shows under a fault, and expects some seed to find it."""

import re

import pytest

from jitney_core.crew.health import Health
from jitney_core.crew.write_log import WriteLog
from jitney_core.store import Change
from jitney_core.tasks.repository import writing
from jitney_core.tasks.repository.ownership import OWNER
from jitney_supervisor.shell import takeover
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.ledger import ledger
from jitney_tools.ledger.entries import LedgerEntry
from tests.simulation import faults
from tests.simulation.promises import Broken
from tests.simulation.storm import run_seed


def assert_caught(promise):
    for seed in range(200):
        try:
            run_seed(seed)
        except Broken as broken:
            assert re.search(promise, str(broken)), broken
            assert f"--seed {seed}" in broken.__notes__[0]
            return
    raise AssertionError("No seed found the bug.")


@pytest.mark.slow
def test_a_commit_that_ignores_a_newer_owner_is_caught(monkeypatch):
    expect = Change.expect
    monkeypatch.setattr(Change, "expect", lambda self, *row: self if row[1] == OWNER else expect(self, *row))
    assert_caught("6: the journal of .* forks|1: message .* other content")


@pytest.mark.slow
def test_a_new_owner_that_forgets_unsent_messages_is_caught(monkeypatch):
    monkeypatch.setattr(writing, "unsent", lambda outbox: [])
    assert_caught("has no result|never published|has no answer|is no dead letter|still holds")


@pytest.mark.slow
def test_a_ledger_that_runs_a_write_of_unknown_outcome_again_is_caught(monkeypatch):
    judge = ledger.judge

    def hopeful(call, *entries: LedgerEntry | None):
        return judge(call, *(None if entry and entry.state == "unknown" else entry for entry in entries))

    monkeypatch.setattr(ledger, "judge", hopeful)
    assert_caught("3: the write .* was made twice")


@pytest.mark.slow
def test_a_retry_that_does_not_share_the_writes_of_its_chain_is_caught(monkeypatch):
    monkeypatch.setattr(CheckedCall, "chain", property(lambda call: [call.caller.task_id]))
    assert_caught("3: the write .* had two keys")


@pytest.mark.parametrize("role", ["supervisor", "worker", "tools"])
@pytest.mark.slow
def test_a_process_that_is_cut_off_and_goes_on_claiming_work_is_caught(monkeypatch, role):
    judge = Health._judge
    monkeypatch.setattr(Health, "_judge", lambda health: health.role == role or judge(health))
    monkeypatch.setattr(faults, "KINDS", ["cut"])  # Only so that an early seed has the fault.
    assert_caught(f"of calm beside .*{role}.* has no result")


@pytest.mark.slow
def test_a_crew_that_trusts_a_store_that_has_gone_back_in_time_is_caught(monkeypatch):
    async def find_nothing(write_log, unchecked):
        return set()

    monkeypatch.setattr(WriteLog, "_forgotten", find_nothing)
    monkeypatch.setattr(takeover, "_doubt_history", lambda found, partition: None)
    monkeypatch.setattr(faults, "RESTORES", 1)
    assert_caught("3: the write .* was made twice")

"""Each of these breaks the product in a way that only shows under a fault, and expects some seed to find it."""

import re

from jitney_core.store import Change
from jitney_core.tasks.repository import writing
from jitney_core.tasks.repository.ownership import OWNER
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.ledger import ledger
from jitney_tools.ledger.entries import LedgerEntry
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


def test_a_commit_that_ignores_a_newer_owner_is_caught(monkeypatch):
    expect = Change.expect
    monkeypatch.setattr(Change, "expect", lambda self, *row: self if row[1] == OWNER else expect(self, *row))
    assert_caught("6: the journal of .* forks|1: message .* other content")


def test_a_new_owner_that_forgets_unsent_messages_is_caught(monkeypatch):
    monkeypatch.setattr(writing, "unsent", lambda outbox: [])
    assert_caught("has no result|never published|has no answer|still holds")


def test_a_ledger_that_runs_a_write_of_unknown_outcome_again_is_caught(monkeypatch):
    judge = ledger.judge

    def hopeful(call, *entries: LedgerEntry | None):
        return judge(call, *(None if entry and entry.state == "unknown" else entry for entry in entries))

    monkeypatch.setattr(ledger, "judge", hopeful)
    assert_caught("3: the write .* was made twice")


def test_a_retry_that_does_not_share_the_writes_of_its_chain_is_caught(monkeypatch):
    monkeypatch.setattr(CheckedCall, "chain", property(lambda call: [call.caller.task_id]))
    assert_caught("3: the write .* had two keys")

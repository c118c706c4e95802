"""Every later release must take up what an earlier one left. Mend the release, never the states or these tests."""

import tarfile
from pathlib import Path

import pytest

from jitney import App, TaskFailed
from jitney.testing import Crew
from tests.compatibility import shop

STATES = sorted(Path(__file__).with_name("states").glob("*.tar.xz"))
CENTURY = 100 * 365 * 86_400


@pytest.fixture(scope="module", params=STATES, ids=lambda path: path.name)
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    app = App("shop")
    app.include(shop.app)
    app.agent(lambda: "packed", name="packing")
    kept = {f"{name}_seconds": CENTURY for name in ("deadline", "review", "pause", "retention", "grace")}
    with Crew(app, folder, **kept) as crew:
        yield crew.client


def test_there_is_a_stored_state():
    assert STATES


def test_finished_tasks_keep_their_outcomes_and_journals(client):
    assert client.task("succeeded").result(timeout=60) == "refunded 20 for A-1"
    journal = client.task("succeeded").journal()
    assert [event.number for event in journal] == list(range(1, len(journal) + 1))
    assert journal[-1].kind == "ended"
    with pytest.raises(TaskFailed) as failure:
        client.task("failed").result(timeout=60)
    assert failure.value.code == "no_order"


@pytest.mark.parametrize("task_id", ["succeeded", "another"])
def test_an_old_write_is_not_made_again(client, task_id):
    task = client.submit(task_id=task_id, playbook="pay_back", parameters={"order_id": "A-1", "amount": 20})
    assert task.result(timeout=60) == "refunded 20 for A-1"
    assert "A-1" not in shop.payments


def test_a_pending_approval_can_be_given(client):
    shop.payments.clear()
    [review] = client.reviews.list(task_id="approval")
    assert review.arguments == {"order_id": "A-2", "amount": 500}
    review.approve()
    assert client.task("approval").result(timeout=60) == "refunded 500 for A-2"
    assert shop.payments == ["A-2"]


def test_a_half_finished_step_resumes_from_its_checkpoint(client):
    [review] = client.reviews.list(task_id="question")
    review.answer("yours truly")
    assert client.task("question").result(timeout=60) == "refunded 10 for A-3, yours truly"
    assert "A-3" not in shop.payments


def test_a_paused_task_can_be_resumed(client):
    task = client.task("paused")
    assert task.status().state == "paused"
    task.resume()
    assert task.result(timeout=60) == "packed"


def test_memories_are_recalled_by_their_own_tenant(client):
    found = client.memory.recall("coffee", tenant="acme")
    assert (found[0].text, found[0].metadata) == ("Ana now prefers coffee.", {"order": "00123"})
    assert not any("Ben" in memory.text for memory in found)

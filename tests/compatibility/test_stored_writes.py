"""Doubts, escalations, retries and `once` records that the first release stored still hold."""

import tarfile
from pathlib import Path

import pytest

from jitney import TaskFailed
from jitney.testing import Crew
from tests.compatibility import till


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writes")
    with tarfile.open(Path(__file__).with_name("states") / "writes-0.1.0.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    with Crew(till.app, folder, **till.NOTHING_EXPIRES) as crew:
        yield crew


@pytest.fixture
def crew(stored):
    till.runs.clear()
    return stored


@pytest.mark.parametrize("id", ["doubt", "twice", "second", "retried.retry1"])
def test_one_approval_of_an_open_doubt_runs_the_write_once(crew, id):
    task = crew.client.task(id)
    crew.review(task).approve()
    assert (task.result(timeout=60), len(till.runs)) == ("paid", 1)


@pytest.mark.parametrize("id", ["escalated", "rerun.retry1"])
def test_an_approval_that_was_used_before_the_upgrade_is_not_used_again(crew, id):
    task = crew.client.task(id)
    crew.review(task).answer("by hand")
    assert (task.result(timeout=60), till.runs) == ("by hand", [])


def test_a_result_given_before_the_upgrade_serves_a_retry(crew):
    assert (crew.client.task("answered").retry().result(timeout=60), till.runs) == ("by hand", [])


def test_a_result_given_after_the_upgrade_serves_every_later_call(crew):
    crew.review(crew.client.task("unanswered")).answer("by hand")
    assert (till.submit(crew, "later", "refund", "unanswered").result(timeout=60), till.runs) == ("by hand", [])


def test_a_doubt_that_an_old_chain_of_retries_rejected_is_asked_again(crew):
    retry = crew.client.task("rejected").retry()
    review = crew.review(retry)
    assert (retry.id, review.kind, till.runs) == ("rejected.retry2", "in_doubt", [])
    review.approve()
    assert (retry.result(timeout=60), till.runs) == ("paid", ["rejected"])


@pytest.mark.parametrize("order", [1042, "1042", 1043, "1043"])
def test_a_once_record_holds_for_the_number_and_the_text(crew, order):
    assert (till.submit(crew, None, "refund", order).result(timeout=60), till.runs) == ("paid", [])


def test_a_retry_of_an_old_task_keeps_its_idempotency_key(crew):
    task = crew.client.task("charged")
    with pytest.raises(TaskFailed) as failure:
        task.result(timeout=60)
    assert task.retry().result(timeout=60) in str(failure.value)
    assert till.runs == []

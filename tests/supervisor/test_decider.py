"""The core by itself, through `step` and `drain`."""

import pytest

from jitney_core.bus import Lane, Record, Topic
from jitney_core.settings import Settings
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage, ControlSignal
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.interface import Delivery, PartitionsDropped, PartitionTaken, TasksLoaded, Tick


def started():
    decider = Decider(Settings(), 1, "supervisor", 0.0, new_salt=lambda: bytes(16), verify=True)
    decide(decider, PartitionTaken(0, Ownership(1), []))
    return decider


@pytest.fixture
def decider():
    return started()


def decide(decider, *inputs, now=1.0):
    decider.step(inputs, now)
    return decider.drain()


def delivery(topic, **content):
    message = AgentMessage(task_id="t", **content)
    return Delivery(Record(Lane(topic, 0), 0, 0.0, b"t", message.SerializeToString()), message)


def request():
    return delivery(Topic.TASKS, task_request=Request(skills="packing").to_wire())


def kinds(decision):
    return [event.kind for change in decision.changes for task in change.tasks for event in task.events]


def test_nothing_is_decided_on_a_record_until_its_task_has_been_looked_up(decider):
    held = decide(decider, request(), Tick(True))
    assert (held.to_load, held.changes) == (["t"], [])
    decided = decide(decider, TasksLoaded(["t"], []), Tick(True))
    assert kinds(decided) == ["admitted", "planning_waits"]
    assert decided.changes[0].ownership.offsets == {"tasks": 1}


def test_a_task_that_was_looked_up_is_asked_for_again_with_one_that_is_still_missing(decider):
    other = request()
    other.message.task_id = "u"
    assert decide(decider, request(), other, TasksLoaded(["t"], []), Tick(True)).to_load == ["t", "u"]


def test_an_ended_task_leaves_memory_with_the_decision_that_holds_its_result(decider):
    cancel = delivery(Topic.CONTROL, control=ControlSignal(type=ControlSignal.CANCEL))
    decided = decide(decider, cancel, request(), TasksLoaded(["t"], []), Tick(True))
    assert kinds(decided) == ["cancel_requested", "admitted", "ended"]
    assert [it.lane.topic for it in decided.messages[0]].count(Topic.RESULTS) == 1
    assert (decided.tasks_held, decided.wake_at) == (0, None)


def test_nothing_times_out_before_the_backlog_has_been_read(decider):
    decide(decider, request(), TasksLoaded(["t"], []), Tick(True))
    assert kinds(decide(decider, Tick(False), now=1e6)) == []
    assert kinds(decide(decider, Tick(True), now=1e6)) == ["ended"]


def test_the_records_of_a_partition_that_is_dropped_are_left_to_its_next_owner(decider):
    decide(decider, request(), Tick(True))
    assert decide(decider, PartitionsDropped([0]), TasksLoaded(["t"], []), Tick(True)).changes == []


def test_the_same_inputs_give_the_same_rows():
    first, second = (decide(started(), request(), TasksLoaded(["t"], []), Tick(True)) for _ in range(2))
    assert first.changes[0].tasks[0].row == second.changes[0].tasks[0].row


def test_a_partition_that_is_taken_afresh_keeps_none_of_its_tasks_from_before(decider):
    assert decide(decider, request(), TasksLoaded(["t"], []), Tick(True)).tasks_held == 1
    decided = decide(decider, PartitionTaken(0, Ownership(1), []), Tick(True))
    assert (decided.tasks_held, decided.wake_at) == (0, None)

from typing import get_args

import msgspec
import pytest

from jitney_core.plans.model import PlanSpec, Skill, StepSpec
from jitney_core.tasks import events
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.fold import fold
from jitney_core.tasks.fold_steps import WAITED
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Task
from jitney_core.tasks.view import status_of, wait_of
from jitney_core.tasks.waits import ForModel, ForResume, ForRetry, ForSkill, ForSlot, Wait

ASSIGNED = events.StepAssigned("a", 1, 0, "", events.Score("w", "agent", 1, 1, 1, 1, 1))


def task_after(*later):
    task, plan = Task("t"), PlanSpec([StepSpec("a", {"packing": Skill()})])
    for event in (events.Admitted(Request("x"), "", 0, 60, (0, 0)), events.Planned("", plan), *later):
        fold(task, events.decode_event(event.kind, msgspec.json.encode(event)), 1.0)
    return task


def test_a_format_1_journal_that_only_said_so_in_words_still_waits_for_a_model():
    sentence = "No model is available, so the task is kept. It goes on by itself when one is back."
    task = task_after(ASSIGNED, events.StepHandedBack("a", sentence))
    assert (wait_of(task.steps["a"]), task.degraded) == (ForModel(), (WAITED,))


def test_any_other_sentence_of_format_1_is_still_shown():
    task = task_after(events.StepWaiting("a", "Waiting for a worker with skill packing: none is running."))
    assert status_of(task).reason == "Step 'a': Waiting for a worker with skill packing: none is running."


def test_a_wait_does_not_depend_on_its_wording():
    task = task_after(ASSIGNED, events.StepHandedBack("a", "Reworded.", ForModel()))
    assert wait_of(task.steps["a"]) == ForModel()


@pytest.mark.parametrize(
    ("later", "wait"),
    [
        ([], ForSlot("skill packing")),
        ([ASSIGNED], None),
        ([events.StepWaiting("a", "", ForSkill("skill packing"))], ForSkill("skill packing")),
        ([events.StepWaiting("a", "", ForSkill("skill packing")), ASSIGNED], None),
        ([ASSIGNED, events.AttemptFailed("a", Failure("boom", "It broke."), 5.0)], ForRetry(5.0, 2, "It broke.")),
        ([events.Paused("1", 9.0)], ForResume()),
        (
            [ASSIGNED, events.Paused("1", 9.0), events.Resumed("2"), events.StepHandedBack("a", "", ForResume())],
            ForSlot("skill packing"),
        ),
    ],
)
def test_a_step_holds_the_wait_that_is_true_now(later, wait):
    assert wait_of(task_after(*later).steps["a"]) == wait


def test_every_wait_can_be_stored_and_has_words_of_its_own():
    base = ForSlot.__base__
    assert set(get_args(Wait)) == set(base.__subclasses__())
    assert all("__str__" in vars(kind) for kind in get_args(Wait))

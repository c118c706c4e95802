import msgspec
import pytest

from jitney_core.plans.model import PlanSpec, Skill, StepSpec
from jitney_core.tasks.events import Planned, StepExpanded, decode_sharing_plans

PLAN = PlanSpec([StepSpec("a", {"sql": Skill(0.5)}, input={"plan": {"$param": "plan"}})], {"$step": "a"})


def read_back(event):
    return decode_sharing_plans(event.kind, msgspec.json.encode(event))


@pytest.mark.parametrize("kind", [Planned, StepExpanded])
def test_tasks_of_a_playbook_share_its_plan_and_keep_their_own_parameters(kind):
    events = [kind("why", PLAN, "brief", {"plan": number}) for number in (1, 2**70)]
    first, second = map(read_back, events)
    assert [first, second] == events
    assert first.plan is second.plan


def test_a_changed_playbook_keeps_each_of_its_plans_and_a_lone_plan_is_not_kept():
    changed = Planned("why", PlanSpec([StepSpec("b", tool="find")]), "brief")
    assert read_back(Planned("why", PLAN, "brief")).plan == PLAN
    assert read_back(changed) == changed
    lone = Planned("why", PLAN, parameters={"playbook": "brief"})
    assert read_back(lone) == lone
    assert read_back(lone).plan is not read_back(lone).plan

"""What a catalogue makes of names that two apps have."""

from jitney_core.plans import feasibility
from jitney_core.plans.manifest import AgentSpec, Catalogue, Manifest, ToolSpec
from jitney_core.plans.model import Playbook, Skill
from jitney_core.plans.parsing import parse_plan

PLAN = parse_plan({"steps": [{"id": "pay", "tool": "refund"}]})


def manifest(app):
    agents = [AgentSpec("clerk", {"clerk": 1.0}, 1), AgentSpec("writer", {"prose": 0.8}, 1)]
    tools = [ToolSpec("refund", "write"), ToolSpec(f"{app}_hours", "read")]
    return Manifest(app, "1", "worker", agents, [Playbook("pay", PLAN)], tools)


def test_the_planner_is_offered_names_that_stay_right_while_an_app_is_away():
    shop = manifest("shop")
    offer = Catalogue([shop, manifest("arcade")]).offer([shop])
    assert [it.name for it in (*offer.tools, *offer.playbooks)] == ["shop.refund", "shop_hours", "shop.pay"]
    assert [skill for agent in offer.agents for skill in agent.skills] == ["shop.clerk", "prose"]
    steps = [{"id": "a", "tool": "shop.refund"}, {"id": "b", "skills": "shop.clerk"}]
    assert feasibility.check(parse_plan({"steps": steps}), Catalogue([offer])) == []


def test_every_apps_agents_compete_for_a_declared_skill():
    catalogue = Catalogue([manifest("shop"), manifest("arcade")])
    apps = [catalogue.place({name: Skill()}, "shop")[0] for name in ("prose", "arcade.prose", "clerk")]
    assert apps == [None, "arcade", "shop"]


def test_a_tool_whose_service_has_yet_to_start_is_waited_for_and_not_taken_from_another_app():
    worker = Manifest("shop", "1", "worker", playbooks=[Playbook("pay", PLAN)], declared_tools=["refund"])
    [fault] = feasibility.check(worker.playbooks[0].plan, Catalogue([worker, manifest("arcade")]))
    assert (fault.code, fault.may_pass) == ("unknown_tool", True)

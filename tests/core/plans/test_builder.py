import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import pytest

from jitney import App
from jitney_core.errors import DefinitionError
from jitney_core.plans.builder import Plan, playbook_from_function
from jitney_core.plans.model import Skill
from jitney_core.plans.parsing import parse_plan


def declare(function):
    return playbook_from_function(function, name="brief", examples=[])


def test_python_and_json_give_the_same_plan():
    app = App("desk")

    @app.tool
    def find_order(): ...

    def brief(plan: Plan, order_id: str, limit: int = 3):
        """Sum up an order."""
        order = plan.step("order", tool=find_order, input={"id": order_id}, timeout=timedelta(seconds=5), retries=1)
        lines = plan.step("lines", skills={"x": Skill(min=0.5)}, each=order["lines"], input=plan.item, concurrency=2)
        plan.step("note", playbook="note", after=[lines], when="order.total > limit", optional=True)
        return {"text": plan.format("First: {}", lines[0])}

    steps = [
        {"id": "order", "tool": "find_order", "input": {"id": {"$param": "order_id"}}, "timeout": 5, "retries": 1},
        {"id": "lines", "skills": {"x": {"min": 0.5}}, "each": {"$step": "order.lines"}, "input": {"$item": ""}},
        {"id": "note", "playbook": "note", "after": "lines", "when": "order.total > limit", "optional": True},
    ]
    steps[1]["concurrency"] = 2
    app.playbook(brief)
    playbook = app.playbooks["brief"]
    assert playbook.plan == parse_plan(
        {"steps": steps, "result": {"text": {"$format": ["First: {}", {"$step": ["lines", 0]}]}}}
    )
    assert (playbook.description, playbook.parameters["required"]) == ("Sum up an order.", ["order_id"])


def test_python_values_become_json_and_a_dataclass_may_hold_placeholders():
    @dataclass
    class Line:
        price: Decimal
        order: object

    plan = Plan()
    plan.step("b", tool="t", input={"on": date(2025, 1, 2), "line": Line(Decimal("1.10"), plan.step("a", tool="t"))})
    step = plan.build().steps[1]
    assert step.input == {"on": "2025-01-02", "line": {"price": "1.10", "order": {"$step": "a"}}}
    assert step.after == ["a"]


@pytest.mark.parametrize(
    ("misuse", "remedy"),
    [
        (lambda value: 1 if value else 0, "when="),
        (lambda value: value == "open", "when="),
        (lambda value: f"Order {value}", "plan.format"),
        (lambda value: "Order " + value, "plan.format"),
        (lambda value: [part for part in value], "each="),  # noqa: C416
        (lambda value: value * 2, "Compute in an agent"),
        (lambda value: value.status, '["status"]'),
        (lambda value: value[1:], "one part at a time"),
    ],
)
def test_using_a_placeholder_as_a_value_names_the_way_to_do_it(misuse, remedy):
    with pytest.raises(DefinitionError, match=f"^Playbook 'brief': .*{re.escape(remedy)}"):
        declare(lambda plan, order: plan.step("a", tool="t", input={"x": misuse(order)}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"after": "reserch"}, "step 'draft' waits for 'reserch', which does not exist. Steps: research, draft."),
        ({"after": "draft"}, "step 'draft' waits for itself"),
        ({"when": "reserch.ok"}, "step 'draft' has 'reserch' in its rule"),
    ],
)
def test_a_broken_playbook_is_refused_where_it_is_declared(options, message):
    def brief(plan):
        plan.step("research", skills="x")
        plan.step("draft", skills="x", **options)

    with pytest.raises(DefinitionError, match=re.escape(f"Playbook 'brief': {message}")):
        declare(brief)


def test_an_async_playbook_is_refused():
    async def brief(plan): ...

    with pytest.raises(DefinitionError, match="plain def"):
        declare(brief)


@pytest.mark.parametrize("result", [0, False, "", []])
def test_a_falsy_result_is_a_result(result):
    assert declare(lambda plan: result).plan.result == result


@pytest.mark.parametrize("key", ["when", "requires", "done_when"])
def test_an_unknown_name_in_any_rule_is_refused_where_it_is_declared(key):
    def brief(plan: Plan, limit: int):
        plan.step("pay", tool="pay", **{key: "limt > 0"})

    with pytest.raises(DefinitionError, match="'limt' in its rule"):
        declare(brief)


def test_done_when_may_name_the_steps_own_value():
    def brief(plan: Plan, limit: int):
        plan.step("pay", tool="pay", done_when="result.amount < limit && pay.settled")

    assert declare(brief).plan.steps[0].after == []

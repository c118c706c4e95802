import functools
from datetime import date
from itertools import pairwise
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from jitney_core import limits
from jitney_core.errors import InputError
from jitney_core.plans.feasibility import check
from jitney_core.plans.graphs import cycles
from jitney_core.plans.manifest import AgentSpec, Catalogue, Manifest, ToolSpec
from jitney_core.plans.model import Playbook
from jitney_core.plans.parsing import parse_plan
from jitney_core.values.functions import Function
from tests.core.plans.strategies import QUICK, json_values, plans


class Order(BaseModel):
    total: float
    skus: list[str]


def find(order_id: str) -> Order: ...


def ship(count: Annotated[int, Field(ge=1)] = 1, speed: Literal["fast", "slow"] = "slow", on: date | None = None): ...


@functools.cache
def signature(function):
    return Function(function, label="Tool", context=Catalogue, context_names=())


def tool(function):
    return ToolSpec(function.__name__, "read", input=signature(function).input, output=signature(function).output)


def faults(*steps, **playbooks):
    manifest = Manifest(
        "shop",
        "1",
        "worker",
        agents=[AgentSpec("clerk", {"orders": 0.6}, 1), AgentSpec("writer", {"reply": 0.9, "x": 1}, 1)],
        tools=[tool(find), tool(ship), ToolSpec("t", "read")],
        playbooks=[Playbook(name, parse_plan({"steps": [step]})) for name, step in playbooks.items()],
    )
    return check(parse_plan({"steps": list(steps)}), Catalogue([manifest]))


FIND = {"id": "order", "tool": "find", "input": {"order_id": "A-1"}}


@pytest.mark.parametrize(
    ("step", "code", "message"),
    [
        ({"id": "order", "tool": "t"}, "duplicate_step", "'order' is used 2 times"),
        ({"tool": "t", "after": "ordr"}, "missing_step", "'ordr', which does not exist. Steps: order, a."),
        ({"tool": "t", "after": "a"}, "cycle", "'a' waits for itself"),
        ({"tool": "fnd"}, "unknown_tool", "Tools: find, ship, t."),
        ({"playbook": "p"}, "unknown_playbook", "'p', which no app has"),
        ({"skills": "order"}, "unknown_skill", "Skills: orders, reply, x."),
        ({"skills": ["orders", "reply"]}, "unknown_skill", "one agent with 'orders' and 'reply'"),
        ({"skills": {"orders": {"min": 0.7}}}, "unknown_skill", "Nearest: 'clerk', with orders 0.6."),
        ({"tool": "find"}, "input_mismatch", "lacks 'order_id'"),
        ({"tool": "ship", "input": {"cont": 1}}, "input_mismatch", "has 'cont', which it does not take"),
        ({"tool": "ship", "input": {"count": 0}}, "input_mismatch", "integer (minimum 1), but is 0"),
        ({"tool": "ship", "input": {"speed": "warp"}}, "input_mismatch", "but is 'warp'"),
        ({"tool": "ship", "input": {"count": {"$step": "order.skus"}}}, "input_mismatch", "is array"),
        ({"tool": "t", "input": {"x": {"$step": "order.totl"}}}, "input_mismatch", "Fields: total, skus."),
        ({"tool": "t", "each": {"$step": "order.total"}}, "input_mismatch", "each must be array"),
        ({"tool": "t", "each": {"$step": "order.skus"}, "input": {"x": {"$item": "y"}}}, "input_mismatch", "string"),
        ({"tool": "t", "each": [0] * (limits.STEPS_PER_TASK + 1)}, "too_many_steps", "10,002 steps"),
    ],
)
def test_each_kind_of_fault_is_named(step, code, message):
    (fault,) = faults(FIND, {"id": "a", **step})
    assert fault.code == code
    assert message in fault.message
    assert fault.may_pass == code.startswith("unknown")


def test_an_input_that_converts_is_let_through():
    input = {"count": "2", "on": "2025-01-02", "speed": {"$step": "order.skus.0"}}
    assert faults(FIND, {"id": "a", "tool": "ship", "input": input}) == []


def test_a_fault_that_no_new_process_could_mend_comes_first():
    found = faults({"id": "a", "tool": "new"}, {"id": "b", "tool": "find"})
    assert [fault.code for fault in found] == ["input_mismatch", "unknown_tool"]


def test_a_fault_in_a_nested_playbook_is_put_down_to_the_step_that_leads_there():
    (fault,) = faults({"id": "a", "playbook": "p"}, p={"id": "b", "playbook": "q"}, q={"id": "c", "tool": "gone"})
    assert fault.step == "a"
    assert fault.message.startswith("Playbook 'q': step 'c' needs tool 'gone'")


def test_a_playbook_may_use_itself_only_under_a_rule():
    again = {"id": "a", "playbook": "p"}
    assert [fault.code for fault in faults(again, p=again)] == ["cycle"]
    assert faults(again, p={**again, "when": "false"}) == []


def test_playbooks_nested_past_the_limit_are_refused():
    chain = {f"p{n}": {"id": "a", "playbook": f"p{n + 1}"} for n in range(limits.PLAN_DEPTH)}
    chain[f"p{limits.PLAN_DEPTH}"] = {"id": "a", "tool": "t"}
    assert [fault.code for fault in faults({"id": "a", "playbook": "p0"}, **chain)] == ["too_deep"]
    assert faults({"id": "a", "playbook": "p1"}, **chain) == []


def test_a_cycle_through_the_largest_plan_is_named_briefly():
    count = limits.STEPS_PER_TASK
    (fault,) = faults(*({"id": f"s{n}", "tool": "t", "after": f"s{(n + 1) % count}"} for n in range(count)))
    assert fault.code == "cycle"
    assert len(fault.message) < 200


@settings(QUICK, max_examples=200)
@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcdef"), unique=True, max_size=3)))
def test_cycles_show_exactly_the_edges_that_lie_on_one(edges):
    def reaches(start, end, seen=""):
        return start == end or any(reaches(n, end, seen + start) for n in edges.get(start, ()) if n not in seen + start)

    found = list(cycles(edges))
    assert all(cycle[0] == cycle[-1] and len(set(cycle)) == len(cycle) - 1 for cycle in found)
    shown = {edge for cycle in found for edge in pairwise(cycle)}
    assert shown == {(node, other) for node in edges for other in edges[node] if reaches(other, node)}


@QUICK
@given(plans())
def test_a_sound_plan_passes_whatever_the_order_of_its_steps(plan):
    assert faults(*plan["steps"], p={"id": "a", "tool": "t"}) == []


@settings(QUICK, max_examples=200)
@given(st.sampled_from(["count", "speed", "on"]), st.sampled_from(["2", 2.0, "fast", "2025-01-02", 0]) | json_values)
def test_a_literal_input_is_refused_only_if_the_tool_would_refuse_it(name, value):
    if faults({"id": "a", "tool": "ship", "input": {"$literal": {name: value}}}):
        with pytest.raises(InputError):
            signature(ship).arguments({name: value}, None)

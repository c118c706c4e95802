import re
from datetime import timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core import values
from jitney_core.errors import DefinitionError
from jitney_core.plans import templates
from jitney_core.plans.feasibility import check
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import PlanSpec, Skill
from jitney_core.plans.parsing import parse_plan, parse_skills, single_step
from tests.core.plans.strategies import QUICK, json_values, plans, step_like


def one_step(**fields):
    return parse_plan({"steps": [{"id": "a", "skills": "x", **fields}]}).steps[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("orders", {"orders": Skill()}),
        ("orders, reply", {"orders": Skill(), "reply": Skill()}),
        (["orders", "reply"], {"orders": Skill(), "reply": Skill()}),
        ({"orders": 0.5}, {"orders": Skill(want=0.5)}),
        ({"orders": {"min": 0.7}}, {"orders": Skill(min=0.7)}),
        ({"orders": Skill(want=0.8, min=0.2)}, {"orders": Skill(want=0.8, min=0.2)}),
    ],
)
def test_skills_can_be_written_in_every_form(given, expected):
    assert parse_skills(given) == expected


def test_a_step_waits_once_for_each_step_that_it_names_or_uses():
    last = {
        "id": "last",
        "tool": "t",
        "after": ["a", "c"],
        "each": {"$step": "b.rows"},
        "input": {"x": {"$format": ["{}", {"$step": "c"}]}, "y": {"$literal": {"$step": "unused"}}},
        "when": 'd.ok && steps["e-1"].ok && limit > 1',
    }
    others = [{"id": name, "tool": "t"} for name in ("a", "b", "c", "d", "e-1", "unused")]
    assert sorted(parse_plan({"steps": [last, *others]}).steps[0].after) == ["a", "b", "c", "d", "e-1"]


def test_the_default_result_is_the_final_step_or_all_final_steps():
    steps = [{"id": "a", "tool": "t"}, {"id": "b.1", "tool": "t", "after": "a"}]
    assert parse_plan({"steps": steps}).result == {"$step": ["b.1"]}
    steps.append({"id": "c", "tool": "t"})
    assert parse_plan({"steps": steps}).result == {"b.1": {"$step": ["b.1"]}, "c": {"$step": "c"}}


@pytest.mark.parametrize("marker", sorted(templates.MARKERS))
def test_a_step_may_be_called_like_a_marker(marker):
    plan = parse_plan({"steps": [{"id": marker, "tool": "t"}]})
    assert templates.fill(plan.result, step={marker: 7}.__getitem__, parameters={}) == 7


def test_null_means_absent_and_durations_become_seconds():
    assert one_step(tool=None, when=None, input=None) == one_step()
    assert one_step(timeout=timedelta(minutes=2)).timeout == 120
    assert one_step(retries=0).retries == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": None}, "Step number 1 has no 'id'"),
        ({"id": " "}, "not blank"),
        ({"id": "a\nb"}, "control character"),
        ({"id": "a" * 201}, "longer than 200"),
        ({"skills": None}, "and has none"),
        ({"tool": "t"}, "has skills and tool"),
        ({"skills": {"x": 1.5}}, "from 0 to 1, not 1.5"),
        ({"skills": {"x": {"minimum": 1}}}, "unknown key 'minimum'"),
        ({"skills": []}, "not []"),
        ({"retris": 1}, "unknown key 'retris'. Nearest: retries"),
        ({"retries": -1}, "whole number from 0"),
        ({"retries": True}, "not True"),
        ({"timeout": 0}, "above 0"),
        ({"timeout": float("nan")}, "not nan"),
        ({"optional": "maybe"}, "true or false"),
        ({"concurrency": 2}, "no 'each'"),
        ({"each": "abc"}, "must be a list"),
        ({"input": [1]}, "must be an object"),
        ({"input": {"x": {"$item": ""}}}, "a step that has 'each'"),
        ({"input": {"x": {"$step": 3}}}, "$step takes a path"),
        ({"input": {"x": {"$format": ["{} {}", 1]}}}, "2 {} for 1 values"),
        ({"when": "a = 1"}, "not valid CEL"),
        ({"when": True}, "A rule is CEL text"),
    ],
)
def test_a_malformed_step_is_refused_with_the_cause(fields, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        one_step(**fields)


@pytest.mark.parametrize("data", [[], {}, {"steps": {}}, {"steps": []}, {"steps": ["a"]}, {"step": []}])
def test_what_is_not_a_plan_is_refused(data):
    with pytest.raises(DefinitionError):
        parse_plan(data)


@QUICK
@given(st.dictionaries(st.sampled_from(["x", "$step"]), json_values))
def test_the_parameters_of_a_single_step_are_data(parameters):
    (step,) = single_step("orders", parameters).steps
    assert templates.fill(step.input, step=None, parameters={}) == parameters


@settings(QUICK, max_examples=300)
@given(st.lists(step_like, max_size=3), json_values)
def test_any_json_is_parsed_and_checked_or_refused_cleanly(steps, result):
    try:
        plan = parse_plan({"steps": steps, "result": result})
    except DefinitionError as error:
        assert str(error).encode()
    else:
        assert all(fault.message.encode() for fault in check(plan, Catalogue([]), parameters={}))


@QUICK
@given(plans())
def test_a_plan_survives_the_wire_and_a_second_parse(data):
    plan = parse_plan(data)
    assert msgspec.json.decode(values.encode(plan), type=PlanSpec) == plan
    assert parse_plan(values.to_json(plan)) == plan


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"id": "a", "tool": "t", "input": {"texts": [{"$param": "text"}] * 300_000}}], "500,000 members"),
        ([{"id": f"s{number}", "tool": "t", "when": f"a > {number}"} for number in range(2_001)], "2,001 different"),
        ([{"id": f"s{number}", "tool": "t", "when": "a || " * 700 + f"b{number}"} for number in range(30)], "100,000"),
    ],
    ids=["members", "rules", "long rules"],
)
def test_a_plan_that_would_take_long_to_check_is_refused_at_once(steps, message):
    with pytest.raises(DefinitionError, match=message):
        parse_plan({"steps": steps})

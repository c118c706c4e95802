import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitney_core import limits
from jitney_core.errors import DefinitionError, InputError
from jitney_core.plans import templates
from jitney_core.plans.parsing import parse_plan
from jitney_core.plans.placeholders import Placeholder, to_template
from jitney_core.values.rules import Rule
from tests.core.plans.strategies import QUICK, json_values, words

STEPS = {"order": {"lines": [{"sku": "A"}, {"sku": "B"}], "a.b": 1, "total": 12.5}, "skipped": None}


def fill(template, **parameters):
    return templates.fill(template, step=STEPS.__getitem__, parameters=parameters, item={"n": 3})


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ({"$step": "order.lines.0.sku"}, "A"),
        ({"$step": ["order", "lines", -1, "sku"]}, "B"),
        ({"$step": ["order", "a.b"]}, 1),
        ({"$step": "skipped.any.part"}, None),
        ([{"$param": "who"}, {"$item": "n"}, {"$item": ""}], ["Ana", 3, {"n": 3}]),
        ({"$format": ["{{{}}} {} {}", {"$param": "who"}, {"$item": ""}, None]}, '{Ana} {"n":3} null'),
        ({"$literal": {"$step": "order"}}, {"$step": "order"}),
        ({"$step": "order", "other": 1}, {"$step": "order", "other": 1}),
        ("$step {who} {{order}}", "$step {who} {{order}}"),
    ],
)
def test_a_template_is_filled(template, value):
    assert fill(template, who="Ana") == value


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("order.totl", "finds no 'totl'. Keys there: lines, a.b, total."),
        ("order.lines.2", "in a list of 2"),
        ("order.lines.sku", "in a list of 2"),
        ("order.total.cents", "in 12.5, which has no parts"),
    ],
)
def test_a_missing_part_is_named(path, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fill({"$step": path})


@pytest.mark.parametrize("text", ["{0}", "{name}", "{0.__class__}", "{:>9}", "{"])
def test_a_format_has_no_fields_or_attributes(text):
    with pytest.raises(DefinitionError, match="may hold only"):
        templates.check_format([text, 1])


@pytest.mark.parametrize("part", [{"$param": "big"}, {"$format": ["{}!", {"$param": "big"}]}])
def test_a_value_past_the_limit_is_refused_before_it_is_written_out(part):
    big = "x" * (limits.VALUE_BYTES // 8)
    assert len(fill([part] * 7, big=big)) == 7
    with pytest.raises(InputError, match="32 MiB"):
        fill([part] * 100_000, big=big)


def test_a_format_stops_at_the_size_limit():
    with pytest.raises(InputError, match="32 MiB"):
        fill({"$format": ["{}" * 1000, *[{"$param": "big"}] * 1000]}, big="x" * (limits.VALUE_BYTES // 8))


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("order.total > limit", True),
        ('steps["order"].total > 20', False),
        ("skipped == null", True),
        ("item > 1", True),
    ],
)
def test_a_rule_reads_steps_parameters_and_the_item(rule, holds):
    steps = [{"id": "x", "tool": "t", "each": [2], "when": rule}, *({"id": name, "tool": "t"} for name in STEPS)]
    spec = parse_plan({"steps": steps}).steps[0]
    assert (
        templates.holds(Rule(rule), spec, step=STEPS.__getitem__, parameters={"limit": 10, "order": 0}, item=2) is holds
    )


@QUICK
@given(json_values)
def test_data_stays_data_whatever_it_looks_like(data):
    for template in (templates.literal(data), to_template(data)):
        assert not list(templates.references(template))
        assert fill(template) == data


@QUICK
@given(json_values, words)
def test_a_value_that_was_filled_in_is_not_read_again(data, text):
    assert fill([{"$param": "data"}], data=data) == [data]
    assert fill({"$format": ["<{}|{}>", {"$param": "text"}, "end"]}, text=text) == f"<{text}|end>"


@QUICK
@given(st.lists(words | st.integers(0, 2), max_size=4), json_values)
def test_indexing_a_placeholder_finds_what_indexing_the_value_would(path, leaf):
    value, placeholder = leaf, Placeholder({"$param": "value"})
    for key in reversed(path):
        value = {key: value} if isinstance(key, str) else [*[None] * key, value]
    for key in path:
        placeholder = placeholder[key]
    assert fill(to_template(placeholder), value=value) == leaf

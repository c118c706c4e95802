from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.plans.parsing import parse_plan
from jitney_supervisor.agents.recipes import recipe_of

TEXT = "Refund $25 on A-1042 and tell ann@mail.example"
PARAMETERS = {"order": "A-1042", "amount": 25, "to": "ann@mail.example"}


def plan_with(**fields):
    input = {name: {"$param": name} for name in PARAMETERS} | fields.pop("input", {})
    return parse_plan({"steps": [{"id": "pay", "tool": "refund", "input": input} | fields]})


@pytest.mark.parametrize(
    "fields",
    [
        {"input": {"order": "A-1042"}},
        {"input": {"cents": 2500}},
        {"input": {"note": "for order 1042"}},
        {"input": {"note": {"$format": ["Dear Ann, {}", {"$param": "amount"}]}}},
        {"input": {"by_order": {"A-1042": True}}},
        {"input": {"by_order": {"order_1042": True}}},
        {"input": {"data": {"$literal": {"$param": "A-1042"}}}},
        {"input": {"due": "2026-01-31"}},
        {"done_when": "result.amount == 25"},
        {"when": "order == 'A-1042'"},
        {"id": "refund_1042"},
        {"each": ["A-1042"]},
    ],
)
def test_a_plan_that_holds_or_may_have_derived_a_value_makes_no_recipe(fields):
    with pytest.raises(InputError):
        recipe_of(TEXT, {}, plan_with(**fields), PARAMETERS)


@pytest.mark.parametrize(
    "text",
    [
        "Refund €9 on A-7 and tell bo@mail.example",
        "Refund $-9 on A-7 and tell bo@mail.example",
        "Refund $1,000 on A-7 and tell bo@mail.example",
        "Refund $1.000 on A-7 and tell bo@mail.example",
        "Refund $9 on B-7 and tell bo@mail.example",
        "Refund $A-7 on 9 and tell bo@mail.example",
        "Refund $9 on A-7 and tell bo@mail.example, or not",
        "Refund $<value> on A-7 and tell bo@mail.example",
    ],
)
def test_a_recipe_fits_no_request_that_might_mean_something_else(text):
    assert recipe_of(TEXT, {}, plan_with(), PARAMETERS).parameters_for(text, {}) is None


def test_values_are_found_in_chinese_and_among_the_requests_parameters():
    parameters = PARAMETERS | {"fast": True}
    recipe = recipe_of("订单A-1042退款25元", {"to": "ann@mail.example", "fast": True}, plan_with(), parameters)
    found = recipe.parameters_for("订单A-7退款9元", {"to": "bo@mail.example", "fast": True})
    assert found == {"order": "A-7", "amount": 9, "to": "bo@mail.example", "fast": True}
    assert recipe.parameters_for("订单A-7退款9元", {"to": "bo@mail.example", "fast": False}) is None


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    old=st.tuples(st.integers(7_000, 7_999), st.integers(7_000, 7_999)),
    new=st.tuples(st.integers(100, 699), st.integers(100, 699)),
    declared=st.sets(st.sampled_from(["order", "amount"])),
    leak=st.sampled_from(["", "{order}", "No. {order}!", "{amount}", "{amount}00", "x{amount}", "k_{order}"]),
    place=st.sampled_from(["input", "key", "expects", "id", "constant"]),
)
def test_a_reused_plan_never_carries_over_an_id_or_an_amount(old, new, declared, leak, place):
    """Whatever the model made a parameter, and wherever it wrote a value out."""
    leak = leak.format(order=old[0], amount=old[1]) or "plain"
    known = {"order": f"A-{old[0]}", "amount": old[1]}
    parameters = {name: known[name] for name in declared} | ({"extra": leak} if place == "constant" else {})
    input = {name: {"$param": name} if name in declared else known[name] for name in known}
    input |= {"input": {"note": leak}, "key": {leak: True}}.get(place, {})
    step = {"id": "pay", "tool": "refund", "input": input} | ({place: leak} if place in ("expects", "id") else {})
    reused = None
    with suppress(InputError):
        recipe = recipe_of(f"Refund {old[1]} on A-{old[0]}", {}, parse_plan({"steps": [step]}), parameters)
        reused = recipe.parameters_for(f"Refund {new[1]} on A-{new[0]}", {})
    if reused is not None:
        assert (reused["order"], reused["amount"]) == (f"A-{new[0]}", new[1])
        assert not any(str(value) in values.encode([recipe.plan, reused]).decode() for value in old)
    else:
        assert leak != "plain" or len(declared) < 2

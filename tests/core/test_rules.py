import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import DefinitionError, InputError
from jitney_core.values.rules import Effort, Rule
from tests.core.plans.strategies import QUICK, json_values

VALUES = {
    "amount": 120.5,
    "count": 3,
    "price": "100.10",
    "cheap": "9.50",
    "type": "refund",
    "order": {"status": "open", "lines": [{"qty": 1}, {"qty": 4}], "gift-wrap": True, "note": None},
}


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ("amount > 100", True),
        ("count == 3.0 && count < amount", True),
        ("price != null && price > 100 && 101 > price", True),
        ("price > cheap && price < amount", True),
        ("price == '100.10' && price < '9' && 5 < price.size()", True),
        ("order.status in ['open', 'held']", True),
        ("order['gift-wrap'] && order.note == null", True),
        ("has(order.coupon)", False),
        ("'status' in order && order.status.startsWith('op')", True),
        ("order.lines.exists(line, line.qty > count)", True),
        ("order.lines.all(count, count.qty > 1) || count > 3", False),
        ("size(order.lines) == 2 && order.lines[1].qty == 4", True),
        ("type.upperAscii().matches('^REF')", True),
        ("false && order.coupon.code == 'x'", False),
    ],
)
def test_a_rule_is_evaluated_without_changing_its_values(source, holds):
    given = copy.deepcopy(VALUES)
    assert Rule(source).holds(given) is holds
    assert given == VALUES


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("a.b > c[d] // e", "acd"),
        ("a == 'b' || c == \"d'\" || r'''e''' == ''", "ac"),
        ("a.exists(x, x > b) && size(c) > 1e3", "abc"),
        ("a.all(x, x) && x", "ax"),
        ("type(a) == string", "a"),
    ],
)
def test_a_rule_knows_which_names_it_reads(source, names):
    assert Rule(source).names == set(names)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("amount > 100 and paid", "line 1, column 14"),
        ("", "not valid CEL"),
        ("len(lines) > 1", "calls len(), which CEL does not have"),
        ("(" * 500 + "a" + ")" * 500, "not valid CEL"),
        ("a || " * 1000 + "a", "longer than 4,000"),
        ("a == '\0'", "not text"),
        (None, "A rule is CEL text"),
    ],
    ids=["python", "empty", "function", "deep", "long", "nul", "none"],
)
def test_a_bad_rule_is_refused_where_it_is_written(source, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        Rule(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("amount", "gives 120.5, not true or false"),
        ("order.coupon == 'x'", "has()"),
        ("order.note.text == 'x'", "!= null"),
        ("order.status > 1", "does not mix types"),
        ("price > 100 && price == '100.10'", "double()"),
        ("missing > 1", "missing"),
        ("count / 0 > 1", "zero"),
    ],
)
def test_a_rule_that_cannot_be_decided_is_an_error_and_never_false(source, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Rule(source).holds(VALUES)


def test_text_is_never_compared_by_the_part_before_a_nul():
    with pytest.raises(InputError, match="NUL"):
        Rule("user == 'ann'").holds({"user": "ann\0x"})


def test_loops_are_bounded():
    with pytest.raises(InputError, match="cannot be evaluated"):
        Rule("xs.all(a, xs.all(b, a + b >= 0))").holds({"xs": list(range(1000))})


@pytest.mark.parametrize(
    "source",
    [
        "'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 7 + ".size() > 0",
        "text.replace('a', text) == ''",
        "text.split('').join(text) == ''",
        "[text]" + ".map(t, t + t)" * 14 + ".size() > 0",
        "xs.map(x, text + text).size() > 0",
        "xs.all(x, x in xs)",
        "xs.map(x, x).size() > 0",
        "text.indexOf(text + text + text + text + text + text) < 0",
        "text.matches('(a{100}b?){10}c')",
        "xs.map(x, xs).exists(ys, '%s'.format([ys]) == '')",
    ],
)
def test_a_rule_that_could_do_too_much_work_is_refused_before_it_runs(source):
    with pytest.raises(InputError, match="which is the limit"):
        Rule(source).holds({"text": "a" * 40_000, "xs": list(range(9_000))})


def test_a_filter_may_pick_a_few_of_many_and_may_not_keep_thousands():
    rule = Rule("xs.filter(x, x < limit || (x == -1) // A comment.\n).size() == limit")
    assert rule.holds({"xs": list(range(9_000)), "limit": 50})
    with pytest.raises(InputError, match="keeps more than 3,000"):
        rule.holds({"xs": list(range(9_000)), "limit": 8_000})


@pytest.mark.parametrize(
    "source",
    [
        "orders.exists(order, order.id == wanted)",
        "orders.exists(order, order.note.lowerAscii().contains('urgent'))",
        "orders.filter(order, order.id < 20).map(order, order.id).size() > 10",
        "orders.exists(order, order.tags.exists(tag, tag in ['late']))",
        "orders[0].note.replace('\\n', ' ').replace('x', 'yz').matches('(?i)urgent|asap')",
    ],
)
def test_an_ordinary_rule_may_read_a_large_and_uneven_value(source):
    orders = [{"id": number, "note": "x" * 1_000, "tags": ["late"]} for number in range(5_000)]
    orders[0]["note"] = "URGENT" + "x" * 2_000_000
    assert Rule(source).holds({"orders": orders, "wanted": 7})


@pytest.mark.parametrize("source", ["item in ids", "!(item.lowerAscii() in sets.ids)", "prices[item] > 1"])
def test_looking_an_item_up_costs_the_same_however_many_there_are(source):
    def work(count):
        ids, effort = [f"a{number}" for number in range(count)], Effort()
        Rule(source).holds({"item": "a7", "ids": ids, "sets": {"ids": ids}, "prices": dict.fromkeys(ids, 2)}, effort)
        return effort.work

    assert work(100) == work(20_000)


_MEMBERS = st.sampled_from([1, 1.0, "1", "1.00", "01", True, None, 2**53 + 1, 2.0**53, "a", [1], [1.0], {"k": 1}])


@QUICK
@given(st.lists(_MEMBERS, max_size=3), _MEMBERS, st.sampled_from(["x in xs", "[x][0] in xs", "'a' in xs || x in xs"]))
def test_an_index_never_changes_an_answer(members, sought, source):
    padded = [*members, *(f"filler {number}" for number in range(40))]
    assert Rule(source).holds({"x": sought, "xs": padded}) is Rule(source).holds({"x": sought, "xs": members})


@QUICK
@given(st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False))
def test_a_threshold_holds_for_any_number_and_its_digits(amount):
    for value in (amount, str(amount)):
        assert Rule("amount > 100").holds({"amount": value}) is (amount > 100)


_TOKENS = ["a", "a.b", "['b']", "[0]", "(", ")", " == ", " > ", " && ", "!", "1", "'x'", "null", ".all(x,", "has(", "x"]


@settings(QUICK, max_examples=300)
@given(st.lists(st.sampled_from(_TOKENS), min_size=1, max_size=4).map("".join), json_values)
def test_any_source_and_value_give_an_answer_or_a_clean_error(source, value):
    try:
        assert Rule(source).holds({"a": value}) in (True, False)
    except (DefinitionError, InputError) as error:
        assert str(error).startswith("The rule")


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("total == 0", True),
        ("0 != total", False),
        ("total == '0'", False),
        ("id == 9007199254740993", True),
        ("id == 9007199254740994", False),
        ("code1 == code2", False),
    ],
)
def test_a_decimal_equals_the_number_that_it_spells(rule, holds):
    assert Rule(rule).holds({"total": "0.00", "id": "9007199254740993", "code1": "007", "code2": "7"}) is holds


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("asked == paid", True),
        ("asked != paid", False),
        ("asked == limit", True),
        ("asked > 0 && asked == paid", True),
        ("!(order.lines[0].price == paid) || order['total'] != limit", False),
        ("order.lines.exists(line, line.price == 10)", True),
        ("paid in [5, 10]", True),
        ("paid in prices", True),
        ("paid in order", False),
        ("asked == paid ? limit == 10 : false", True),
        ("asked == limit * 2 - 10 && // A comment.\n asked == double(paid)", True),
        ("long1 == long2", False),
        ("one == yes", False),
        ("order == order && asked != null", True),
        ("string(asked) == string(paid)", False),
        ("asked + asked == paid", False),
        ("note == '(asked == paid)'", True),
    ],
)
def test_two_spellings_of_a_number_are_equal(rule, holds):
    amounts = {"asked": "10.0", "paid": "10.00", "limit": 10, "prices": ["2.5", "1E+1"], "one": "1", "yes": True}
    others = {"long1": "1" * 30, "long2": "1" * 29 + "2", "note": "(asked == paid)"}
    assert Rule(rule).holds(amounts | others | {"order": {"total": 10.0, "lines": [{"price": "10.000"}]}}) is holds

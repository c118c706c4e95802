import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import InputError
from jitney_core.values.schemas import faults
from jitney_tools.invocation.repair import repair
from tests.support.data import read_jsonl, shared_data

FIELDS = {
    "count": {"type": "integer"},
    "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "urgent": {"type": "boolean"},
    "day": {"type": "string", "format": "date"},
    "at": {"type": "string", "format": "date-time"},
    "size": {"type": "string", "enum": ["Small", "mb", "MB"]},
    "stars": {"type": "integer", "enum": [1, 2, 3]},
    "ids": {"type": "array", "items": {"type": "integer"}},
    "stock": {"type": "object", "additionalProperties": {"type": "integer"}},
    "note": {"type": "string"},
}
SCHEMA = {"type": "object", "properties": FIELDS}


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"count": "3"}, {"count": 3}),
        ({"price": "-2.5"}, {"price": -2.5}),
        ({"urgent": "True"}, {"urgent": True}),
        ({"day": "2024/1/1"}, {"day": "2024-01-01"}),
        ({"at": "2024/1/2 09:30"}, {"at": "2024-01-02 09:30"}),
        ({"size": "SMALL"}, {"size": "Small"}),
        ({"stars": "2"}, {"stars": 2}),
        ({"count": None, "price": None}, {"price": None}),
        ({"ids": '[1, "2"]', "note": "3"}, {"ids": [1, 2], "note": "3"}),
        ('{"count": "3"}', {"count": 3}),
    ],
)
def test_a_mistake_with_one_reading_is_repaired_and_noted(sent, meant):
    mended, notes = repair(SCHEMA, sent)
    assert mended == meant
    assert notes


@pytest.mark.parametrize(
    "sent",
    [
        {"day": "03/04/2024"},
        {"day": "2024/2/30"},
        {"count": "1,234"},
        {"count": "010"},
        {"count": "3.5"},
        {"count": "true"},
        {"price": "NaN"},
        {"urgent": "1"},
        {"size": "Mb"},
        {"ids": [1, None]},
        {"stock": {"tea": None}},
    ],
)
def test_nothing_is_guessed(sent):
    with pytest.raises(InputError, match=f"^{next(iter(sent))}"):
        repair(SCHEMA, sent)


def test_a_refusal_names_only_what_repair_could_not_settle():
    with pytest.raises(InputError) as refusal:
        repair(SCHEMA, {"day": "2024/1/1", "count": "1,234", "ids": '["1", "x"]'})
    assert str(refusal.value) == 'count: must be an integer (got "1,234"). ids[1]: must be an integer (got "x").'


def test_null_for_a_required_field_is_shown_as_sent():
    with pytest.raises(InputError, match=r"count: must be an integer \(got null\)"):
        repair(SCHEMA | {"required": ["count"]}, {"count": None})


def test_a_union_is_repaired_only_if_its_members_agree():
    members = [{"properties": {name: {"type": "integer"}}} for name in "ab"]
    with pytest.raises(InputError):
        repair({"anyOf": members}, {"a": "1", "b": "2"})
    assert repair({"anyOf": members}, {"a": "1", "b": "two"})[0] == {"a": 1, "b": "two"}


scalars = st.none() | st.booleans() | st.integers(-3, 3) | st.text(max_size=4)
near_misses = st.sampled_from(["3", "true", "null", "small", "2024/1/1", "2024-01-01", '["1"]', '{"a": "1"}'])
anything = st.recursive(scalars | near_misses, lambda inner: st.lists(inner, max_size=2), max_leaves=3)


def is_mendable(sent):
    try:
        return bool(repair(SCHEMA, sent))
    except InputError:
        return False


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(sorted(FIELDS)), anything, max_size=3))
def test_repair_gives_a_valid_call_or_a_reason_and_changes_no_valid_call(sent):
    before = copy.deepcopy(sent)
    try:
        mended, notes = repair(SCHEMA, sent)
    except InputError as error:
        hopeless = [name for name in sent if not is_mendable({name: sent[name]})]
        named = set(re.findall(rf"(?:^|\. )({'|'.join(FIELDS)})[:.\[]", str(error)))
        assert named and named <= set(hopeless)
    else:
        assert not faults(SCHEMA, mended)
        assert (mended == sent) == (not notes) == (not faults(SCHEMA, sent))
    assert sent == before


def test_repair_changes_none_of_the_valid_calls_that_people_accepted():
    tools = {tool["id"]: tool["parameters"] for tool in read_jsonl(shared_data("tools/bfcl_tools.jsonl.gz"))}

    def chosen(accepted, which):
        if isinstance(accepted, list):
            return [chosen(item, which) for item in accepted]
        if not isinstance(accepted, dict):
            return accepted
        picks = {name: options[which] for name, options in accepted.items() if isinstance(options, list) and options}
        return {name: chosen(value, which) for name, value in picks.items() if value != ""}

    queries = read_jsonl(shared_data("tools/bfcl_queries.jsonl"))
    calls = [(tools[it["tool_id"]], chosen(it["accepted_arguments"], which)) for it in queries for which in (0, -1)]
    valid = [(schema, call) for schema, call in calls if not faults(schema, call)]
    assert len(valid) > 1_100
    assert all(repair(schema, copy.deepcopy(call)) == (call, []) for schema, call in valid)

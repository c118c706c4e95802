import json

import pytest

from jitney_core.errors import DefinitionError
from jitney_core.values.schemas import faults

ORDER = {
    "type": "object",
    "$defs": {"Line": {"properties": {"count": {"type": "integer", "maximum": 9}}, "additionalProperties": False}},
    "properties": {
        "id": {"type": "string"},
        "size": {"enum": ["xs", "s", "m", "l", "xl"]},
        "due": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
    },
}


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ({"id": 7}, "id: must be a string (got 7)."),
        ({"size": "big"}, 'size: must be one of ["xs","s","m","l","xl"] (got "big").'),
        ({"due": "2024-02-30"}, 'due: must be a valid date, such as 2024-01-31 (got "2024-02-30").'),
        ({"due": 5}, "due: must be a string or null (got 5)."),
        ({"lines": [{}, {"count": 10}]}, "lines[1].count: 10 is greater than the maximum of 9."),
        ({"lines": [{"cuont": 1}]}, "lines[0].cuont: is not a field (got 1). Fields: count."),
        ([], "value: must be an object (got [])."),
    ],
)
def test_a_fault_names_the_field_the_value_and_what_is_allowed(value, fault):
    assert faults(ORDER, value) == [fault]


def test_a_missing_field_is_named():
    assert faults({"required": ["id"]}, {}) == ["id: is required, and missing."]
    assert faults({"required": ["id"]}, {"id": 1}) == []


def test_faults_stay_few_and_short_however_large_the_value():
    found = faults({"items": {"maxLength": 3}}, ["x" * 10_000] * 100)
    assert len(found) == 10
    assert all(len(fault) < 400 and "3 characters" in fault for fault in found)


def test_a_reference_outside_the_schema_is_not_fetched(tmp_path):
    other = tmp_path / "other.json"
    other.write_text(json.dumps({"type": "integer"}))
    with pytest.raises(DefinitionError, match=r"other\.json"):
        faults({"$ref": other.as_uri()}, 1)


def test_a_wrong_schema_is_a_definition_error():
    with pytest.raises(DefinitionError, match="dict"):
        faults({"type": "dict"}, {})

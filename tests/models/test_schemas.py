"""Schemas as they are offered to a server."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.models import Offer, Prompt
from jitney_core.models.client.dialect import for_tool
from jitney_core.values import schemas
from tests.models.test_providers import HELLO, complete

PAIR = {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}], "items": False}
BY_ID = {"properties": {"key": {"type": "integer"}, "pair": PAIR}, "required": ["key"]}
BY_NAME = {"properties": {"key": {"type": "string"}, "tags": {"type": "array"}}, "required": ["key"]}
EITHER = {"type": "object", "oneOf": [{"$ref": "#/$defs/ById"}, BY_NAME], "$defs": {"ById": BY_ID}}


async def test_a_tuple_and_a_choice_at_the_top_are_offered_in_a_form_that_servers_take(model, provider):
    model.play(["Hi"])
    before = copy.deepcopy(EITHER)
    await complete(model.settings(provider=provider), Prompt(HELLO.messages, tools=[Offer("find", "Finds.", EITHER)]))
    [tool] = model.requests[0].body["tools"]
    tool = tool.get("function", tool)
    assert (tool.get("parameters") or tool["input_schema"])["properties"].keys() == {"key", "pair", "tags"}
    assert "oneOf" in tool["description"] and before == EITHER


@settings(derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(
        {"key": st.integers(0, 9) | st.just("a")}, optional={"pair": st.just([1, "a"]), "tags": st.lists(st.booleans())}
    )
)
def test_what_is_offered_allows_each_call_that_the_real_schema_does(call):
    assert not schemas.faults(EITHER, call) and not schemas.faults(for_tool(EITHER)[0], call)


def test_data_inside_a_schema_is_left_alone():
    schema = {"type": "object", "properties": {"type": {"default": {"type": "array"}}, "anyOf": {"type": "string"}}}
    assert for_tool(schema) == (schema, "")

import pytest

from jitney import App
from jitney_core.errors import DefinitionError
from jitney_workers.agents import Agent
from jitney_workers.context import Context


def clerk(ctx: Context, order_id: str) -> int:
    """Finds orders."""


@pytest.mark.parametrize(
    ("skills", "levels"),
    [("a", {"a": 1}), (["a", "b"], {"a": 1, "b": 1}), ({"a": 0.5, "b": 0}, {"a": 0.5, "b": 0})],
)
def test_skills_are_a_name_a_list_or_a_map(skills, levels):
    assert Agent(clerk, name="clerk", skills=skills).spec.skills == levels


def test_the_spec_comes_from_the_function():
    spec = Agent(clerk, name="clerk", skills="a").spec
    assert (spec.name, spec.capacity, spec.description) == ("clerk", 8, "Finds orders.")
    assert list(spec.input["properties"]) == ["order_id"]
    assert spec.output == {"type": "integer"}


def yields():
    yield


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (clerk, {"skills": []}, "Skills are"),
        (clerk, {"skills": " "}, "blank"),
        (clerk, {"skills": {"a": 90}}, "from 0 to 1"),
        (clerk, {"skills": {"a": float("nan")}}, "from 0 to 1"),
        (clerk, {"skills": {"a": "high"}}, "from 0 to 1"),
        (clerk, {"capacity": 0}, "capacity is 0"),
        (clerk, {"capacity": 2.5}, "capacity is 2.5"),
        (clerk, {"name": ""}, "blank"),
        (lambda: 1, {}, "name="),
        (yields, {}, "yields"),
        ("clerk", {}, "is not one"),
    ],
)
def test_a_bad_agent_is_refused_where_it_is_declared(function, options, words):
    with pytest.raises(DefinitionError, match=words):
        App("desk").agent(function, **{"skills": "a"} | options)

"""Reading what models really write."""

import json
import re
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney import InputError
from jitney_core.models import Action, Completion
from jitney_core.models.reading import Unreadable, read_answer
from jitney_core.plans.manifest import ToolSpec
from jitney_tools.invocation.repair import repair
from jitney_workers.agent_loop.intents import Acting, Answering, read_intent
from jitney_workers.agent_loop.tool_names import ToolNames
from tests.support.data import read_jsonl, shared_data

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "metric": {"type": "boolean"}}}
NAMES = ToolNames([ToolSpec("sky.weather", "read", input=SCHEMA), ToolSpec("pay", "write")])
OSLO = Action("sky.weather", {"city": "Oslo", "metric": True})


def move_for(text, output=None):
    return read_intent(Completion(text), NAMES, output, made=lambda _: False)


@pytest.mark.parametrize(
    "text",
    [
        '{"thought": "pay(x=1)", "actions": [{"name": "sky_weather", "parameters": {"city": "Oslo", "metric": true}}]}',
        'Sure:\n```json\n{"name": "sky.weather", "arguments": "{\\"city\\": \\"Oslo\\", \\"metric\\": true}"}\n```',
        "<tool_call>{'name': 'functions.sky_weather', 'arguments': {'city': 'Oslo', 'metric': True}}</tool_call>",
        '{name: "sky.weather", args: {city: "Oslo", metric: true,},}',
        "[sky.weather('Oslo', metric=true)]",
        'Action: sky.weather\nAction Input: {"city": "Oslo", "metric": true}',
        '<function=sky_weather>{"city": "Oslo", "metric": true}</function>',
    ],
)
def test_a_call_is_read_in_any_usual_form(text):
    assert move_for(text).actions == [OSLO]


@pytest.mark.parametrize(
    "text",
    [
        "pay(amount=__import__('os').getpid())",
        "pay(amount=9**9**9)",
        "[sky.weather(city='Oslo'), pay(amount=1",
        '{"thought": "x", "actions": [{"name": "pay", "parameters": {"amount": 1}}, {"name": "pa',
        '{"name": "pay", "arguments": {"amount": }}',
        '{"name": "teleport", "arguments": {}}',
        "pay(**secret)",
        "pay(amount=" + "[" * 5_000 + "]" * 5_000 + ")",
        "<tool_call></tool_call>",
        "",
    ],
    ids=lambda text: text[:40],
)
def test_code_is_never_run_and_half_a_call_is_never_completed(text):
    with pytest.raises(Unreadable):
        move_for(text)


@pytest.mark.parametrize(
    "text", ["You can pay(by card) or cash [1].", "f(x) = 2x", '{"name": "Ana", "age": 3}', "It's {not} JSON :)"]
)
def test_an_answer_is_not_taken_for_a_call(text):
    assert move_for(text) == Answering(text)


def test_a_call_inside_an_argument_is_only_data():
    [action] = move_for("""sky.weather(city='{"name": "pay", "arguments": {}} pay(amount=1)')""").actions
    assert action.name == "sky.weather"


def test_a_schema_may_use_the_names_that_a_round_uses():
    schema = {"type": "object", "required": ["thought", "answer"]}
    answer = {"thought": "a", "answer": "b"}
    assert move_for(json.dumps(answer), schema) == Answering(answer)
    assert move_for(json.dumps({"thought": "c", "answer": answer}), schema) == Answering(answer)


def test_names_that_look_alike_on_the_wire_stay_apart():
    names = ToolNames(ToolSpec(name, "read") for name in ("a.b", "a_b", "a/b", "查询", "搜索", "x" * 100))
    for name, alias in names.aliases.items():
        assert re.fullmatch(r"[\w-]{1,64}", alias, re.ASCII) and names.find(alias).name == name


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
PIECES = ["pay", "sky.weather", "name", "actions", "thought", "<tool_call>", "```", "1", *"()[]{}'\",:=\\ \n\0"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(JSON)
def test_any_arguments_come_back_as_they_were_written(value):
    for text in (f"pay(x={value!r})", json.dumps({"name": "pay", "arguments": {"x": value}})):
        assert move_for(text).actions == [Action("pay", {"x": value})]
    assert read_answer(f"It is {json.dumps({'x': value})}. See [1].", {"type": "object"}) == {"x": value}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_any_text_is_a_move_or_unreadable(text):
    with suppress(Unreadable):
        intent = move_for(text)
        assert not isinstance(intent, Acting) or {action.name for action in intent.actions} <= {"pay", "sky.weather"}


def test_recorded_outputs_of_real_models_give_accepted_calls():
    cases = {case["id"]: case for case in read_jsonl(shared_data("model_outputs/cases.jsonl"))}
    counts = {True: Counter(), False: Counter()}
    for output in read_jsonl(shared_data("model_outputs/outputs.jsonl")):
        counts[output["verdict"] == "correct"][_judge(output["raw"], cases[output["case"]])] += 1
    correct, others = counts[True], counts[False]
    print(f"Marked correct: {dict(correct)}. Others: {dict(others)}.")
    assert correct["refused"] <= 0.01 * correct.total()
    assert others["right"] + others["wrong"] >= 0.7 * others.total()
    assert others["wrong"] <= 0.06 * others.total()


def _judge(raw, case):
    """A call is accepted if the agent reads it and the tool service's check lets it through."""
    names = ToolNames(ToolSpec(tool["name"], "read", input=tool["parameters"]) for tool in case["tools"])
    parts = raw if isinstance(raw, list) else [raw]
    native = [Action(name, given) for part in parts if isinstance(part, dict) for name, given in part.items()]
    text = "\n".join(part for part in parts if isinstance(part, str))
    accepted = []
    with suppress(Unreadable):
        intent = read_intent(Completion(text, native), names, None, made=lambda _: False)
        for action in intent.actions if isinstance(intent, Acting) else ():
            with suppress(InputError):
                accepted.append((action.name, repair(names.specs[action.name].input, action.arguments)[0]))
    if not accepted:
        return "refused"
    right = all(name == case["tool"] and _matches(given, case["accepted_arguments"]) for name, given in accepted)
    return "right" if right else "wrong"


def _matches(given, wanted):
    """As the data's own benchmark compares: text without regard to case, spaces or punctuation."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() <= wanted.keys() and all(
            any(_matches(given[key], option) for option in options) if key in given else "" in options
            for key, options in ((key, item if isinstance(item, list) else [item]) for key, item in wanted.items())
        )
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_matches, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        return re.sub(r"[ ,./_*^-]", "", given).lower() == re.sub(r"[ ,./_*^-]", "", wanted).lower()
    return given == wanted

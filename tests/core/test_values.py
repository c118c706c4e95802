"""Values between a sender and a function, without the bus."""

import dataclasses
import enum
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, HttpUrl, SecretStr, create_model

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values.functions import Function
from jitney_core.wire import Assignment
from tests.core.plans.strategies import QUICK


class Colour(enum.Enum):
    RED = "red"
    BLUE = 2


KEYS = {str: st.text(max_size=4), int: st.integers(), date: st.dates(), UUID: st.uuids()}
LEAVES = KEYS | {
    bool: st.booleans(),
    float: st.floats(allow_nan=False, allow_infinity=False),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False, places=3, min_value=-(10**9), max_value=10**9),
    datetime: st.datetimes(datetime(1980, 1, 1), timezones=st.sampled_from([None, ZoneInfo("Asia/Kolkata")])),
    time: st.times(),
    timedelta: st.timedeltas(timedelta(days=-9_999), timedelta(days=9_999)),
    bytes: st.text(max_size=4).map(str.encode),
    Path: st.sampled_from(["a/b.csv", "/", "é"]).map(Path),
    HttpUrl: st.sampled_from(["https://shop.example/?a=1", "http://shop.example"]).map(HttpUrl),
    IPv4Address: st.ip_addresses(v=4),
    IPv6Network: st.just(IPv6Network("2001:db8::/32")),
    SecretStr: st.text("abc*", max_size=4).map(SecretStr),
    Colour: st.sampled_from(Colour),
    Literal["on", 3]: st.sampled_from(["on", 3]),
}
ALIASES = [{}, {"alias": "B"}, {"serialization_alias": "B"}, {"validation_alias": "B"}]


def model_of(first, second, aliases):
    model = create_model("Made", a=(first[0], ...), b=(second[0] | None, Field(None, **aliases)))
    key = "b" if aliases.keys() <= {"serialization_alias"} else "B"
    return model, st.builds(lambda a, b: model(**{"a": a, key: b}), first[1], second[1])


def dataclass_of(inner, decorate):
    made = decorate(type("Made", (), {"__annotations__": {"a": inner[0]}}))
    return made, st.builds(made, inner[1])


def kinds(unions):
    """Pairs of a type and a strategy for its values."""
    leaves, keys = st.sampled_from(list(LEAVES.items())), st.sampled_from(list(KEYS.items()))

    def around(inner):
        return st.one_of(
            inner.map(lambda it: (list[it[0]], st.lists(it[1], max_size=3))),
            inner.map(lambda it: (deque[it[0]], st.lists(it[1], max_size=3).map(deque))),
            inner.map(lambda it: (it[0] | None, st.none() | it[1])),
            leaves.map(lambda it: (frozenset[it[0]], st.frozensets(it[1], max_size=4))),
            st.builds(lambda a, b: (tuple[a[0], b[0]], st.tuples(a[1], b[1])), inner, inner),
            st.builds(lambda a, b: (dict[a[0], b[0]], st.dictionaries(a[1], b[1], max_size=3)), keys, inner),
            st.builds(model_of, inner, inner, st.sampled_from(ALIASES)),
            st.builds(dataclass_of, inner, st.sampled_from([dataclasses.dataclass, pydantic.dataclasses.dataclass])),
            *[st.builds(lambda a, b: (a[0] | b[0], a[1] | b[1]), inner, inner)] * 4 * unions,
        )

    return st.recursive(leaves, around, max_leaves=5)


def echo(hint):
    def function(it: hint) -> hint: ...

    return Function(function, label="Echo", context=Function, context_names=())


def as_argument(hint, value):
    function, data = echo(hint), values.to_json({"it": value}, secrets=[])
    function.check_arguments({"it": value}, data)
    return function.arguments(data, None)["it"]


def as_result(hint, value):
    function = echo(hint)
    return function.arguments({"it": function.result(value)}, None)["it"]


@pytest.mark.parametrize("send", [as_argument, as_result])
@settings(QUICK, max_examples=200)
@given(kinds(unions=False), st.data())
def test_a_value_arrives_as_it_was_sent(send, kind, data):
    value = data.draw(kind[1])
    assert send(kind[0], value) == value


@pytest.mark.parametrize("send", [as_argument, as_result])
@settings(QUICK, max_examples=200)
@given(kinds(unions=True), st.data())
def test_a_value_that_a_union_could_change_arrives_as_it_was_sent_or_is_refused(send, kind, data):
    value = data.draw(kind[1])
    try:
        received = send(kind[0], value)
    except InputError as error:
        assert "would not arrive as it was sent" in str(error) or "cannot take this input" in str(error)
    else:
        assert received == value


def print_call_ids():
    from types import SimpleNamespace

    from jitney_workers.calls.recorder import Recorder

    recorder = Recorder(SimpleNamespace(step="step", reports=None, assignment=Assignment()))
    words = st.frozensets(st.text("abcdef", min_size=2), min_size=4, max_size=6)

    @QUICK
    @given(kinds(unions=False), words, st.data())
    def show(kind, tags, data):
        holder = create_model("Holder", tags=(frozenset[str], tags), loose=(Any, [set(tags)]))
        arguments = {"it": data.draw(kind[1]), "tags": tags, "holder": holder()}
        print(recorder._next_id(recorder._digest("tool", "echo", values.to_json(arguments, secrets=[]))))

    show()


def test_a_calls_id_is_the_same_in_another_process():
    def ids(seed):
        code = f"from {__name__} import print_call_ids; print_call_ids()"
        environment = {"PYTHONHASHSEED": seed, "PYTHONPATH": ":".join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()

    assert len(first := ids("1")) >= 50
    assert ids("2") == first


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Kitten(Cat):
    weeks: int = 0


class Purge(BaseModel):
    dry_run: bool = Field(False, exclude=True)


class Price(BaseModel):
    amount: Annotated[float, pydantic.PlainSerializer(round)]


class Salted(BaseModel):
    word: Annotated[str, pydantic.AfterValidator(lambda word: word + "!")]


@pytest.mark.parametrize("send", [as_argument, as_result])
@pytest.mark.parametrize(
    ("hint", "value", "says"),
    [
        (Cat | Dog, Dog(name="Rex"), "is a Dog, and would be read as a Cat"),
        (list[Cat], [Kitten(name="Tom", weeks=3)], r"\[0\] is a Kitten"),
        (str | date, date(2025, 1, 2), "is a date, and would be read as a str"),
        (Purge, Purge(dry_run=True), "Purge.dry_run"),
        (Any, [Price(amount=1.4)], "Price.amount"),
        (Salted, Salted(word="a"), "Salted.word"),
        (float | None, float("nan"), "no number nan"),
        (Any, {"limit": (float("inf"),)}, "no number inf"),
        (dict, {1: "a", "1": "b"}, "two keys"),
        (Any, iter([1]), "no JSON form"),
    ],
)
def test_a_value_that_would_change_is_refused_with_the_cause(send, hint, value, says):
    with pytest.raises(InputError, match=says):
        send(hint, value)


class Note(BaseModel):
    about: dict[str, Any]
    tags: list[str] = ()
    draft: bool = Field(False, exclude=True)

    @pydantic.computed_field
    def size(self) -> int:
        return len(self.about)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("send", [as_argument, as_result])
@pytest.mark.parametrize(
    ("hint", "value", "received"),
    [
        (date, "2025-01-02", date(2025, 1, 2)),
        (Sequence[int], (1, 2), [1, 2]),
        (Cat, {"name": "Tom"}, Cat(name="Tom")),
        (dict, {1: (date(2025, 1, 2), {2, 10})}, {"1": ["2025-01-02", [2, 10]]}),
        (list[dict[str, Any]], [{"cat": Cat(name="Tom")}], [{"cat": {"name": "Tom"}}]),
        (Note, Note(about={"on": date(2025, 1, 2)}), Note(about={"on": "2025-01-02"}, tags=[])),
    ],
)
def test_a_value_still_takes_the_type_that_its_receiver_asks_for(send, hint, value, received):
    assert send(hint, value) == received

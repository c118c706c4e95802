"""What counts as a yes, a no and a value. The cases are model-labelled."""

from datetime import date
from random import Random

import pytest

from jitney_core import values
from jitney_supervisor.routing import answers, assent
from jitney_supervisor.routing.parameters import declared_parameters

YES = "yes|Yes!|YES.|ok, go ahead|yes please|Sure, thanks|please do"
YES += "|好的|是的，谢谢|确认|ＯＫ|Sí, por favor|oui|はい|да|👍"
NO = "no|No thanks|don't|Don’t do it!|不要|不用了，谢谢|取消|nein|never mind"
NEITHER = (
    "yes, but make it 50|yes?|not yes|yes no|no, yes|yes 50|yes...|yeah right|ok wait|yesterday|please|thanks|yok|"
    '"yes"|~~yes~~|yes 🙄|yes if it is free|不好|好吗|是不是|好的，但是改成50|可以吗？|不确定|嗯|¿sí?|si no|ja, aber|| '
)


def test_a_yes_and_a_no_are_made_of_known_phrases_only():
    for texts, expected in ((YES, (True, False)), (NO, (False, True)), (NEITHER, (False, False))):
        assert not [it for it in texts.split("|") if (assent.is_yes(it), assent.is_no(it)) != expected]


def test_no_yes_survives_a_refusal_or_a_doubt_anywhere_in_it():
    chance = Random(1)
    for _ in range(1_000):
        parts = [*chance.sample(YES.split("|"), 2), chance.choice([*NO.split("|"), "?", "not", "不", "5", "but"])]
        chance.shuffle(parts)
        assert not assent.is_yes(text := chance.choice([" ", ", "]).join(parts)), text


@pytest.mark.parametrize(
    ("name", "schema", "cases"),
    [
        (
            "order",
            {"type": "integer"},
            {"1042": 1042, "my order number is 1042.": 1042, "订单号是1042": 1042}
            | dict.fromkeys(["1042?", "not 1042", "1042 or 1043", "I have 2 kids", "where is order 1042"]),
        ),
        (
            "order_id",
            {"type": "string"},
            {"A-1042": "A-1042", "it's order A-1042": "A-1042", "no idea": None, "hello": None},
        ),
        ("size", {"enum": ["small", "large"]}, {"Large": "large", "I'd like large": "large", "too large": None}),
        ("day", {"type": "string", "format": "date"}, {"tomorrow, please": "2027-03-02", "not tomorrow": None}),
        ("gift", {"type": "boolean"}, {"yes please": True, "不要": False, "yes?": None, "maybe": None}),
    ],
)
def test_a_value_is_read_only_among_words_that_add_nothing(name, schema, cases):
    parameter = declared_parameters(values.encode({"properties": {name: schema}, "required": [name]}), ())[name]
    question = f"What is the {name.replace('_', ' ')}?"
    assert {text: answers.value_in(text, parameter, question, "", date(2027, 3, 1)) for text in cases} == cases


@pytest.mark.parametrize(
    ("question", "kind", "cases", "unclear"),
    [
        (
            "How old is he?",
            "integer",
            {"3 years": 3, "three": 3, "He's three years old.": 3, "1 year": 1, "twenty-one": 21, "One": 1},
            "3 months|3 years 2 months|three or four|not three|about three|three and a half|3 years ago|that one",
        ),
        ("How old is he, in months?", "integer", {"18 months": 18}, "3 years"),
        ("How many days?", "integer", {"ten days please": 10, "just one": 1}, "3 weeks|one moment|3 pm|3 am|$3"),
        ("How many guests for the 3 nights?", "integer", {"we are four": 4, "1 guest": 1}, "3 nights|2 rooms|the one"),
        ("What dose per day?", "integer", {"two, thanks": 2, "2 thanks": 2}, "2 days|twice|two weeks"),
        ("What does he weigh, in kg?", "number", {"4.5 kg": 4.5, "12 kg": 12, "twelve": 12}, "12 pounds|4.5 lb|9 oz"),
        ("How many hours?", "number", {"1.5 hours": 1.5, "2 hours": 2}, "90 minutes|1.5 days|1:30"),
        ("住几天？", "integer", {"三天": 3, "3天": 3}, "三周|这一个|三四天"),
    ],
)
def test_a_number_may_be_spelled_and_have_the_unit_that_was_asked_for(question, kind, cases, unclear):
    parameter, cases = answers.wanted_by({"type": kind}), cases | dict.fromkeys(unclear.split("|"))
    request = "I need rooms for some weeks"
    assert {text: answers.value_in(text, parameter, question, request, date(2027, 3, 1)) for text in cases} == cases


def test_a_choice_may_come_in_a_plain_sentence():
    parameter = answers.wanted_by({"enum": ["dog", "cat"]})
    cases = {"he is a dog": "dog", "She's a cat.": "cat"}
    cases |= dict.fromkeys(["he is not a dog", "he isn't a dog", "he bit a dog", "they are a dog and a cat"])
    assert {text: answers.value_in(text, parameter, "Which animal?", "", date(2027, 3, 1)) for text in cases} == cases

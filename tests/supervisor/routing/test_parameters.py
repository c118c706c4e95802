import subprocess
import sys
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from jitney_supervisor.routing.parameters import ParameterError, bind
from tests.supervisor.routing.playbooks import TODAY, read, taking

OrderId = Annotated[str, Field(pattern=r"^[A-Z]-\d{4}$")]
MISSING, AMBIGUOUS, BAD = "missing_parameter", "ambiguous_parameter", "bad_parameter"


class Speed(StrEnum):
    STANDARD = "standard"
    NEXT_DAY = "next_day"


def value(hint, text, name="value"):
    bound = read(taking(**{name: hint}), text)
    return bound[name] if isinstance(bound, dict) else bound


@pytest.mark.parametrize(
    ("hint", "text", "expected"),
    [
        (int, " 42 ", 42),
        (float, "1e3", 1000.0),
        (Decimal, "0.10", "0.10"),
        (bool, "Yes", True),
        (int | None, "", None),
        (str, "007", "007"),
        (list[int], "[1, 2]", [1, 2]),
        (Speed, "STANDARD", "standard"),
        (date, "2024-02-29", "2024-02-29"),
        *((Decimal, text, "-1220.50") for text in ("-1,220.50", "-1.220,50", "−1\xa0220,50", "-1220,50")),
        (int | None, "1,000,000", 1_000_000),
        *((date, text, "2025-03-14") for text in ("14.03.2025", "3/14/2025", "14 Mar 2025", "2025-03-14 00:00:00")),
        (date, "2025/03/04", "2025-03-04"),
    ],
)
def test_given_text_is_converted_to_the_declared_type(hint, text, expected):
    assert read(taking(value=hint), "", value=text) == {"value": expected}


@pytest.mark.parametrize(
    ("hint", "text"),
    [(int, "1.5"), (float, "nan"), (bool, "maybe"), (date, "2023-02-29"), (OrderId, "1042"), (int | bool, "1")],
)
def test_a_value_without_exactly_one_reading_is_refused(hint, text):
    assert read(taking(value=hint), "", value=text) == BAD


@pytest.mark.parametrize(
    ("hint", "text"),
    [(float, "1,220"), (int, "1.000"), (int, "1,2,3")]
    + [(date, text) for text in ("03/04/2025", "March 2025", "45730", "2025", "14/03/2025 09:30", "2025-13-01")],
)
def test_a_spreadsheets_spelling_is_not_guessed_at(hint, text):
    assert read(taking(value=hint), "", value=text) == BAD


def test_errors_name_the_playbook_the_parameter_and_the_remedy():
    with pytest.raises(ParameterError, match=r"'book' needs 'order_id'.*has 'orderid'.*rename it") as caught:
        bind(taking(order_id=OrderId), {"orderid": "A-1042"}, text="hello", today=TODAY)
    assert caught.value.name == "order_id"


def test_a_given_value_beats_the_text_which_beats_the_default():
    playbook = taking(order_id=(OrderId, "Z-0000"))
    assert read(playbook, "A-1042", order_id="B-2000", upstream="x") == {"order_id": "B-2000"}
    assert read(playbook, "A-1042") == {"order_id": "A-1042"}
    assert read(playbook, "hello") == {"order_id": "Z-0000"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where is A-1042?", "A-1042"),
        ("订单A-1042到哪了", "A-1042"),
        ("A-1042, I said A-1042", "A-1042"),
        ("A-1042 or B-2000", AMBIGUOUS),
        ("A-10425", MISSING),
        ("XA-1042", MISSING),
        ("A-1042-7", MISSING),
    ],
)
def test_a_pattern_matches_whole_tokens(text, expected):
    assert value(OrderId, text) == expected


def test_one_mention_is_not_shared_by_two_parameters():
    assert read(taking(old=OrderId, new=OrderId), "swap A-1042") == AMBIGUOUS
    assert read(taking(low=float, high=float), "about $20.50") == AMBIGUOUS
    assert read(taking(ordered=date, arrived=date), "it was yesterday") == AMBIGUOUS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Standard is fine", "standard"),
        ("send it next-day", "next_day"),
        ("I need it OVERNIGHT", "next_day"),
        ("请加急发货", "next_day"),
        ("substandard goods", MISSING),
        ("standard or next day?", AMBIGUOUS),
        ("I don't want standard", AMBIGUOUS),
        ("不要加急", AMBIGUOUS),
    ],
)
def test_an_enum_is_found_by_its_values_and_synonyms(text, expected):
    speed = Annotated[Speed, Field(json_schema_extra={"synonyms": {"next_day": ["overnight", "加急"]}})]
    assert value(speed, text) == expected


def test_short_choices_keep_their_case_and_long_ones_hide_their_parts():
    assert value(Literal["US", "IT"], "send it to us") == MISSING
    assert value(Literal["S", "M"], "I'M after an S") == "S"
    assert value(Literal["large", "extra large"], "an extra large one") == "extra large"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("refund $1,234.50 for A-1042", "1234.50"),
        ("refund 25.50 for A-1042", "25.50"),
        ("refund 30 please", "30"),
        ("2 mugs came on 3 May, I want 19.99 dollars.", "19.99"),
        ("up to $5k", "5000"),
        ("adjust by -$5", AMBIGUOUS),
        ("$20 or $30", AMBIGUOUS),
        ("$20-30", AMBIGUOUS),
        ("$1.234", AMBIGUOUS),
        ("$5m", AMBIGUOUS),
        ("refund my 2 mugs", MISSING),
        ("pay into my 401k", MISSING),
        ("I have waited 3 days for A-1042", MISSING),
        ("refund 50% of #1042", MISSING),
        ("ordered 2024-05-01 at 10:30", MISSING),
    ],
)
def test_an_amount_keeps_its_digits_and_is_never_some_other_number(text, expected):
    assert value(Decimal, text, "amount") == expected


def test_labels_share_out_numbers():
    stay = taking(adults=int, nights=int, budget=float)
    assert read(stay, "2 adults for 2 nights, under $300") == {"adults": 2, "nights": 2, "budget": 300}
    assert read(stay, "nights: 3, 1 adult, budget of 250") == {"adults": 1, "nights": 3, "budget": 250}
    refund = taking(order_id=int, amount=float)
    assert read(refund, "refund 20 for order no. 1042") == {"order_id": 1042, "amount": 20}
    assert read(refund, "refund order 1042") == MISSING
    assert read(taking(order_id=int), "I want to order 2 mugs") == MISSING
    assert value(Annotated[int, Field(json_schema_extra={"synonyms": ["晚"]})], "2个人住3晚", "nights") == 3


def test_only_a_labelled_number_displaces_a_default():
    report = taking(limit=(int, 10), days=(int, 7), year=(int | None, None))
    assert read(report, "sales of shop 12") == {"limit": 10, "days": 7, "year": None}
    assert read(report, "top 5 artists of the last 30 days") == {"limit": 5, "days": 30, "year": None}
    assert read(report, "best sellers in 2023") == {"limit": 10, "days": 7, "year": 2023}


def test_a_number_that_breaks_a_limit_is_refused_not_passed_over():
    assert value(Annotated[int, Field(le=10)], "send 50 mugs") == BAD
    assert value(int, "send 50 mugs and 2 pots") == AMBIGUOUS


@pytest.mark.parametrize("hint", [OrderId, Speed, float, date])
def test_text_past_the_limits_is_not_searched(hint):
    mentions = "A-1042 standard $5 today "
    assert value(hint, mentions) not in (MISSING, AMBIGUOUS)
    assert value(hint, mentions * 300) == AMBIGUOUS
    assert value(hint, mentions + "x" * 200_000) == AMBIGUOUS
    assert value((hint | None, None), mentions + "x" * 200_000) is None


def test_a_pattern_that_would_backtrack_for_ever_finishes():
    assert value(Annotated[str, Field(pattern="^(a+)+b$")], "a" * 100_000) == MISSING


PIECES = st.sampled_from(
    [
        *"0129 .,-/$年月日万上前q²٣ſİ\ud800",
        "2024",
        "31",
        "9999",
        " may ",
        " to ",
        "last ",
        " years",
        " ago",
        "in ",
        "friday",
    ]
)
ANY_TYPE = [taking(value=hint) for hint in (OrderId, Speed, int, Decimal, date, tuple[date, date])]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(PIECES, max_size=10).map("".join))
def test_any_text_gives_a_value_or_a_parameter_error(text):
    for playbook in ANY_TYPE:
        bound = read(playbook, text)
        assert bound in (MISSING, AMBIGUOUS, BAD) or read(playbook, "", **bound) == bound


def test_importing_the_binder_loads_nothing_heavy():
    program = (
        "import sys, jitney_supervisor.routing.parameters, jitney_supervisor.routing.router;"
        "print(*{'numpy', 'dateutil', 'onnxruntime', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []

from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from tests.supervisor.routing.playbooks import read, taking
from tests.supervisor.routing.spelling import in_chinese, in_english

REFUSED = ("ambiguous_parameter", "missing_parameter")
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def paying(currency, **more):
    return taking(amount=Annotated[Decimal, Field(json_schema_extra={"currency": currency})], **more)


def with_examples(playbook, *examples):
    return msgspec.structs.replace(playbook, examples=list(examples))


def amount(playbook, text):
    found = read(playbook, text)
    return found if isinstance(found, str) else Decimal(str(found["amount"]))


@pytest.mark.parametrize(
    ("currency", "words", "expected"),
    [
        ("CHF", "CHF 1’250.50", "1250.50"),
        ("EUR", "1.234,50 €", "1234.50"),
        ("EUR", "1\u202f234,50\xa0€", "1234.50"),
        ("EUR", "EUR 12,50", "12.50"),
        ("EUR", "€1.234.567", "1234567"),
        ("EUR", "the 20-euro fee", "20"),
        ("INR", "Rs. 1,25,000", "125000"),
        ("INR", "₹2 lakh", "200000"),
        ("INR", "1.5 crore rupees", "15000000"),
        ("GBP", "50p", "0.50"),
        ("CAD", "$20 CAD", "20"),
        ("USD", "US$20", "20"),
        ("USD", "$5 grand", "5000"),
        ("USD", "$1.2 million", "1200000"),
        ("USD", "2 million dollars", "2000000"),
        ("USD", "50¢", "0.50"),
        ("USD", "$.50", "0.50"),
        ("USD", "$20 and 50 cents", "20.50"),
        ("USD", "twenty-four dollars and fifty cents", "24.50"),
        ("USD", "a hundred and five bucks", "105"),
        ("USD", "$1\u200b000", "1000"),
        ("USD", "order 1042 $20", "20"),
        ("USD", "order 1042 - $20", "20"),
        ("USD", "$20 2 days ago", "20"),
        ("USD", "$20 and 2 mugs", "20"),
        ("USD", "$20, as I was charged twice and waited half an hour", "20"),
        ("CNY", "退款３５元", "35"),
        ("CNY", "1.5万元", "15000"),
        ("CNY", "1万5千元", "15000"),
        ("CNY", "两千零五十块钱", "2050"),
        ("CNY", "3元5角2分", "3.52"),
        ("CNY", "订单1042，20元，十分感谢", "20"),
    ],
)
def test_an_amount_is_read_whole(currency, words, expected):
    assert amount(paying(currency), f"Please refund {words}.") == Decimal(expected)


@pytest.mark.parametrize(
    "words",
    [
        *("$20-30", "20 to 30 dollars", "between 20 and 30 dollars", "twenty or thirty dollars", "$20/30", "20-$30"),
        *("half of $80", "20% of $80", "$80 less 10%", "a third of $90", "1/2 of $80", "half, I paid $80", "$2½"),
        *("2 x $40", "$40 x 2", "two $20 fees", "2 $20 fees", "$40 each", "$20 plus tax", "$20+", "twice $40"),
        *("-$20", "$-20", "–$20", "minus 20 dollars", "$5m", "$5 mil", "$5 bn", "$2B", "5 Millionen dollars", "$5k5"),
        *("$20 50", "20 dollars 50", "$1, 200", "$1,2345", "$1.234", "$1e3", "$20ish", "20-odd dollars"),
        *("two and a half dollars", "two point five dollars", "a few hundred dollars", "twenty fifty dollars"),
        *("$20…30", "$20 up to 30", "double the $20", "the rest of the $80", "all but $20", "20 dollars and 50"),
        *("half a million dollars", "$2 million and a half", "amount 20%", "amount: 1500 zlotych", "1500 dukatów"),
    ],
)
def test_an_amount_that_is_not_one_plain_number_is_refused(words):
    assert amount(paying("USD"), f"Please refund {words}") in REFUSED


@pytest.mark.parametrize(
    "words",
    [
        "3块5",
        "两千五元",
        "1万5元",
        "二十几元",
        "20多元",
        "三点五元",
        "两三百元",
        "80元的一半",
        "80元打八折",
        "20到30元",
        "负20元",
    ],
)
def test_a_chinese_amount_that_is_not_one_plain_number_is_refused(words):
    assert amount(paying("CNY"), f"请退款{words}") in REFUSED


@pytest.mark.parametrize(
    "words",
    [
        *("¥90", "90 €", "HK$90", "R$ 90", "J$90", "$90 CAD", "$90 (AUD)", "90 Canadian dollars", "₿90", "₡90"),
        *("90 rupees", "90 SEK", "TRY 90", "90日元", "90 in euros", "90p", "$90, in yen", "amount 90 Jamaican dollars"),
    ],
)
def test_another_currency_never_pays_as_dollars(words):
    assert amount(with_examples(taking(amount=float), "Refund $20"), f"Please refund {words}") in REFUSED
    assert amount(taking(amount=int), f"Please refund {words}") in REFUSED


def test_the_currency_comes_from_the_name_else_the_examples_else_is_the_dollar():
    assert read(with_examples(taking(price_eur=float), "Pay $1"), "pay €5") == {"price_eur": 5}
    in_yuan = with_examples(taking(amount=float), "退款¥20")
    assert [amount(in_yuan, text) for text in ("退5元", "退¥5", "退5日元", "退$5")] == [
        5,
        5,
        *["ambiguous_parameter"] * 2,
    ]
    assert [amount(taking(amount=float), text) for text in ("$5", "5 USD", "€5")] == [5, 5, "ambiguous_parameter"]


def test_a_currency_parameter_receives_the_currency():
    free, chosen = taking(amount=float, currency=(str, "CAD")), taking(amount=float, currency=Literal["usd", "eur"])
    assert read(free, "refund €20") == {"amount": 20, "currency": "EUR"}
    assert read(free, "refund $20") == read(free, "refund 20") == {"amount": 20, "currency": "CAD"}
    assert read(chosen, "refund 20 euros") == {"amount": 20, "currency": "eur"}
    assert read(free, "refund ¥20") == read(chosen, "refund £20") == "ambiguous_parameter"
    assert read(free, "refund €20", currency="USD") == "ambiguous_parameter"
    assert read(free, "refund €20", currency="EUR") == {"amount": 20, "currency": "EUR"}
    assert read(free, "I paid €20", currency="USD", amount=22) == {"amount": 22, "currency": "USD"}


def test_cents_percentages_and_signs_go_only_to_parameters_that_expect_them():
    assert read(taking(amount_cents=int), "refund $24.50") == {"amount_cents": 2450}
    assert read(taking(amount_cents=int), "refund 24") == "ambiguous_parameter"
    assert read(taking(amount=int), "refund $20 for 2 mugs") == {"amount": 20}
    assert read(taking(amount=float, tip_percent=float), "$80 with 15%") == {"amount": 80, "tip_percent": 15}
    assert amount(taking(amount=Annotated[float, Field(ge=-100)]), "adjust by -$5") == -5
    assert read(taking(degrees=int), "set it to -5 degrees") == {"degrees": -5}


def test_a_spelled_count_displaces_a_default_only_beside_its_label():
    stay = taking(nights=(int, 1))
    assert read(stay, "the blue one, for twenty-one nights") == {"nights": 21}
    assert read(stay, "the blue one") == {"nights": 1}
    assert read(stay, "two or three nights") == "ambiguous_parameter"


def _indian(whole):
    head, tail = str(whole)[:-3], str(whole)[-3:]
    pairs = [head[max(end - 2, 0) : end] for end in range(len(head), 0, -2)]
    return ",".join([*reversed(pairs), tail])


WRITINGS = [
    lambda whole, cents: f"${whole:,}.{cents:02}",
    lambda whole, cents: f"{whole:_},{cents:02} USD".replace("_", "."),
    lambda whole, cents: f"{whole:_},{cents:02} $".replace("_", "\xa0"),
    lambda whole, cents: f"USD {whole:_}.{cents:02}".replace("_", "'"),
    lambda whole, cents: f"${_indian(whole)}.{cents:02}",
    lambda whole, cents: f"{whole} dollars and {cents} cents",
    lambda whole, cents: f"{whole * 100 + cents}¢",
    lambda whole, cents: f"{in_english(whole)} dollars and {in_english(cents)} cents",
]


@seeded
@given(st.integers(1, 10**10), st.integers(1, 99), st.sampled_from(WRITINGS))
def test_a_written_amount_reads_back(whole, cents, writing):
    text = f"For order A-1042 of 3 May, refund {writing(whole, cents)}, please."
    assert amount(paying("USD"), text) == whole + Decimal(cents) / 100


@seeded
@given(st.integers(1, 10**8 - 1))
def test_an_amount_in_chinese_numerals_reads_back(whole):
    assert amount(paying("CNY"), f"请给订单1042退款{in_chinese(whole)}元") == whole


@seeded
@given(
    st.integers(2, 9_999),
    st.sampled_from(["${}", "{} dollars", "USD {}"]),
    st.sampled_from(["", "half of ", "15% of ", "minus ", "3 x ", "7 to ", "7 or ", "two ", "a quarter of "]),
    st.sampled_from(
        ["", " thousand", " million", " and 5 cents", " and a half", "-9", " each", " times 3", " in euros"]
    ),
)
def test_a_part_of_an_amount_is_never_taken_for_the_whole(number, form, before, after):
    found = amount(paying("USD"), f"Please refund {before}{form.format(number)}{after}")
    assert (found == number) == (not before and not after)


@seeded
@given(
    st.lists(
        st.sampled_from([*"$€-.,'/ 0159k万十零块分%½İ", " and ", "one", " cents", "hundred ", " of "]), max_size=14
    )
)
def test_any_text_gives_an_amount_or_a_refusal(pieces):
    found = amount(paying("USD"), "".join(pieces))
    assert found in REFUSED or found >= 0

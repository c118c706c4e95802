import pytest

from jitney_core.text.words import query_terms, terms


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("refunds", "Refunded"),
        ("cafe", "CAFÉ"),
        ("退款", "我要申请退款了"),
        ("inv2024001", "see INV-2024-001."),
        ("ＩＮＶ－２０２４", "INV-2024"),
    ],
)
def test_a_word_is_found_however_it_is_written(query, text):
    assert set(query_terms(query)) <= set(terms(text))


def test_function_words_count_only_in_a_query_that_has_no_others():
    assert query_terms("where is the parcel") == ["parcel"]
    assert query_terms("The Who") == ["the", "who"]

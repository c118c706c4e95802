import pytest

from jitney_core.text.language import is_foreign


@pytest.mark.parametrize(
    "text",
    ["订单 A-1042 退款", "Где мой заказ", "¿Dónde está mi pedido?", "Ich will mein Geld zurück", "Tôi muốn hoàn tiền"],
)
def test_other_languages_are_noticed(text):
    assert is_foreign(text)


@pytest.mark.parametrize(
    "text", ["", "?!", "\ud800", "A-1042", "roll a die", "José Müller wants a refund", "Send it to the café for 王伟"]
)
def test_names_and_borrowed_words_leave_a_text_english(text):
    assert not is_foreign(text)

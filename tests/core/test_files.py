import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import InputError
from jitney_core.values.files import decode, read_text

TEXT = "café “€5”\n\nsecond line\n"
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def decode_text(data, name):
    return decode(data, name).text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_reads_alike_however_it_was_saved(line_end):
    text = TEXT.replace("\n", line_end)
    forms = [(mark + text).encode(encoding) for encoding in UNICODE for mark in ("", "\ufeff")]
    assert {decode_text(data, "a") for data in forms} == {TEXT}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])), st.sampled_from(UNICODE))
def test_any_marked_text_survives(text, encoding):
    assert decode_text(f"\ufeff{text}".encode(encoding), "a") == text


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06", b"PK\x03\x04\x14\0\0\0", b"\xff\xfea", b"\x81"],
)
def test_what_is_not_text_is_refused_by_name(data):
    with pytest.raises(InputError, match=r"tickets\.txt.* is not (text|in the encoding)"):
        decode_text(data, "tickets.txt")


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_text(path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Grüße aus Köln, für 5 €", "cp1252"),
        ("«\xa0À bientôt\xa0»", "cp1252"),
        ("我的订单在哪里？请尽快回复。", "gbk"),
        ("返金をお願いします。", "shift_jis"),
        ("Где мой заказ?", "cp1251"),
        ("Przesyłka jeszcze nie dotarła, proszę sprawdzić.", "cp1250"),
    ],
)
def test_a_legacy_encoding_is_detected(text, encoding):
    assert decode_text(text.encode(encoding), "a") == text


def test_the_only_accent_may_come_late():
    assert decode_text(b"order\n" * 100_000 + "café".encode(), "a").endswith("café")


def test_a_named_encoding_overrules_detection_and_must_fit():
    assert decode("þýðing".encode("cp1252"), "a", "cp1252").text == "þýðing"
    with pytest.raises(InputError, match=r"a\.csv, line 2: This is not in the encoding utf-8"):
        decode(b"text\ncaf\xe9\n", "a.csv", "utf-8")
    with pytest.raises(InputError, match="There is no encoding 'ansi-9'"):
        decode(b"text", "a", "ansi-9")

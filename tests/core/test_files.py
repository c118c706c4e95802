import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import InputError
from jitney_core.files import decode_text, read_text

TEXT = "café “€5”\n\nsecond line\n"
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_reads_alike_however_it_was_saved(line_end):
    text = TEXT.replace("\n", line_end)
    forms = [(mark + text).encode(encoding) for encoding in UNICODE for mark in ("", "\ufeff")]
    assert {decode_text(data, "a") for data in [*forms, text.encode("cp1252")]} == {TEXT}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])), st.sampled_from(UNICODE))
def test_any_marked_text_survives(text, encoding):
    assert decode_text(f"\ufeff{text}".encode(encoding), "a") == text


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06", b"PK\x03\x04\x14\0\0\0", b"\xff\xfea", b"\x81"],
)
def test_what_is_not_text_is_refused_by_name(data):
    with pytest.raises(InputError, match=r"tickets\.txt is not text"):
        decode_text(data, "tickets.txt")


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_text(path)


@pytest.mark.parametrize(
    "line",
    ["我的订单在哪里".encode("gbk"), "Где заказ".encode("cp1251"), "café".encode() + "\nthé".encode("cp1252"), b"a\0b"],
)
def test_text_that_would_be_garbled_is_refused_with_its_line(line):
    with pytest.raises(InputError, match=r"a\.csv, line 3: "):
        decode_text(b"text\r\nWhere is my order, please?\r\n" + line, "a.csv")


@pytest.mark.parametrize("text", ["«\xa0À bientôt\xa0»", "„Gruß“", "määräämättömyys", "“IRMÃ”", "þýðing", "¿¡Él!?"])
def test_western_text_is_not_taken_for_another_encoding(text):
    assert decode_text(text.encode("cp1252"), "a") == text

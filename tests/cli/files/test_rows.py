import csv
import io
import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney.cli.files.reading import read_table
from jitney.cli.files.rows import BadRows, Columns, default_name
from jitney.cli.files.writing import check_writable, write_rows
from jitney.cli.options import Hints
from jitney_core.errors import InputError

COLUMNS = Columns(("id", "text", "user", "priority"), needed=("text",))
CLEAN = 'id,text,order_id\n00123,"Where is it, café?",A-1\n2,Hello,\n'
CELLS = [{"id": "00123", "text": "Where is it, café?", "order_id": "A-1"}, {"id": "2", "text": "Hello"}]


def parse_rows(text, name, columns):
    with TemporaryDirectory() as folder, chdir(folder):
        Path(name).write_text(text)
        return read_rows(Path(name), columns)


def read_rows(path, columns):
    table = read_table(path, columns, Hints())
    BadRows(table).settle(skip=False)
    return table.rows


def cells(text, name="tasks.csv", columns=COLUMNS):
    rows = parse_rows(text, name, columns)
    return [{default_name(heading): cell for heading, cell in row.cells.items()} for row in rows]


@pytest.mark.parametrize("name", ["tasks.csv", "tasks.txt", "Standard input"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "id;text;order_id\n00123;Where is it, café?;A-1\n2;Hello;",
        "sep=;\nid;text;order_id\n00123;Where is it, café?;A-1\n2;Hello;\n",
        "id\ttext\torder_id\n00123\tWhere is it, café?\tA-1\n2\tHello\n",
        "| id | text | order_id |\n|---|---|---|\n| 00123 | Where is it, café? | A-1 |\n| 2 | Hello | |\n",
        ' ID , Text ,Order ID\n00123 , "Where is it, café?", A-1\n2,Hello,\n',
        "Tickets, March\nUser,Ana\n\n" + CLEAN,
        'id,text,order_id,,\n\n,,,,\n="00123","Where is it, café?",A-1,,\nid,text,order_id,,\n2,Hello,,,\n,,\n',
        ',id,text,order_id\n0,00123,"Where is it, café?",A-1\n1,2,Hello,\n',
        json.dumps(CELLS, indent=2),
        json.dumps({"tasks": CELLS, "count": 2}),
        "\n\n".join(map(json.dumps, CELLS)),
        "".join(json.dumps({key.upper(): value for key, value in row.items()}, indent=1) for row in CELLS),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, name):
    assert cells(text, name) == CELLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_and_line_ends_make_no_difference(tmp_path, encoding):
    path = tmp_path / "tasks.csv"
    path.write_bytes(CLEAN.replace("\n", "\r\n").encode(encoding))
    assert [row.cells for row in read_rows(path, COLUMNS)] == CELLS


def test_plain_lines_are_kept_whole_whatever_they_resemble():
    lines = ["[urgent] my parcel", "Hello, user", "text", 'She said "no"; why?', "# 12 is late"]
    assert cells("\n\n".join(lines), "tasks.txt") == [{"text": line} for line in lines]


@pytest.mark.parametrize(
    "lines", [["Hello, where is it", "Thanks, it came"], ["It leaks.", "Be quick, priority", "Ok, bye"]]
)
def test_lines_with_commas_are_not_a_table(lines):
    assert cells("\n".join(lines), "a.txt", Columns(("text", "priority"))) == [{"text": line} for line in lines]


def test_a_row_of_data_is_not_taken_for_the_header_because_of_a_known_word():
    rows = cells("account,Role?\nC-1,admin\nAna,user\n", columns=Columns(("user",)))
    assert [row["account"] for row in rows] == ["C-1", "Ana"]


@pytest.mark.parametrize("above", ["Tickets\n\n", 'Tickets\nMarch\n""\n', "# Exported today\n", "sep=,\n"])
def test_a_title_over_a_single_column_is_no_task_in_a_pipe_either(above):
    assert cells(f"{above}text\nHello\n", "Standard input") == [{"text": "Hello"}]


def test_a_single_column_keeps_its_commas():
    assert cells('Text\nHi, there\n"Two\nlines"\n') == [{"text": "Hi, there"}, {"text": "Two\nlines"}]


@pytest.mark.parametrize("name", ["orders.csv", "Standard input"])
def test_a_table_needs_no_known_column_where_none_is_needed(name):
    assert cells("Orders\nOrder ID;shopId\nA-1;7\n", name, Columns(("text",))) == [{"order_id": "A-1", "shopId": "7"}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'id,text\n1,"two\nlines"\n2,Hello, there\n', "a.csv, line 4: Cell 3, 'there', has no heading"),
        ("a.csv", 'id,text\n1,"open\n2,Hello\n', "line 2: A quote is not closed"),
        ("a.csv", "id,text,Text\n1,a,b\n", "line 1: The columns 'text' and 'Text' mean the same"),
        ("a.csv", "text,id\nHello,1\n\nExported on Monday\n", "line 4: 'Exported on Monday' looks like a note"),
        ("a.csv", "1,Hello\n2,Goodbye\n", "line 1: There is no header"),
        ("a.csv", "id,text\n", "has no rows"),
        ("pipe", "id,message\n1,Hello\n", "has values for id, message, and needs a column called text"),
        ("a.jsonl", '{"text": "a"}\n{"text": oops}\n', "line 2: This is not JSON"),
        ("a.jsonl", '{"text": "a"}\n\n7\n', "line 3: A row must be a JSON object or a string"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "line 1: The key 'text' is given twice"),
        ("a.json", '[\n{"text": "a", "amount": NaN}]', "line 2: NaN is not a JSON value"),
        ("a.json", '[\n{"text": "a"},\n', r"line 1: This \[ is never closed"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="nesting"),
    ],
)
def test_a_fault_is_named_with_its_line(name, text, message):
    with pytest.raises(InputError, match=message):
        parse_rows(text, name, COLUMNS)


CELL = st.text('ab ,;|\t"\né=#', min_size=1).map(lambda text: f"x{text}x")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_wrote_is_read_back(rows, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerows([("text", "note"), *rows])
    assert cells(buffer.getvalue()) == [{"text": text, "note": note} for text, note in rows]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(["text", "id", "sep=", *'[]{}",;:\n 1'])).map("".join), st.sampled_from(["a.csv", "a"]))
def test_any_text_gives_rows_or_a_message(text, name):
    try:
        assert parse_rows(text, name, COLUMNS)
    except InputError as error:
        assert str(error).startswith(name)


def test_a_spreadsheet_finds_no_formula_in_what_is_written(tmp_path):
    rows = [{"text": "=1+1", "result": -2}, {"text": " @café", "result": {"a": None}}]
    write_rows(tmp_path / "out.csv", rows)
    write_rows(tmp_path / "out.jsonl", rows)
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())) == [
        ["text", "result"],
        ["'=1+1", "-2"],
        ["' @café", '{"a": null}'],
    ]
    assert [row.cells for row in read_rows(tmp_path / "out.jsonl", COLUMNS)] == rows


@pytest.mark.parametrize(("name", "message"), [("out.xlsx", "End it in"), ("missing/out.csv", "no folder")])
def test_an_output_that_cannot_be_written_is_refused_beforehand(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name)


@pytest.mark.parametrize("name", ["tasks.csv", "Standard input"])
@pytest.mark.parametrize(
    "text",
    [
        f"```csv\n{CLEAN}```\n",
        f"\n~~~\n{CLEAN}~~~",
        f"Here they are:\n\n```\n{CLEAN}```\n",
        f"```json\n{json.dumps(CELLS, indent=2)}\n```\n",
    ],
)
def test_a_markdown_fence_is_not_a_row(text, name):
    assert cells(text, name) == CELLS


def test_a_fence_leaves_line_numbers_and_quoted_code_alone():
    assert [row.line for row in parse_rows("```\nHello\nGoodbye\n```\n", "tasks.txt", COLUMNS)] == [2, 3]
    assert cells('```\ntext\n"Fix:\n```\nx = 1\n```\n"\n```') == [{"text": "Fix:\n```\nx = 1\n```"}]

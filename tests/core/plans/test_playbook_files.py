import json
import re

import pytest
from hypothesis import given

from jitney_core.errors import DefinitionError
from jitney_core.plans.documents import read_documents
from jitney_core.plans.playbook_files import read_playbooks
from tests.core.plans.strategies import QUICK, json_values

PLAYBOOK = """\
name: refund
examples:
  - Où est mon café?
parameters:
  order_id: {pattern: 'A-\\d+'}
  amount: number
  note: {type: string, default: null}
steps:
  - id: order
    tool: find_order
    input: {order_id: {$param: order_id}}
  - id: pay
    skills: refunds
    when: order.total >= amount
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "playbook.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_playbooks(path)

    return read


def test_a_file_gives_a_playbook(read):
    (playbook,) = read(PLAYBOOK)
    assert (playbook.name, playbook.examples) == ("refund", ["Où est mon café?"])
    assert playbook.parameters["required"] == ["order_id", "amount"]
    assert playbook.parameters["properties"]["order_id"] == {"type": "string", "pattern": r"A-\d+"}
    assert [(step.id, step.after) for step in playbook.plan.steps] == [("order", []), ("pay", ["order"])]


@pytest.mark.parametrize(
    "saved",
    [
        PLAYBOOK.encode("utf-8-sig"),
        PLAYBOOK.encode("utf-16"),
        PLAYBOOK.encode("cp1252"),
        PLAYBOOK.replace("\n", "\r\n"),
        PLAYBOOK.replace("\n", "  \n\n"),
        PLAYBOOK.replace("\n", "\t\n"),
        PLAYBOOK.replace(": ", ":\t"),
        PLAYBOOK.replace(": ", ":\xa0").replace("  ", "\xa0 "),
        PLAYBOOK.replace("number", "Number"),
        f"# Refunds\n---\n{PLAYBOOK}---\n",
        json.dumps(read_documents(PLAYBOOK)[0].data, indent="\t"),
    ],
    ids=[
        "bom",
        "utf-16",
        "cp1252",
        "crlf",
        "spaces",
        "trailing-tabs",
        "inner-tabs",
        "pasted",
        "case",
        "markers",
        "json",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert read(saved) == read(PLAYBOOK)


def test_a_file_may_hold_several_playbooks(read):
    first, second = ("{name: " + name + ", steps: [{id: a, tool: t}]}" for name in "pq")
    assert [playbook.name for playbook in read(f"- {first}\n- {second}")] == ["p", "q"]
    assert [playbook.name for playbook in read(f"{first}\n---\n{second}")] == ["p", "q"]
    with pytest.raises(DefinitionError, match="line 3: Playbook 'p' is declared twice"):
        read(f"{first}\n---\n{first}")


def test_a_bare_word_is_text_unless_json_would_read_it_otherwise():
    (document,) = read_documents("[no, on, 00123, 1:30, 2025-01-01, 0x1F, .inf, True, ~, 1e3, -2, '7']")
    assert document.data == ["no", "on", "00123", "1:30", "2025-01-01", "0x1F", ".inf", True, None, 1000, -2, "7"]


def test_tabs_in_text_are_kept():
    (document,) = read_documents('a: "x\ty"\nb: x\ty\t# why\nc: |\n  x\t\n  \ty\n')
    assert document.data == {"a": "x\ty", "b": "x\ty", "c": "x\t\n\ty\n"}


def test_anchors_and_merges_work():
    (document,) = read_documents("- &base {a: 1, b: 2}\n- {<<: *base, b: 3}")
    assert document.data[1] == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("skills:", "skils:", 13, "Nearest: skills"),
        ("amount: number", "amount: numbr", 6, "Nearest: number"),
        ("pattern:", "patern:", 5, "Nearest: pattern"),
        ("A-\\d+", "A-(", 5, "not a regular expression"),
        ("default: null", "default: [1]", 7, "Its default must be string"),
        ("$param: order_id", "$param: order", 9, "parameter 'order', which does not exist"),
        ("{$param: order_id}", "{{order_id}}", 11, "write {$param: name}"),
        (">= amount", "=> amount", 14, "not valid CEL"),
        ("order.total >= amount", "!order.paid", 14, "Quote text that starts with !"),
        ("    skills: refunds", "\tskills: refunds", 13, "Indent with spaces"),
        ("name: refund", "```yaml\nname: refund", 1, "Markdown"),
        ("skills: refunds", "id: again", 13, "given again, after line 12"),
        ("tool: find_order", "tool: !!python/name:os.getcwd", 10, "is not supported"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(read, old, new, line, message):
    with pytest.raises(DefinitionError, match=rf"playbook\.yaml, line {line}: .*{re.escape(message)}"):
        read(PLAYBOOK.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [("# nothing\n", "holds no playbook"), ("&a [*a]", "alias holds itself"), ("[" * 600, "nested more than 64")],
    ids=["empty", "recursive", "deep"],
)
def test_a_file_without_end_or_content_is_refused(read, content, message):
    with pytest.raises(DefinitionError, match=message):
        read(content)


def test_aliases_that_multiply_are_refused(read):
    levels = "".join(f"- &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
    with pytest.raises(DefinitionError, match="With its aliases opened"):
        read(f"- &a0 x\n{levels}")


@QUICK
@given(json_values)
def test_any_json_reads_as_json_does(value):
    for text in (json.dumps(value), json.dumps(value, indent="\t", ensure_ascii=False)):
        assert [document.data for document in read_documents(text)] == [value]


def test_yes_and_no_are_booleans_only_where_a_boolean_is_expected(tmp_path):
    (path := tmp_path / "a.yaml").write_text(
        "name: a\nparameters: {dry: {type: boolean, default: yes}, country: {type: string, default: no}}\n"
        "steps: [{id: b, tool: c, optional: no}]\n"
    )
    [playbook] = read_playbooks(path)
    assert [it["default"] for it in playbook.parameters["properties"].values()] == [True, "no"]
    assert playbook.plan.steps[0].optional is False

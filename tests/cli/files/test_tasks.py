import gzip
import re

import pytest

from jitney.cli.files import opening
from jitney.cli.files.signatures import Signatures
from jitney.cli.files.tasks import read_submissions
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney_core.errors import InputError
from jitney_core.tasks.requests import Budget, Request
from tests.cli.files.samples import parameters, signatures, submissions, zipped

PAID = [{"order": "A-1", "amount": 24.5}, {"order": "A-2", "amount": 60}]
ROWS = "order,amount\nA-1,24.50\nA-2,60\n"


def test_columns_fill_the_request_and_flags_fill_the_gaps(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text(
        "Task ID;Skills;Priority;Tenant;Deadline;Labels;Budget;Order ID\n"
        '007;a, b;5;;2,5;team=x;{"tokens": 9};00123\n'
        "008;;;globex;;;;\n"
        "008;;;globex;;;;\n"
    )
    defaults = Submission(Request(playbook="p", tenant="acme", parameters={"shop": "1"}), priority=1)
    first = Request(
        skills=["a", "b"],
        tenant="acme",
        deadline_seconds=2.5,
        labels={"team": "x"},
        budget=Budget(tokens=9),
        parameters={"shop": "1", "order_id": "00123"},
    )
    assert read_submissions(path, defaults, Signatures([]), Hints()) == [
        Submission(first, "007", 5),
        Submission(Request(playbook="p", tenant="globex", parameters={"shop": "1"}), "008", 1),
    ]


def test_one_id_for_two_tasks_is_refused_with_both_lines(tmp_path):
    with pytest.raises(InputError, match="line 2: The id '1' is already that of another task, on line 1"):
        submissions(tmp_path, '{"id": 1, "text": "a"}\n{"id": "1", "text": "b"}\n', "")


def test_every_bad_row_is_listed_and_can_be_skipped(tmp_path, capsys):
    content = "order,amount,playbook\nA-1,24.50\nA-7,soon\nA-8,\nA-9,5,refnud\nA-2,60\nA-3,1,refund,5\n"
    listed = r"(?s)line 3: The amount is 'soon'.*line 4: .* needs amount.*line 5: .*Nearest: refund.*line 7: Cell 4"
    with pytest.raises(InputError, match=f"{listed}.*4 bad rows in 6.*--skip-bad"):
        parameters(tmp_path, content)
    assert parameters(tmp_path, content, skip_bad=True) == PAID
    assert capsys.readouterr().err.count(", line ") == 4


def test_a_file_of_only_bad_rows_is_refused_even_if_they_are_to_be_skipped(tmp_path):
    with pytest.raises(InputError, match="1 bad row in 1"):
        parameters(tmp_path, "order,amount\nA-1,soon\n", skip_bad=True)


@pytest.mark.parametrize("heading", ["dryrun", "dryRun", "Dry run?", "DRY-RUN", "Dry\xa0Run *"])
def test_a_heading_matches_whatever_its_case_spaces_and_punctuation(tmp_path, heading):
    assert parameters(tmp_path, f"ORDER #,Amount (€),{heading}\nA-1,24.50,yes\n") == [PAID[0] | {"dry_run": True}]


@pytest.mark.parametrize("heading", ["dry_rnu", "Is dry run", "dry"])
def test_a_column_that_nearly_names_a_parameter_stops_the_file(tmp_path, heading):
    with pytest.raises(InputError, match=f"'{heading}'.*'dry_run'"):
        parameters(tmp_path, f"order,amount,{heading}\nA-1,5,yes\n", skip_bad=True)


def test_a_column_that_matches_nothing_is_named_and_is_kept_from_an_agent_that_would_refuse_it(tmp_path, capsys):
    assert parameters(tmp_path, "skills,kilos,Shelf\nweigh,2.5,top\n", "") == [{"kilos": 2.5}]
    assert "agent 'weigh' has no parameter for 'Shelf'" in capsys.readouterr().err


def test_a_parameter_takes_a_column_of_its_name_but_the_task_keeps_its_owner(tmp_path):
    [task] = submissions(tmp_path, "user,priority\nana,high\n", "subscribe")
    assert (task.request.parameters, task.request.user, task.priority) == (
        {"user": "ana", "priority": "high"},
        "ana",
        0,
    )


def test_json_is_typed_as_a_table_is(tmp_path):
    content = '{"refunds": [{"Order": 1042, "amount": "1.250", "dry_run": null}, {"order": "7", "amount": "2,5"}]}'
    assert parameters(tmp_path, content) == [{"order": "1042", "amount": 1250}, {"order": "7", "amount": 2.5}]


def test_a_row_that_is_yet_to_be_routed_is_typed_by_the_playbooks_that_may_get_it(tmp_path):
    content = "text;Amount\nRefund order A-1;1.250\nRefund order A-2;0,5\n"
    assert parameters(tmp_path, content, "") == [{"amount": 1250}, {"amount": 0.5}]


def test_a_thousand_is_not_sent_as_one_even_to_a_playbook_that_is_not_known_yet(tmp_path, capsys):
    sent = parameters(tmp_path, "account;amount\n007;1.250\nuser;0,5\n", "pay", known=signatures(here=""))
    assert sent == [{"account": "007", "amount": "1250"}, {"account": "user", "amount": "0,5"}]
    assert "playbook 'pay'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        *(
            f"{ROWS}{label},84.50\n"
            for label in ("Total", "Gesamt", "合计", "Итого:", "Total (2 orders)", "Summe 2025")
        ),
        "order,amount\nTotal,84.50\nA-1,24.50\nA-2,60\n",
        "order,amount\nA-1,24.50\nSubtotal,24.50\nA-2,60\nSubtotal,60\n\nGrand total,84.50\n",
        "order;amount\nA-1;24,50 €\nA-2;60,00 €\nSumme;84,50 €\n",
    ],
)
def test_a_row_that_sums_the_others_and_says_so_is_named_and_left_out(tmp_path, capsys, content):
    assert parameters(tmp_path, content) == PAID
    assert "row of totals" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        f"{ROWS}Jumla,84.50\n",
        f"{ROWS},84.50\n",
        f"{ROWS}Total,99\n",
        f"{ROWS}Subtotal,99\nA-3,7\n",
        f"{ROWS}Jumla,84.50\nA-3,7\n",
        "order,amount\nAna,24.50\nBen,60\nJumla,84.50\n",
    ],
)
def test_a_row_that_may_be_a_total_is_never_paid_unasked(tmp_path, content):
    with pytest.raises(InputError, match=r"line 4: .*total"):
        parameters(tmp_path, content)


@pytest.mark.parametrize(
    "rows",
    [
        "A-1,10\nA-2,20\nA-3,30",
        "1,10\n2,20\n3,30",
        "Ana,5\nBen,5",
        "Ana,1\nBen,2\nEva,3\nIda,9",
        "A-1,5\nTotal Gas,5",
        "Ana,5\nSuma,5\nEva,7",
    ],
)
def test_a_row_like_the_others_is_a_task_whatever_its_amount(tmp_path, rows):
    assert len(parameters(tmp_path, f"order,amount\n{rows}\n")) == rows.count("\n") + 1


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("Ana,4\nBen,6\nJumla,10\nEva,7\nIda,13\nJumla,20", [4, 7]),
        ("Ana,4\nBen,6\nx,10\nEva,7\ny,7\nIda,1\nUte,2\nz,3\nYote,20", [4, 6, 9, 10]),
        ("North,10\nAna,4\nBen,6\nSouth,8\nEva,7\nIda,1", [2, 5]),
        ("1001,4\n1002,6\nMwezi 1,10\n1003,5\n1004,8", [4]),
        ("1001,4\nMwezi 1,4\n1003,5\n1004,6\nMwezi 2,11\nYote,15", [3, 6, 7]),
        ("1001,4\nJanuari,4\n1003,5\n1004,8", [3]),
        ("1001,4\n1002,6\n1003,7\n3,17", [5]),
        ("A-1,10\nA-2,20\nA-3,33\nTotal,63\nAverage,21\nVAT,12", [6, 7]),
    ],
)
def test_subtotals_and_what_stands_below_a_total_are_bad_rows_under_any_label(tmp_path, rows, lines):
    with pytest.raises(InputError) as refusal:
        parameters(tmp_path, f"order,amount\n{rows}\n")
    assert [int(line) for line in re.findall(r"line (\d+): .*total", str(refusal.value))] == lines


def test_a_web_page_that_is_named_as_a_table_is_refused_as_what_it_is(tmp_path):
    with pytest.raises(InputError, match="is a web page"):
        parameters(tmp_path, "<html><table><tr><td>order</td></tr></table></html>", name="export.xls")


def test_a_guessed_encoding_is_named_and_can_be_overruled(tmp_path, capsys):
    content = "order,amount\nМой заказ не пришёл,5\n".encode("cp1251")
    assert parameters(tmp_path, content)[0]["order"] == "Мой заказ не пришёл"
    assert "--encoding" in capsys.readouterr().err
    assert parameters(tmp_path, content, encoding="latin-1")[0]["order"].startswith("Ìîé")


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"xl/workbook.xml": data})])
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(opening, "FILE_BYTES", 2**20)
    assert parameters(tmp_path, gzip.compress(ROWS.encode()), name="tasks.csv.gz") == PAID
    with pytest.raises(InputError, match="unpacks to over 1 MiB"):
        parameters(tmp_path, pack(bytes(2**21)))


def test_an_archive_that_understates_its_size_is_not_unpacked(tmp_path):
    data = zipped({"content.xml": bytes(2**21)}).replace((2**21).to_bytes(4, "little"), (9).to_bytes(4, "little"))
    with pytest.raises(InputError, match="cannot be unpacked"):
        parameters(tmp_path, data)


def test_the_word_total_in_a_row_with_its_own_code_makes_no_total(tmp_path):
    assert len(parameters(tmp_path, "order,amount,kind\nA-1,10,partial\nA-2,20,partial\nA-3,30,total\n")) == 3


def test_a_playbook_is_known_by_its_full_name_too(tmp_path):
    assert parameters(tmp_path, ROWS, "shop.refund") == PAID

import socket

import pytest

from jitney.cli.display.outcomes import Outcome
from jitney.cli.eval.baselines import Mark, regressions
from jitney.cli.eval.cases import read_cases
from jitney.cli.options import Hints
from jitney.testing.model import ScriptedModel
from jitney_core.errors import InputError
from tests.cli.files.samples import signatures
from tests.cli.shell import APP, Shell
from tests.planner.shop import plan, step

CASES = """Id;Skills;Playbook;Word;Amount;Expected;Expect code;Expect state
hello;echo;;hello;;hello;;
bang;echo;;boom;;;bang;
large;;refund;;500;;;Review
wrong;echo;;left;;right;;
"""


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path, APP) as shell:
        yield shell


def test_eval_exits_1_on_a_regression_and_not_on_what_failed_before(shell):
    (shell.folder / "cases.csv").write_text(CASES, encoding="utf-16")
    assert "Fails: wrong: The result is left, not right." in shell.run("eval", "cases.csv", "--save").stdout
    report = shell.json("eval", "cases.csv")
    assert (report["now"]["success"], report["baseline"]["success"], report["regressions"]) == (0.75, 0.75, [])

    (shell.folder / "shop.py").write_text(APP.replace("return word or", "return word.upper() or"))
    printed = shell.run("eval", "cases.csv", code=1).stdout
    assert "Regression: hello: The result is HELLO, not hello." in printed and "Still fails: wrong" in printed
    assert printed.split()[:5] == ["CASES", "SUCCESS", "ROUNDS", "TOKENS", "TIME"]


def test_eval_reaches_no_live_index_and_joins_no_pool(shell):
    with socket.create_server(("127.0.0.1", 0)) as live:
        url = f"http://127.0.0.1:{live.getsockname()[1]}"
        settings = f'\n[memory]\nkeyword_url = "{url}"\n[telemetry]\notlp_url = "{url}"\n[rollout]\npool = "live"\n'
        with (shell.folder / "jitney.toml").open("a") as file:
            file.write(settings)
        (shell.folder / "cases.csv").write_text("text,skills\nHello,echo\n")
        assert shell.json("eval", "cases.csv")["now"]["success"] == 1
        live.setblocking(False)
        with pytest.raises(BlockingIOError):
            live.accept()


async def test_eval_runs_on_a_crew_that_is_served(shell):
    (shell.folder / "cases.csv").write_text(CASES)
    assert "No supervisor is running" in shell.run("eval", "cases.csv", "--crew", code=1).stderr
    await shell.start("serve").shows('"ready"')
    report = shell.json("eval", "cases.csv", "--crew", code=1)
    assert report["regressions"] == ["wrong: The result is left, not right."]
    assert sorted(it["state"] for it in shell.json("tasks")) == ["cancelled", "failed", "succeeded", "succeeded"]


def test_more_rounds_tokens_or_time_are_regressions_beyond_the_tolerance():
    before = {"a": Mark(True, 10, 1_000, 2.0), "b": Mark(False, 0, 0, 0.0)}
    assert not regressions({"a": Mark(True, 11, 1_100, 3.9), "b": Mark(True, 50, 9_000, 9.0)}, before, 10)
    found = regressions({"a": Mark(True, 12, 1_200, 4.1)}, before, 10)
    assert [line.split(" rose")[0] for line in found] == ["Rounds", "Tokens", "The median time"]


@pytest.mark.parametrize(
    ("column", "met", "unmet"),
    [
        ("expect", '"{""total"": 25}"', '"{""paid"": 1}"'),
        ("expect_contains", "TOTAL", "refund"),
        ("expect_rule", "result.total > 20", "result.sum > 20"),
        ("expect_playbook", "refund", "greet"),
    ],
)
def test_each_kind_of_expectation_can_fail(column, met, unmet, tmp_path):
    (tmp_path / "cases.csv").write_text(f"text,{column}\nPay,{met}\nPay,{unmet}\n")
    outcome = Outcome(id="t", state="succeeded", result={"total": 25, "paid": True})
    assert [
        bool(case.fault(outcome, "refund")) for case in read_cases(tmp_path / "cases.csv", signatures(), Hints())
    ] == [False, True]


def test_a_misspelt_expectation_is_not_taken_for_a_parameter(tmp_path):
    (tmp_path / "cases.csv").write_text("text,expect_contain\nPay,paid\n")
    with pytest.raises(InputError, match=r"Nearest: expect_contains"):
        read_cases(tmp_path / "cases.csv", signatures(), Hints())


@pytest.mark.slow
def test_a_planned_run_is_reflected_on_before_it_exits_and_can_be_exported_and_compared(shell):
    (shell.folder / "routes.yaml").write_text("- {name: everyone, mode: one_shot}")
    reply = plan(step("say", skills="echo", input={"word": {"$param": "code"}}), parameters={"code": "X-12"})
    with ScriptedModel([reply]) as model, (shell.folder / "jitney.toml").open("a", buffering=1) as settings:
        settings.write(f'rollout.routes = "routes.yaml"\nmodels.default = {{url = "{model.url}", name = "m"}}\n')
        assert shell.json("run", "Read out X-12", "--id", "t")["result"] == "X-12"
        assert shell.json("run", "Read out X-345")["result"] == "X-345"  # The script has no second plan.
    assert "pattern: ^X-[0-9]+$" in shell.run("playbooks", "export", "t", "read_out").stdout
    assert shell.json("reflection", "t")["status"] == "success"
    assert "taken     2      100.0%" in shell.run("rollout", "report").stdout
    assert "the planner in one_shot mode" in shell.run("rollout", "check").stdout
    assert "from 0 (worst) to 1" in shell.run("feedback", "t", "4", code=2).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,answer\nPay,paid\n", "checks nothing"),
        ("text,expect\nPay,\n", "checks nothing"),
        ("text,expect_state,exepct\nPay,succeeded,paid\n", "'exepct' is not an expectation"),
    ],
)
def test_a_set_that_would_pass_whatever_happens_is_an_error(tmp_path, content, message):
    (tmp_path / "cases.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_cases(tmp_path / "cases.csv", signatures(), Hints())


@pytest.mark.parametrize(
    ("written", "right", "wrong"),
    [("24,5", 24.5, 245), ("24.5", "24.50", "24.51"), ("True", True, 1), ("7", 7, "007"), ("007", "007", "7")],
)
def test_an_expected_cell_is_read_as_a_spreadsheet_wrote_it(tmp_path, written, right, wrong):
    (tmp_path / "cases.csv").write_text(f"text;expect\nPay;{written}\n")
    [case] = read_cases(tmp_path / "cases.csv", signatures(), Hints())
    outcomes = [Outcome(id="t", state="succeeded", result=result) for result in (right, wrong)]
    assert [bool(case.fault(outcome, "")) for outcome in outcomes] == [False, True]


def test_a_plain_list_of_tasks_must_succeed_and_is_said_to_check_no_result(tmp_path, capsys):
    (tmp_path / "cases.csv").write_text("text\nPay\n")
    [case] = read_cases(tmp_path / "cases.csv", signatures(), Hints())
    assert case.fault(Outcome(id="t", state="failed"), "")
    assert "no result is checked" in " ".join(capsys.readouterr().err.split())


def test_a_case_that_expects_a_refusal_may_have_a_bad_parameter(tmp_path):
    (tmp_path / "cases.csv").write_text("playbook,amount,expect_code\nrefund,soon,bad_parameter\n")
    [case] = read_cases(tmp_path / "cases.csv", signatures(), Hints())
    assert case.submission.request.parameters == {"amount": "soon"}

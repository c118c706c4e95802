import csv

import pytest

from tests.support.waiting import until


def test_in_a_pipe_each_step_is_a_plain_line_and_the_answer_comes_last(shell):
    done = shell.run("run", "--playbook", "refund", "--param", "amount=5")
    assert "pay: succeeded" in done.stdout
    assert done.stdout.splitlines()[-1] == "paid 5"
    assert "\x1b" not in done.stdout
    assert done.stderr == ""


def test_a_file_gives_each_outcome_in_order_and_twice_makes_no_duplicates(shell):
    rows = "Id;Skills;Playbook;Word;Amount;Text\n007;echo;;=1+1;\n008;echo;;boom;\n009;;refund;;5\n010;;;;;Sing\n"
    outcomes = shell.json("run", "--file", "-", input=rows, code=1)
    assert [(it["id"], it["state"], it["result"]) for it in outcomes] == [
        ("007", "succeeded", "=1+1"),
        ("008", "failed", None),
        ("009", "succeeded", "paid 5"),
        ("010", "refused", None),
    ]

    again = shell.run("run", "--file", "-", "--output", "out.csv", input=rows, code=1)
    assert "(bang)" in again.stdout
    assert "2 succeeded, 1 failed, 1 refused" in again.stdout
    with open(shell.folder / "out.csv") as written:
        assert [row["result"] for row in csv.DictReader(written)] == ["'=1+1", "", "paid 5", ""]
    assert (shell.folder / "paid").read_text() == "5\n"


def test_a_bad_row_stops_the_file_before_anything_is_submitted(shell):
    done = shell.run("submit", "--file", "-", input="text,priority\nfine,1\nnot fine,high\n", code=2)
    assert "line 3: The priority is 'high'" in done.stderr
    assert not (shell.folder / ".jitney").exists()


def test_without_a_terminal_reviews_are_listed_and_a_later_run_finishes_the_task(shell):
    listed = shell.run("run", "--playbook", "refund_both", "--id", "t")
    reviews = shell.json("reviews")
    assert sorted(review["arguments"]["amount"] for review in reviews) == [200, 300]
    assert f"jitney reviews approve {reviews[0]['id']}" in listed.stdout
    assert not (shell.folder / "paid").exists()

    shell.run("reviews", "approve", "--task", "t", "--tool", "pay")
    assert [it["result"] for it in shell.json("run")] == [["paid 200", "paid 300"]]


async def test_on_a_terminal_run_draws_a_tree_and_asks_for_approval(shell):
    run = shell.start("run", "--playbook", "refund", "--param", "amount=500", terminal=True)
    await run.shows("Approve?")
    run.type("maybe\n")
    await run.shows("Approve?", times=2)
    assert not (shell.folder / "paid").exists()
    run.type("y\n")
    assert await run.exit_code() == 0
    assert "└─ ✓ tell" in run.output
    assert run.output.endswith("paid 500\n")


DOUBTFUL = ("run", "--playbook", "refund", "Is the amount 50?")


async def test_on_a_terminal_a_confirmation_is_one_line_and_a_no_ends_the_task(shell):
    run = shell.start(*DOUBTFUL, terminal=True)
    await run.shows('Go ahead with refund (amount=50), which calls pay({"amount":50})? [y/n]')
    run.type("n\n")
    assert await run.exit_code() == 1
    assert "did not confirm" in run.output
    assert not (shell.folder / "paid").exists()


def test_without_a_terminal_a_confirmation_says_how_to_answer_and_yes_gives_it_in_advance(shell):
    listed = shell.run(*DOUBTFUL).stdout
    assert "jitney reviews approve" in listed and "--yes" in listed
    assert not (shell.folder / "paid").exists()
    assert "paid 50" in shell.run(*DOUBTFUL, "--yes").stdout


def test_yes_also_covers_the_usual_file_and_an_evaluation(shell):
    (shell.folder / "tasks.csv").write_text("playbook,text\nrefund,Is the amount 50?\n")
    (shell.folder / "cases.csv").write_text("playbook,text,expect\nrefund,Is the amount 50?,paid 50\n")
    shell.run("eval", "cases.csv", code=1)
    assert not (shell.folder / "paid").exists()
    shell.run("eval", "cases.csv", "--yes")
    assert [it["result"] for it in shell.json("run", "--yes")] == ["paid 50"]


async def test_on_a_terminal_a_file_gets_progress_and_a_question_can_be_put_off(shell):
    (shell.folder / "tasks.csv").write_text("id,skills\na,ask\nb,ask\n")
    run = shell.start("run", terminal=True)
    await run.shows("Your answer")
    run.type("21\n")
    await run.shows("Your answer", times=2)
    run.type("\n")
    assert await run.exit_code() == 0
    assert "1/2" in run.output
    assert run.output.count("\n  42") == 1
    assert run.output.index("\n  42") < run.output.rindex("Your answer")
    assert "jitney reviews answer" in run.output


async def test_ctrl_c_says_how_to_resume_and_that_works(shell):
    run = shell.start("run", "--skills", "hold", "--namespace", "mine", terminal=True)
    await until((shell.folder / "started").exists, timeout=60)
    run.type("\x03")
    assert await run.exit_code() == 130
    assert "jitney run --namespace mine" in run.output
    assert run.raw.rfind("\x1b[?25h") > run.raw.rfind("\x1b[?25l"), "The cursor was left hidden."

    other = shell.run("run", "hello", "--skills", "echo", "--namespace", "mine")
    assert "Left open from before: 1 task" in other.stderr
    (shell.folder / "go").touch()
    assert [it["result"] for it in shell.json("run", "--namespace", "mine")] == ["released"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("total = prices * 2", "NameError: name 'prices' is not defined"),
        ("def broken(:", "SyntaxError"),
        ("app.tool(effect='reed')(len)", "reed"),
    ],
)
def test_a_mistake_in_the_app_shows_the_users_line_and_none_of_ours(shell, mistake, message):
    (shell.folder / "shop.py").write_text(f"from jitney import App\napp = App('shop')\n{mistake}\n")
    done = shell.run("run", "hello", code=2)
    assert message in done.stderr
    assert f"shop.py, line 3: {mistake}" in done.stderr
    assert done.stderr.count(".py, line") == done.stderr.count("shop.py, line")

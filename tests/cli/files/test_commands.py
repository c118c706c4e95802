from tests.cli.files.samples import xlsx


def test_a_dry_run_shows_typed_rows_and_leaves_nothing_behind(shell):
    (shell.folder / "refunds.xlsx").write_bytes(xlsx(("ID", "Amount"), (7, "1.000")))
    for command in ("run", "submit"):
        rows = shell.json(command, "--playbook", "refund", "--file", "refunds.xlsx", "--decimal", ",", "--dry-run")
        assert rows == [{"id": "7", "playbook": "refund", "parameters": {"amount": 1000}}]
    assert not (shell.folder / ".jitney").exists()


def test_nothing_is_paid_until_bad_rows_are_skipped_and_submit_checks_against_the_crew(shell):
    words, rows = ("--playbook", "refund", "--file", "-"), "amount\n5\nsoon\n"
    assert "line 3: The amount is 'soon'" in shell.run("run", *words, input=rows, code=2).stderr
    assert not (shell.folder / "paid").exists()
    assert "Skipping 1 bad row" in shell.run("run", *words, "--skip-bad", input=rows).stderr
    assert (shell.folder / "paid").read_text() == "5\n"
    (shell.folder / "jitney.toml").unlink()
    assert "line 3: The amount is 'soon'" in shell.run("submit", *words, input=rows, code=2).stderr

from tests.support.waiting import until

TRIP = """
@app.tool
def free() -> None:
    Path("seat").unlink()

@app.tool(undo=free)
def hold() -> None:
    Path("seat").touch()

@app.playbook
def trip(plan):
    return plan.step("visa", wait_for="visa", after=plan.step("hold", tool=hold))
"""


async def test_no_undo_leaves_the_writes_standing(shell):
    app, seat = shell.folder / "shop.py", shell.folder / "seat"
    app.write_text(app.read_text() + TRIP)
    run = shell.start("run", "--playbook", "trip", "--id", "t", "--json")
    await until(seat.exists)
    shell.run("cancel", "t", "--no-undo")
    assert await run.exit_code() != 0
    assert '"cancelled"' in run.output
    assert seat.exists()

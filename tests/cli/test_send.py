PLAYBOOK = """
@app.playbook
def order(plan):
    return [plan.step(name, wait_for=name) for name in ("parcel", "note")]
"""


async def test_send_gives_a_waiting_task_json_or_text(shell):
    app = shell.folder / "shop.py"
    app.write_text(app.read_text() + PLAYBOOK)
    run = shell.start("run", "--playbook", "order", "--id", "t", "--json")
    assert "not JSON" in shell.run("send", "t", "parcel", '{"by": DHL}', code=2).stderr
    shell.run("send", "t", "parcel", '{"by": "DHL"}', "--id", "scan-81")
    shell.run("send", "t", "note", "At the door")
    assert await run.exit_code() == 0
    assert shell.json("status", "t")["result"] == [{"by": "DHL"}, "At the door"]

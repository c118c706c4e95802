from tests.cli.shell import APP, Shell
from tests.support.waiting import until

SCHEDULED = f"""{APP}

@app.playbook(schedule="* * * * * *")
def tick(plan: Plan):
    return plan.step("say", skills="echo")
"""


async def test_serve_starts_runs_and_run_neither_starts_nor_awaits_them(tmp_path):
    with Shell(tmp_path, SCHEDULED) as shell:
        shell.run("run", "--skills", "echo", "--key", "k", "--on-busy", "refuse")
        assert shell.json("schedules") == []

        await shell.start("serve", "supervisor", "worker").shows('"ready"')
        await until(lambda: "tick@" in shell.run("schedules").stdout)
        assert shell.json("schedules", "pause", "tick")["outcome"] == "applied"

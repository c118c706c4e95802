import json
import signal

from tests.cli.shell import APP, Shell
from tests.support.waiting import until


async def test_a_served_crew_is_steered_from_other_processes(kafka_backend, tmp_path):
    with Shell(tmp_path, APP, kafka_backend) as shell:
        serve = shell.start("serve")
        await serve.shows('"ready"')
        assert "holder" in shell.run("workers").stdout

        rows = "id,tenant\na,acme\nb,acme\nc,globex\n"
        assert shell.run("submit", "--skills", "hold", "--file", "-", input=rows).stdout == "a\nb\nc\n"
        watch = shell.start("watch", "c")
        await watch.shows("assigned to holder")
        assert shell.json("priority", "c", "-5") == {"id": "c", "outcome": "applied"}
        assert shell.json("cancel", "--tenant", "acme") == {"matched": 2}

        (tmp_path / "go").touch()
        assert await watch.exit_code() == 0
        assert watch.output.endswith("released\n")
        assert {it["id"]: (it["state"], it["priority"]) for it in shell.json("tasks")} == {
            "a": ("cancelled", 0),
            "b": ("cancelled", 0),
            "c": ("succeeded", -5),
        }


async def test_pause_resume_and_an_answer_reach_a_task(shell):
    await shell.start("serve").shows('"ready"')
    waiting = shell.start("submit", "--skills", "ask", "--id", "t", "--wait", "--json")
    [review] = await until(lambda: shell.json("reviews", "list"))
    assert shell.run("pause", "t").stdout == "Task t is paused.\n"
    assert shell.json("status", "t")["state"] == "paused"
    shell.run("resume", "t")

    assert "does not fit" in shell.run("reviews", "answer", review["id"], "many", code=2).stderr
    shell.run("reviews", "answer", review["id"], "-4")
    assert await waiting.exit_code() == 0
    assert json.loads(waiting.output.splitlines()[-1])["result"] == -8
    assert "There is no task 'u'" in shell.run("status", "u", code=1).stderr


async def test_sigterm_lets_a_running_step_finish(shell):
    serve = shell.start("serve", "--health-file", "healthy")
    await until((shell.folder / "healthy").exists, timeout=60)
    (shell.folder / "healthy").unlink()
    shell.run("submit", "--skills", "hold", "--id", "t")
    await until(lambda: (shell.folder / "healthy").exists() and (shell.folder / "started").exists())

    serve.popen.send_signal(signal.SIGTERM)
    await serve.shows('"draining"')
    (shell.folder / "go").touch()
    assert await serve.exit_code() == 0
    assert [json.loads(line)["event"] for line in serve.output.splitlines()].count("ready") == 1
    assert shell.json("status", "t")["result"] == "released"


async def test_the_supervisor_and_memory_never_import_the_app(shell):
    (shell.folder / "shop.py").write_text("raise SystemExit('imported')")
    await shell.start("serve", "supervisor", "memory").shows('"ready"')

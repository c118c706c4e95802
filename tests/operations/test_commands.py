import json
from contextlib import suppress

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.crew.losses import Losses, rolled_back
from jitney_core.errors import TaskError, ToolError
from jitney_core.settings import Settings
from jitney_core.store import open_store
from tests.operations import vault
from tests.operations.rig import KEY, jitney, running
from tests.support.servers import RedisServer
from tests.support.servers.process import free_port
from tests.support.waiting import until

SHOP = """
from pathlib import Path
from jitney import App, Context, Fail, Plan, ToolError

app = App("shop")

@app.tool(effect="read")
def find_order(order_id: str) -> dict | None:
    return {{"status": "shipped"}}

@app.tool(needs_approval=True)
def notify(text: str) -> str:
    Path(__file__).with_name("written").touch()
    return "sent"

@app.agent(skills="orders")
async def clerk(ctx: Context, order_id: str) -> str:
    order = await ctx.call(find_order, order_id=order_id)
    await ctx.call(notify, text="looked")
    {answer}

@app.agent(skills="greet")
def greeter() -> str:
    return "hello"

@app.playbook(examples=["Where is order A-1042?"])
def order_status(plan: Plan, order_id: str = "A-1"):
    return plan.step("order", skills="orders", input={{"order_id": order_id}})

@app.playbook(examples=["Hello"])
def greeting(plan: Plan):
    return plan.step("greet", skills="greet")
"""
CAREFUL = "return order['status'] if order else 'Not found.'"


async def drill(tmp_path, answer, *arguments):
    path = tmp_path / f"shop_{abs(hash(str(tmp_path)))}.py"
    path.write_text(SHOP.format(answer=answer))
    real = f"sqlite:///{tmp_path / 'real'}"
    done = await jitney({"app": path, "bus": real, "store": real}, "drill", *arguments)
    assert not (tmp_path / "written").exists() and not (tmp_path / "real").exists()
    return done


async def test_the_drill_passes_a_careful_app_and_makes_none_of_its_writes(tmp_path):
    done = await drill(tmp_path, CAREFUL, "find_order", "--json")
    findings = {(it["fault"], it["check"]): it for it in json.loads(done.stdout)["findings"]}
    assert done.exit_code == 0 and len(findings) == 20
    assert [key for key, it in findings.items() if not it["passed"]] == [("null", "classed")]
    assert findings["malformed", "classed"]["detail"] == "As bad_result."
    assert "timeout" in findings["timeout", "classed"]["detail"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [("return order['status']", "not subscriptable"), ("return f'It is {order}.'", "went into the answer")],
)
async def test_the_drill_fails_an_app_that_mishandles_a_null(tmp_path, answer, words):
    done = await drill(tmp_path, answer, "find_order", "--fault", "null")
    assert done.exit_code == 1 and words in done.stdout and "failed 1 check" in done.stdout


async def test_the_drill_fails_an_app_that_one_fault_leaves_broken(tmp_path):
    answer = "app.off = getattr(app, 'off', False) or not order\n    if app.off: raise Fail('Closed.')\n    return 'ok'"
    done = await drill(tmp_path, answer, "find_order", "--fault", "null", "--json")
    assert [it["check"] for it in json.loads(done.stdout)["findings"] if it["passed"] is False] == ["recovered"]


async def test_a_write_that_misbehaves_goes_to_a_person(tmp_path):
    done = await drill(tmp_path, CAREFUL, "notify", "--fault", "timeout", "--fault", "null")
    assert done.exit_code == 0 and done.stdout.count("a question for a person") == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["find_ordr"], "Nearest: find_order"),
        (["find_order", "--fault", "fire"], "no fault 'fire'"),
        (["find_order", "--playbook", "greeting"], "No task called"),
    ],
)
async def test_a_drill_that_could_show_nothing_is_refused(tmp_path, arguments, words):
    done = await drill(tmp_path, CAREFUL, *arguments)
    assert done.exit_code == 2 and words in done.stderr


async def test_the_report_counts_a_period_and_groups_its_failures(sqlite_backend, tmp_path):
    hostile = "<script>alert(1)</script>\x1b[2J"
    with ScriptedModel([Reply("A thought.", tokens=(900, 100))]) as model:
        models = {"default": model.settings(input_price=1_000, output_price=1_000)}
        async with running(sqlite_backend, models=models, retries=0) as client:
            for request in [
                {"skills": "thinker", "tenant": "acme"},
                {"skills": "caller", "parameters": {"tool": "rate", "arguments": {}}},
                *({"skills": "echo", "parameters": {"crash": f"order A-{n} of 'x{n}' is gone"}} for n in range(3)),
                {"skills": "echo", "parameters": {"crash": hostile}},
            ]:
                with suppress(TaskError):
                    await (await client.submit(**request)).result()
            await client.submit(playbook="payment", parameters={"user": "ana", "phrase": "words of passage"})
            await until(client.reviews.list)
    health = json.loads((await jitney(sqlite_backend, "report", "--json", "--html", tmp_path / "page.html")).stdout)
    assert health.items() >= {"tasks": 7, "open": 1, "tokens": 1_000, "refused_tool_calls": 1, "most_rounds": 1}.items()
    assert (health["outcomes"], health["reviews"]) == ({"failed": 4, "succeeded": 2}, {"open": 1})
    assert (health["success_rate"], health["cost"]) == pytest.approx((1 / 3, 1))
    [spent] = health["spending"]
    assert list(spent.values()) == ["acme", "", "default", 900, 100, pytest.approx(1), False]
    assert [cause["count"] for cause in health["failures"]] == [3, 1]
    page, text = (tmp_path / "page.html").read_text(), (await jitney(sqlite_backend, "report")).stdout
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "<td>acme</td>" in page and "acme" in text
    assert "33.3%" in text and "\x1b[2J" not in text

    earlier = await jitney(sqlite_backend, "report", "--since", "2001-01-01", "--until", "1h", "--json")
    assert json.loads(earlier.stdout)["tasks"] == 0
    for flags in (["--since", "lately"], ["--since", "1h", "--until", "2h"], ["--html", tmp_path / "no" / "page"]):
        assert (await jitney(sqlite_backend, "report", *flags)).exit_code == 2


async def doctor(settings):
    done = await jitney(settings, "doctor", "--json")
    troubles = [check for check in json.loads(done.stdout) if check["status"] != "ok"]
    assert all(check["remedy"] for check in troubles)
    assert done.exit_code == any(check["status"] == "fault" for check in troubles)
    return {check["subject"]: check for check in sorted(troubles, key=lambda check: check["status"], reverse=True)}


async def test_the_doctor_finds_nothing_in_a_sound_crew_and_then_a_broken_tool_and_model(sqlite_backend):
    with ScriptedModel(["OK", "OK", Refusal(401, "Wrong key.")]) as model:
        settings = sqlite_backend | {"audit": {"key": KEY}}
        async with running(settings) as client:
            settings["models"] = {"default": model.settings()}
            await (await client.submit(skills="echo")).result()
            assert (await doctor(settings)).keys() <= {"partitions"}  # Until the supervisor's next heartbeat.
            vault.outage.add("rates")
            for _ in range(3):
                with pytest.raises(ToolError):
                    await client.tools.call("rate", {"currency": "EUR"})
            assert (await doctor(settings)).keys() - {"partitions"} == {"tool rate", "model default"}


async def test_the_doctor_shows_a_halt_and_how_to_accept_it(sqlite_backend):
    store = await open_store(Settings(**sqlite_backend))
    loss = await Losses(store).record(rolled_back("it was restored"))
    await store.close()
    check = (await doctor(sqlite_backend))["data loss"]
    assert (check["status"], check["finding"]) == ("fault", "The store has lost data: it was restored.")
    assert check["remedy"].endswith(f"--accept-data-loss {loss.name}")


async def test_the_doctor_finds_a_chat_template_that_drops_tools(sqlite_backend):
    with ScriptedModel(lambda request: Reply("OK", tokens=(12, 1))) as model:
        async with running(sqlite_backend):
            troubles = await doctor(sqlite_backend | {"models": {"default": model.settings()}})
    assert "native_tools" in troubles["model default"]["remedy"]


async def test_the_doctor_finds_a_forgetful_redis_and_a_compacted_topic(kafka_backend):
    with RedisServer({"appendfsync": "everysec", "maxmemory-policy": "allkeys-lru"}) as redis:
        settings = kafka_backend | {"store": redis.url}
        assert (await doctor(settings))["topics"]["status"] == "warning"  # One broker.
        admin = AIOKafkaAdminClient(bootstrap_servers=settings["bus"].removeprefix("kafka://"))
        await admin.start()
        topic = f"{settings['namespace']}.tasks"
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": "compact"})])
        await admin.close()

        async def finds_compaction():
            found = await doctor(settings)
            return "tasks: compaction" in found["topics"]["finding"] and found

        found = await until(finds_compaction)
    assert "config set appendfsync always" in found["store appendfsync"]["remedy"]
    assert found.keys() >= {"store maxmemory-policy", "supervisor", "audit"} and "store appendonly" not in found


async def test_the_doctor_goes_on_past_a_store_that_is_down(sqlite_backend):
    done = await jitney(sqlite_backend | {"store": f"redis://:hush@127.0.0.1:{free_port()}"}, "doctor")
    assert done.exit_code == 1 and "✗ store" in done.stdout and "✓ bus" in done.stdout and "hush" not in done.output

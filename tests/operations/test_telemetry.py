import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import jitney
from jitney.testing.model import Reply, ScriptedModel
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.errors import SettingsError, TaskError
from jitney_core.process.metrics import MOST_SERIES, Metric
from jitney_core.process.tracing import task_context
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage, TaskRequest
from tests.operations import vault
from tests.operations.receiver import attributes_of, otlp_receiver
from tests.operations.rig import VAULT, get, running
from tests.support.crew import Crew
from tests.support.servers import RedisServer
from tests.support.servers.process import free_port
from tests.support.waiting import until

TRACE, UPSTREAM = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.slow
async def test_one_connected_trace_for_a_task_that_lost_its_worker_and_its_supervisor(kafka_backend, tmp_path):
    gate, port = tmp_path / "gate", free_port()
    with otlp_receiver() as (url, spans, headers), ScriptedModel([Reply("North.", tokens=(11, 3))]) as model:
        settings = kafka_backend | {"lease_seconds": 2, "models": {"default": model.settings()}}
        telemetry = {"otlp_url": url, "otlp_headers": {"x-team": "desk"}}
        with Crew(tmp_path, settings, app=VAULT) as crew:
            first = crew.launch("supervisor", telemetry=telemetry)
            doomed = crew.launch("worker", telemetry={"port": port})
            await crew.serve("tools", "memory")
            await first.ready(), await doomed.ready()
            assert [await get(port, path) for path in ("/livez", "/readyz")] == [(200, "ok\n")] * 2

            request = TaskRequest(skills="traveller", parameters={"gate": str(gate)})
            record = AgentMessage(task_id="trip", task_request=request).SerializeToString()
            bus = await open_bus(Settings(**kafka_backend))
            header = ("traceparent", f"00-{TRACE}-{UPSTREAM}-01".encode())
            await bus.publish([Outgoing(Lane(Topic.TASKS, 0), None, record, [header])])
            await bus.close()

            await until(gate.exists, 90)
            doomed.kill()
            first.kill()
            await crew.launch("supervisor", "worker", telemetry=telemetry).ready()
            async with jitney.connect(**kafka_backend) as client:
                passed_on = await client.task("trip").result(timeout=90)
            await until(lambda: any(span.name.startswith("process") for span in list(spans.values())))

    def tree(parent):
        children = sorted((it for it in spans.values() if it.parent_span_id.hex() == parent), key=_start)
        return [(it.name, attributes_of(it).get("error.type"), tree(it.span_id.hex())) for it in children]

    [(name, error, steps)] = tree(UPSTREAM)
    assert (name, error) == (f"process {kafka_backend['namespace']}.tasks", None)
    plan, lost, second = steps
    assert plan == ("plan", None, [])
    assert lost[:2] == ("invoke_agent traveller", "attempt_lost") and lost[2][0] == ("chat scripted", None, [])
    assert second[:2] == ("invoke_agent traveller", None) and second[2][-1] == ("execute_tool trace_of", None, [])
    assert len(spans) == 7 and any(span.name.startswith("memory ") for span in spans.values())
    assert {span.trace_id.hex() for span in spans.values()} == {TRACE}
    assert spans[passed_on.split("-")[2]].name == "execute_tool trace_of"
    chat = next(attributes_of(span) for span in spans.values() if span.name == "chat scripted")
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (11, 3)
    assert headers[0]["x-team"] == "desk"


def _start(span):
    return span.start_time_unix_nano


async def test_a_failed_task_has_a_trace_of_its_own_with_none_of_its_data(sqlite_backend):
    with otlp_receiver() as (url, spans, _):
        async with running(sqlite_backend, telemetry={"otlp_url": url}, retries=1) as client:
            with pytest.raises(TaskError):
                await (await client.submit(skills="echo", parameters={"crash": "private words"})).result()
    assert len({span.trace_id for span in spans.values()}) == 1 and "private" not in str(spans)
    assert [attributes_of(span).get("error.type") for span in spans.values()] == [None, *["agent_error"] * 3]


def test_sampling_follows_the_producer_or_else_the_share():
    assert not task_context("t", 1.0, f"00-{TRACE}-{UPSTREAM}-00").sampled
    assert task_context("t", 1.0, f"00-{TRACE}-{UPSTREAM}-01", 0).sampled
    assert task_context("t", 1.0, "nonsense").trace_id != task_context("t", 2.0, "nonsense").trace_id
    assert 200 < sum(task_context(str(number), 1.0, "", 0.25).sampled for number in range(1_000)) < 300


def test_no_exporter_is_imported_unless_it_is_configured(tmp_path):
    program = (
        "import asyncio, sys, jitney\n"
        "async def main():\n"
        "    async with jitney.App('idle').embedded(sys.argv[1]): pass\n"
        "asyncio.run(main())\n"
        "assert not [name for name in sys.modules if name.startswith(('opentelemetry.sdk', 'prometheus'))]"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


async def test_metrics_count_what_happened_and_hold_all_that_the_alerts_and_the_scaler_read(sqlite_backend, tmp_path):
    port = free_port()
    with ScriptedModel([Reply("A thought.", tokens=(11, 3))]) as model:
        async with running(sqlite_backend, telemetry={"port": port}, models={"default": model.settings()}) as client:
            vault.outage.add("rates")
            rates = {"tool": "rate", "arguments": {"currency": "EUR"}}
            for request in [
                {"skills": "thinker"},
                {"skills": "echo", "parameters": {"fail": "No."}},
                {"playbook": "made-up-name"},
                {"skills": "caller", "parameters": {"tool": "made-up-name", "arguments": {}}},
                *[{"skills": "caller", "parameters": rates}] * 3,
            ]:
                with suppress(TaskError):
                    await (await client.submit(**request)).result()
            for _ in range(4):
                await client.submit(skills="slow", parameters={"gate": str(tmp_path / "shut")})

            async def scrape():
                _, text = await get(port, "/metrics")
                return 'jitney_waiting_steps{skill="slow"} 3.0' in text and text

            text = await until(scrape)
            assert (await get(port, "/elsewhere"))[0] == 404
            with pytest.raises(SettingsError, match=r"its own telemetry\.port"):
                async with running(sqlite_backend, telemetry={"port": port}):
                    pass
    families = list(text_string_to_metric_families(text))
    found = {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
    assert found.items() >= {
        (("jitney_tasks_total", "succeeded", ""), 5),
        (("jitney_tasks_total", "failed", ""), 1),
        (("jitney_tasks_total", "refused", ""), 1),
        (("jitney_task_seconds_count", ""), 7),
        (("jitney_tokens_total", "input", "default"), 11),
        (("jitney_model_rounds_sum", "thinker"), 1),
        (("jitney_tool_errors_total", "down", "rate"), 3),
        (("jitney_tool_breaker_open", "rate"), 1),
        (("jitney_waiting_steps", "echo"), 0),
        (("jitney_running_steps", "slow"), 1),
        (("jitney_open_tasks",), 4),
    }
    assert "made-up-name" not in text
    read = {name for path in DEPLOY.glob("*.yaml") for name in re.findall(r"\bjitney_\w+", path.read_text())}
    assert read and read <= {name for name, *_ in found}
    if promtool := shutil.which("promtool"):
        subprocess.run([promtool, "check", "metrics"], input=text.encode(), check=True)


def test_the_alert_rules_fire_as_their_tests_say():
    assert all(yaml.safe_load_all((DEPLOY / "keda.yaml").read_text()))
    if not (promtool := shutil.which("promtool")):
        pytest.skip("promtool is not installed.")
    subprocess.run([promtool, "test", "rules", Path(__file__).with_name("alerts_test.yaml")], check=True)


def test_labels_that_code_makes_up_cannot_grow_without_bound():
    metric = Metric("counter", "errors", "", "tool", "code")
    for number in range(10_000):
        metric.add((f"tool {number}", f"code {number}"))
    assert len(metric.series) <= 2 * MOST_SERIES + 1 and sum(metric.series.values()) == 10_000


async def test_a_role_is_alive_but_not_ready_while_it_starts_and_while_its_store_is_down(tmp_path):
    port, seen = free_port(), []
    app = jitney.App("probed")

    @app.lifespan
    async def look():
        seen.extend([await get(port, "/livez"), await get(port, "/readyz")])
        yield

    with RedisServer() as redis:
        async with app.embedded(tmp_path, store=redis.url, lease_seconds=1, telemetry={"port": port}):
            assert seen == [(200, "ok\n"), (503, "The roles are starting.\n")]
            assert await get(port, "/readyz") == (200, "ok\n")
            redis.kill()

            async def is_cut_off():
                return await get(port, "/readyz") == (503, "The store does not answer, or takes no commits.\n")

            await until(is_cut_off)
            assert await get(port, "/livez") == (200, "ok\n")
            redis.restart()

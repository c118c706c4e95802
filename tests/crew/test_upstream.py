"""A producer that compiles the base envelope, and imports nothing of ours, can use the crew."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.wire.partitioning import partition_of
from tests.support.crew import messages_on
from tests.support.waiting import until
from tests.upstream.base_envelope import base_schema

PROGRAM = Path(__file__).with_name("upstream.py")


class Upstream:
    """Drives the program. SQLite has no public wire protocol, so there its bytes are carried to and from the bus."""

    def __init__(self, process, scene, on_kafka):
        self._process = process
        self._scene = scene
        self._on_kafka = on_kafka

    async def send(self, topic, task_id, *, keyed=True, astray=0, **content):
        partition = (partition_of(task_id, 4) + astray) % 4
        key, message = task_id if keyed else None, {"task_id": task_id, "sender_id": "shop", **content}
        if self._on_kafka:
            await self._ask("send", topic, partition, key, message)
        else:
            value = bytes.fromhex(await self._ask("encode", message))
            await self._scene.bus.publish([Outgoing(Lane(Topic(topic), partition), key and key.encode(), value)])

    async def queue_at_the_counter(self, task_id, gate, **placing):
        request = {"parameters": {"jitney.skills": "counter", "gate": gate}}
        await self.send("tasks", task_id, task_request=request, **placing)
        await self._scene.recorded(task_id, "planned")

    async def result(self, task_id):
        await self._scene.outcome(task_id)
        if self._on_kafka:
            return await self._ask("result", task_id)
        message = next(each for each in await messages_on(self._scene.bus, Topic.RESULTS) if each.task_id == task_id)
        return await self._ask("decode", message.SerializeToString().hex())

    async def _ask(self, *command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        return json.loads(await self._process.stdout.readline())


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    (folder / "envelope.proto").write_text(base_schema())
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"--python_out={folder}"]
    subprocess.run([*protoc, "envelope.proto"], check=True)
    return folder


@pytest.fixture
async def upstream(depot, compiled):
    scheme, _, brokers = depot.crew.settings["bus"].partition("://")
    arguments = [brokers, depot.crew.settings["namespace"]] if scheme == "kafka" else []
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", PROGRAM, *arguments, cwd=compiled, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    yield Upstream(process, depot, scheme == "kafka")
    process.kill()
    await process.wait()


async def test_a_ticket_is_answered_wherever_its_producer_put_it(upstream):
    placings = {"A-1001": {}, "A-1002": {"keyed": False, "astray": 1}, "A-1003": {"astray": 2}}
    for order, placing in placings.items():
        request = {"task_description": f"Where is my order {order}?", "timeout_sec": 60}
        await upstream.send("tasks", order, task_request=request, **placing)
    for order in placings:
        answer = {"task_id": order, "success": True, "data": f"Order {order} is shipped ✓", "error": ""}
        assert await upstream.result(order) == answer


async def test_a_cancel_interrupts_a_running_task_and_waits_for_one_that_is_late(upstream, depot):
    await upstream.queue_at_the_counter("running", "shut")
    await until(lambda: depot.notes("shut"))
    await upstream.send("control", "running", control={"type": "CANCEL"}, keyed=False, astray=1)
    result = await upstream.result("running")
    assert not result["success"]
    assert "cancel" in result["error"].lower()
    await until(lambda: depot.notes("interrupted") == ["running"])

    await upstream.send("control", "late", control={"type": "CANCEL"})
    await until(lambda: answers_to(depot, "late"))
    await upstream.send("tasks", "late", task_request={"parameters": {"jitney.skills": "echo", "word": "hello"}})
    assert (await depot.outcome("late")).state == "cancelled"
    assert depot.notes("late") == []


async def test_a_raised_priority_overtakes_tasks_that_were_already_waiting(upstream, depot):
    await upstream.queue_at_the_counter("first", "queue")
    await until(lambda: depot.notes("queue"))
    await upstream.queue_at_the_counter("second", "queue", astray=3)
    await upstream.queue_at_the_counter("third", "queue")
    await upstream.queue_at_the_counter("urgent", "queue")

    await upstream.send("control", "urgent", control={"type": "PRIORITY_CHANGE", "new_priority": 9}, astray=2)
    await depot.recorded("urgent", "priority_changed")
    await upstream.send("control", "urgent", control={"type": "STATUS_QUERY"})
    (status,) = await until(lambda: statuses_of(depot, "urgent"))
    assert (status["state"], status["priority"]) == ("waiting", 9)

    depot.open_gate("queue")
    assert (await upstream.result("third"))["success"]
    assert depot.notes("queue") == ["first", "urgent", "second", "third"]


async def answers_to(depot, task_id):
    messages = await messages_on(depot.bus, Topic.EVENTS)
    return [each.signal_answer for each in messages if each.task_id == task_id and each.HasField("signal_answer")]


async def statuses_of(depot, task_id):
    return [json.loads(answer.status) for answer in await answers_to(depot, task_id) if answer.status]

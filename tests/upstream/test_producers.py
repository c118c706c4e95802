"""The example producers, built and run against the real broker."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from jitney_core.bus import Lane, Outgoing, Topic
from tests.core.bus.rig import opened
from tests.support.servers.programs import buf_program
from tests.support.waiting import until
from tests.upstream.rig import ROOT, Counter, arrived, brokers_of, need, result_of

EXAMPLES = ROOT / "examples/producers"
CLASSES = os.pathsep.join(str(EXAMPLES / "java/target" / part) for part in ("classes", "dependency/*"))
COMMANDS = {
    "java": ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", CLASSES, "Producer"],
    "go": [EXAMPLES / "go/producer"],
    "shell": [EXAMPLES / "shell/producer.sh"],
}


async def run(*command, stdin=None, **variables):
    options = {"env": os.environ | variables, "capture_output": True, "encoding": "utf-8", "timeout": 90}
    return await asyncio.to_thread(subprocess.run, command, input=stdin, **options)


@pytest.fixture
def producer(kafka_backend, tmp_path_factory):
    need("make", "mvn", "javac", "go", "kcat", "jq")
    with FileLock(tmp_path_factory.getbasetemp().parent / "producers.lock"):
        subprocess.run(["make", "--silent", "producers"], cwd=ROOT, check=True)
    variables = {
        "BROKERS": brokers_of(kafka_backend),
        "NAMESPACE": kafka_backend["namespace"],
        "PATH": os.pathsep.join([os.environ["PATH"], str(Path(buf_program()).parent)]),
    }

    async def call(language, *arguments, status=0):
        done = await run(*COMMANDS[language], *arguments, **variables)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return call


async def test_each_producer_submits_and_the_others_steer_and_read_its_tasks(kafka_backend, producer):
    counter, languages = Counter(), list(COMMANDS)
    word = 'says "a=b" to $HOME'

    async def happened(task_id, kind):
        async for event in (await arrived(client, task_id)).events():
            if event.kind == kind:
                return

    async def take_turn(place):
        submitter, steerer, reader = languages[place:] + languages[:place]
        for task_id in (f"{submitter}-kept", f"{submitter}-dropped"):
            await producer(submitter, "submit", task_id, "Serve me", "jitney.skills=serve", f"word={submitter} {word}")
            await happened(task_id, "planned")
        await producer(steerer, "cancel", f"{submitter}-dropped")
        await producer(steerer, "priority", f"{submitter}-kept", str(10 * place - 5))
        await happened(f"{submitter}-kept", "priority_changed")
        assert "cancel" in (await producer(reader, "result", f"{submitter}-dropped", status=1)).lower()
        return reader

    async with counter.running(kafka_backend) as client:
        await client.submit(skills="serve", parameters={"word": "first", "gate": "open"})
        await until(lambda: counter.served)
        readers = await asyncio.gather(*map(take_turn, range(3)))
        plain = await client.submit(skills="serve", parameters={"word": "plain"}, task_id="plain")
        await happened("plain", "planned")
        counter.gates["open"].set()
        for submitter, reader in zip(languages, readers, strict=True):
            assert json.loads(await producer(reader, "result", f"{submitter}-kept")) == f"{submitter} {word}"
        await plain.result(timeout=60)
        assert await client.dead_letters.list() == []
    assert counter.served == ["first", f"shell {word}", f"go {word}", "plain", f"java {word}"]


async def test_librdkafka_reads_compressed_results_and_events(kafka_backend):
    need("kcat")
    lines = [f"record {number} " * 20 for number in range(50)]
    kcat = ["kcat", "-C", "-b", brokers_of(kafka_backend), "-p", "0", "-o", "beginning", "-c", str(len(lines))]
    async with opened(kafka_backend) as bus:
        for topic in (Topic.RESULTS, Topic.EVENTS):
            await bus.publish([Outgoing(Lane(topic, 0), b"task", line.encode()) for line in lines])
            done = await run(*kcat, "-X", "check.crcs=true", "-t", f"{kafka_backend['namespace']}.{topic.value}")
            assert done.stdout.splitlines() == lines, done.stderr


async def test_batches_from_librdkafka_are_read_whatever_their_compression_and_headers(kafka_backend):
    need("kcat")
    kcat = ["kcat", "-P", "-b", brokers_of(kafka_backend), "-t", f"{kafka_backend['namespace']}.tasks", "-p", "0"]
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    ids = {
        (codec, header): [f"{codec}-{len(header)}-{n}" for n in range(3)]
        for codec in codecs
        for header in (b"a=b", b"\xff=bad")
    }

    def line(task_id):
        request = {"task_description": "long " * 100, "parameters": {"jitney.skills": "serve", "word": task_id}}
        return json.dumps({"task_id": task_id, "task_request": request}) + "\n"

    async with Counter().running(kafka_backend) as client:
        for (codec, header), batch in ids.items():
            done = await run(*kcat, "-X", f"compression.codec={codec}", "-H", header, stdin="".join(map(line, batch)))
            assert done.returncode == 0, done.stderr
        for batch in ids.values():
            assert [await result_of(client, task_id) for task_id in batch] == batch

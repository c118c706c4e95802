"""A small crew in the test's own process, and an outsider's view of its broker."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from jitney import App, Context, Plan
from jitney.roles import run_roles
from jitney_core.errors import TaskNotFound
from jitney_core.settings import Settings
from tests.support.servers import Unavailable
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


class Counter:
    """Serves one task at a time. A task that names a gate waits until it is open."""

    def __init__(self):
        self.app = app = App("counter")
        self.served = []
        self.gates = defaultdict(asyncio.Event)

        @app.agent(skills={"serve": 1}, capacity=1)
        async def clerk(ctx: Context, word: str, gate: str = "") -> str:
            self.served.append(word)
            if gate:
                await self.gates[gate].wait()
            return word

        @app.playbook
        def serve(plan: Plan, word: str):
            return plan.step("serve", skills="serve", input={"word": word})

    @asynccontextmanager
    async def running(self, backend, roles=("supervisor", "worker"), **settings):
        async with run_roles(self.app, roles, Settings(**backend | {"drain_seconds": 0} | settings)) as running:
            yield running.client
            assert not running.crash.done()


def brokers_of(backend):
    return backend["bus"].removeprefix("kafka://")


def outsider(backend, **options):
    return AIOKafkaProducer(bootstrap_servers=brokers_of(backend), **options)


@asynccontextmanager
async def administrator(backend):
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers_of(backend))
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def make_topic(backend, name, partitions):
    async with administrator(backend) as admin:
        await admin.create_topics([NewTopic(name, partitions, 1)])

        async def listed():
            return name in await admin.list_topics()

        await until(listed)


async def arrived(client, task_id):
    """A task that somebody else submits, once the crew knows it."""

    async def known():
        with suppress(TaskNotFound):
            return await client.task(task_id).status()

    await until(known, 60)
    return client.task(task_id)


async def result_of(client, task_id):
    return await (await arrived(client, task_id)).result(timeout=60)


async def dead_letters(client, count):
    """Oldest first."""

    async def enough():
        letters = await client.dead_letters.list()
        return len(letters) >= count and letters

    return sorted(await until(enough), key=lambda letter: (letter.partition, letter.offset))


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        raise Unavailable(f"There is no {' or '.join(missing)} on PATH. .ci/run shows how to install it.")

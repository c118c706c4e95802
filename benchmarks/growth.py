"""Whether the cost of work stays flat as open tasks, steps in a plan and workers grow. On Kafka and Redis.

open: the diamond, beside five-step tasks that stay open in the queue; then the supervisor's memory, and its takeover.
steps: plans in layers of 20, where each step waits for two of the layer before.
workers: the diamond on workers that each have their own connections and inbox, in five processes. First with as
many tasks in flight for each worker, and then with the smallest fleet's load, which leaves each worker nearly idle.

CPU is that of the client, every role and Redis. The broker's is shown apart, since its JVM gets cheaper as it warms up,
which would flatter whatever is measured last.
"""

import argparse
import asyncio
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import redis

from benchmarks import crews
from benchmarks.contenders import BRANCHES, Parcel, jitney_crew, parcel
from benchmarks.diamond import run_tasks
from benchmarks.processes import cpu_seconds
from benchmarks.tables import head, row
from jitney import App, Client, Plan
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from jitney_core.tasks.repository.ownership import OWNER, decode_ownership
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.wire.partitioning import partition_of
from tests.crew.rig import Scene, scene_of
from tests.support.crew import Crew
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.waiting import until

LAYER, HOSTS, IN_FLIGHT = 20, 5, 200

app = App("growth")
app.include(jitney_crew.app)


@app.agent(skills="count", capacity=256)
async def counter(above: list[int]) -> int:
    return max(above, default=0) + 1


@app.agent(skills="hold", capacity=1)
async def holder(given: Parcel) -> Parcel:
    await asyncio.Event().wait()
    return given


@app.playbook
def held(plan: Plan, parcel: Parcel) -> object:
    first = plan.step("a", skills="hold", input={"given": parcel})
    branches = [plan.step(name, skills="stamp", input={"name": name, "given": first}) for name in BRANCHES]
    return plan.step("e", skills="join", input={"branches": branches})


class Series:
    """A table of costs, each set against the first."""

    def __init__(self, size: str, unit: str) -> None:
        self._first: float | None = None
        head(size, f"CPU-ms per {unit}", "Against the first", "By process", "Broker")

    async def measure(self, size: str, units: int, work: Callable[[], Awaitable[object]]) -> None:
        before = cpu_seconds()
        await work()
        ms = {name: 1000 * seconds / units for name, seconds in (cpu_seconds() - before).most_common()}
        broker = ms.pop("java", 0)
        total = sum(ms.values())
        self._first = self._first or total
        parts = ", ".join(f"{name} {each:.2f}" for name, each in ms.items())
        row(size, f"{total:.2f}", f"{total / self._first:.2f}×", parts, f"{broker:.2f}")


@asynccontextmanager
async def crew_on(settings: dict[str, Any], *roles: str) -> AsyncIterator[Scene]:
    settings = settings | {"namespace": f"bench-{uuid.uuid4().hex[:8]}"}
    await crews.make_namespace(settings)
    with tempfile.TemporaryDirectory() as folder, Crew(Path(folder), settings, app=Path(__file__)) as crew:
        await crew.serve_each(*roles)
        async with scene_of(crew) as scene:
            yield scene


async def diamonds(client: Client, count: int, in_flight: int = IN_FLIGHT) -> None:
    await run_tasks(partial(jitney_crew.run_task, client), count, in_flight)


async def reach_every_partition(scene: Scene) -> None:
    """Partitions are read in order, so this returns after all that was submitted before has been admitted."""
    ids = {partition_of(id := uuid.uuid4().hex, scene.bus.partitions): id for _ in range(100 * scene.bus.partitions)}
    for task in [
        await scene.client.submit(skills="count", parameters={"above": []}, task_id=id) for id in ids.values()
    ]:
        assert await task.result(timeout=600) == 1


async def open_tasks(servers: dict[str, Any], options: argparse.Namespace) -> None:
    room = {"max_open_tasks": max(options.open) + 10 * IN_FLIGHT}
    async with crew_on(servers | room, "supervisor", "worker") as scene:
        client, supervisor, opened = scene.client, scene.crew.processes[0], 0
        await diamonds(client, options.tasks // 3)
        series = Series("Open tasks", "task")
        for size in sorted(options.open):
            for start in range(opened, size, 1_000):
                parcels = map(parcel, range(start, min(start + 1_000, size)))
                await asyncio.gather(*(client.submit(playbook="held", parameters={"parcel": it}) for it in parcels))
            opened = size
            await reach_every_partition(scene)
            await compact_log(servers["store"])
            await series.measure(f"{size:,}", options.tasks, partial(diamonds, client, options.tasks))
        print(
            f"\nWith {opened:,} tasks open, the supervisor holds {resident_mib(supervisor.pid):,.0f} MiB.", flush=True
        )
        await take_over(scene)
        counts = [await scene.store.count(partition_tables(it).open) for it in range(scene.bus.partitions)]
        assert sum(counts) == opened, "Some tasks did not stay open."


async def compact_log(url: str) -> None:
    """Redis rewrites its log each time that has doubled. That is a cost of opening the tasks, so it comes first."""

    def is_done() -> bool:
        return not store.info("persistence")["aof_rewrite_in_progress"]

    with redis.Redis.from_url(url) as store:
        with suppress(redis.ResponseError):  # It is at it already.
            store.bgrewriteaof()
        await until(is_done, 300)


async def take_over(scene: Scene) -> None:
    async def owners() -> set[str]:
        rows = await scene.store.get([(partition_tables(it).ownership, OWNER) for it in range(scene.bus.partitions)])
        return {decode_ownership(row).owner for row in rows}

    async def has_new_owner() -> bool:
        return await owners() != old

    old, supervisor, killed_at = await owners(), scene.crew.processes[0], time.perf_counter()
    supervisor.kill()
    supervisor.launch()
    await until(has_new_owner, 120)
    given_at, cpu_before = time.perf_counter(), supervisor.cpu_seconds()
    await reach_every_partition(scene)
    print(
        f"After kill -9, Kafka gave a new supervisor the partitions in {given_at - killed_at:.1f} s. It had finished a "
        f"task on each {time.perf_counter() - given_at:.1f} s later, for {supervisor.cpu_seconds() - cpu_before:.2f} s "
        "of CPU."
    )


def resident_mib(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 2**20)


def layered_plan(steps: int) -> dict[str, Any]:
    """Its value is the number of its layers."""

    def step(number: int) -> dict[str, Any]:
        above = (number - LAYER, number - LAYER - number % LAYER) if number >= LAYER else ()
        return {"id": f"s{number}", "skills": "count", "input": {"above": [{"$step": f"s{it}"} for it in above]}}

    return {"steps": [step(number) for number in range(steps)], "result": {"$step": f"s{steps - 1}"}}


async def steps_in_a_plan(servers: dict[str, Any], options: argparse.Namespace) -> None:
    async def run_plans(steps: int, count: int) -> None:
        plan = layered_plan(steps)
        for _ in range(count):
            assert await (await scene.client.submit(plan=plan)).result(timeout=600) == (steps - 1) // LAYER + 1

    async with crew_on(servers, "supervisor", "worker", "memory") as scene:
        await run_plans(100, 5)
        series = Series("Steps in a plan", "step")
        for size in sorted(options.steps):
            count = max(options.steps) // size
            await series.measure(f"{size:,}", size * count, partial(run_plans, size, count))


async def workers(servers: dict[str, Any], options: argparse.Namespace) -> None:
    async def all_present() -> bool:
        return sum(worker.app == app.name for worker in await scene.client.workers()) == size

    series = Series("Workers", "task")
    for size in sorted(options.workers):
        partitions = max(12, max(options.workers) // 4)  # An inbox partition for every four workers.
        async with crew_on(servers | {"partitions": partitions}, "supervisor") as scene:
            for number in range(min(HOSTS, size)):
                share, root = len(range(number, size, HOSTS)), Path(__file__).parents[1]
                scene.crew.start("host", "env", f"PYTHONPATH={root}", sys.executable, "-m", MODULE, f"--host={share}")
            await until(all_present, 300)
            await diamonds(scene.client, options.tasks // 3)
            for in_flight in dict.fromkeys([IN_FLIGHT * size // min(options.workers), IN_FLIGHT]):
                count = max(options.tasks, 2 * in_flight)
                work = partial(diamonds, scene.client, count, in_flight)
                await series.measure(f"{size:,}, with {in_flight:,} tasks in flight", count, work)


async def host(count: int) -> None:
    async with AsyncExitStack() as stack:
        for _ in range(count):
            await stack.enter_async_context(run_roles(app, ["worker"], load_settings()))
        await asyncio.Event().wait()


MODULE = "benchmarks.growth"
MEASURES = {"steps": steps_in_a_plan, "workers": workers, "open": open_tasks}


async def main(options: argparse.Namespace) -> None:
    with KafkaCluster(jvm=()) as kafka, RedisServer() as store:
        for name in options.measure or MEASURES:
            await MEASURES[name]({"bus": kafka.url, "store": store.url, "log_level": "warning"}, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog=f"python -m {MODULE}", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--measure", action="append", choices=MEASURES, help="default: each")
    parser.add_argument("--open", type=int, nargs="+", default=[1_000, 100_000])
    parser.add_argument("--steps", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--workers", type=int, nargs="+", default=[5, 100])
    parser.add_argument("--tasks", type=int, default=6_000, help="diamonds in each measurement")
    parser.add_argument("--host", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    crews.run(host(arguments.host) if arguments.host else main(arguments))

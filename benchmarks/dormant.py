"""What sleeping tasks cost a supervisor, and how late a timer fires beside them.

Memory is the growth of the supervisor's process since a first thousand tasks, which pay for its buffers. A timer's
lateness is from when its sleep is due until the next step's code runs, for tasks that were out of memory.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

import jitney
from benchmarks import crews
from benchmarks.tables import head, row
from jitney import App, Client, Plan
from jitney_supervisor.decisions.dormancy import SOON_SECONDS
from tests.support.crew import Crew, Process
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.waiting import until

BATCH, FORTNIGHT = 1_000, 14 * 86_400

app = App("dormant")


@app.agent(skills="clock")
async def clock() -> float:
    return time.time()


@app.playbook
def nap(plan: Plan, until: datetime) -> object:
    return plan.step("woken", skills="clock", after=plan.step("nap", sleep=until))


async def submit_nap(client: Client, due_at: float) -> jitney.Task:
    parameters = {"until": datetime.fromtimestamp(due_at, UTC)}
    return await client.submit(playbook="nap", parameters=parameters, tenant="acme", labels={"kind": "order"})


async def put_to_sleep(client: Client, count: int) -> None:
    async def asleep(tasks: list[jitney.Task]) -> None:
        async def all_admitted() -> bool:
            return all([(await task.status()).admitted_at for task in tasks[-20:]])

        await until(all_admitted, 600)

    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        await asleep(await asyncio.gather(*(submit_nap(client, time.time() + FORTNIGHT) for _ in range(size))))


async def idle_cpu(supervisor: Process, seconds: float) -> str:
    await asyncio.sleep(1)
    before = supervisor.cpu_seconds()
    await asyncio.sleep(seconds)
    return f"{100 * (supervisor.cpu_seconds() - before) / seconds:.1f}% of a core"


async def lateness_ms(client: Client, count: int) -> list[float]:
    times = [time.time() + SOON_SECONDS + 3 + number / 4 for number in range(count)]
    tasks = [await submit_nap(client, at) for at in times]
    return [1000 * (await task.result() - at) for task, at in zip(tasks, times, strict=True)]


async def measure(crew: Crew, options: argparse.Namespace) -> None:
    supervisor, _ = await crew.serve_each("supervisor", "worker")
    async with jitney.connect(**crew.settings) as client:
        head("What", "Measured")
        row("Idle CPU, with no tasks", await idle_cpu(supervisor, options.idle_seconds))
        await put_to_sleep(client, BATCH)
        before = psutil.Process(supervisor.pid).memory_info().rss
        await put_to_sleep(client, options.tasks)
        row(f"Idle CPU, with {BATCH + options.tasks:,} asleep", await idle_cpu(supervisor, options.idle_seconds))
        grown = psutil.Process(supervisor.pid).memory_info().rss - before
        row("Memory for each", f"{grown / options.tasks:,.0f} bytes")
        late = await lateness_ms(client, options.timers)
        row(f"Lateness of {len(late)} timers", f"median {statistics.median(late):.0f} ms, most {max(late):.0f} ms")
        await supervisor.terminate()
        began = time.monotonic()
        await supervisor.restart()
        await asyncio.gather(*[(await client.submit(skills="clock")).result() for _ in range(50)])
        row("From a restart until new tasks have ended", f"{time.monotonic() - began:.1f} s")


async def main(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        url = f"sqlite:///{folder}"
        settings: dict[str, Any] = {"bus": url, "store": url, "log_level": "warning", "max_open_tasks": BATCH}
        if options.backend == "kafka":
            settings["bus"] = stack.enter_context(KafkaCluster(jvm=())).url
            settings["store"] = stack.enter_context(RedisServer()).url
            await crews.make_namespace(settings)
        await measure(stack.enter_context(Crew(folder, settings, app=Path(__file__))), options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=crews.BACKENDS, default="kafka")
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--timers", type=int, default=40)
    parser.add_argument("--idle-seconds", type=float, default=20)
    crews.run(main(parser.parse_args()))

"""The cost of a five-step task (1 → 3 → 1, each step passing on 200 bytes of JSON), with every result checked.

CPU is the user and system time of this process, which is the client, and of every process under it, servers included.
Start-up and a warm-up, in which Kafka's JVM compiles its hot paths, are left out. Idle latency is that of one task at
a time, from its submission to its result.
"""

import argparse
import asyncio
import statistics
import time
from collections import Counter
from functools import partial

import psutil

from benchmarks import crews
from benchmarks.contenders import Contender, RunTask, expected, jitney_crew, parcel

CONTENDERS: dict[str, Contender] = {backend: partial(jitney_crew.contender, backend) for backend in crews.BACKENDS}


async def run_tasks(run_task: RunTask, count: int, in_flight: int) -> list[float]:
    """The seconds that each task took."""
    numbers, latencies = iter(range(count)), []

    async def lane() -> None:
        for number in numbers:
            start = time.perf_counter()
            result = await run_task(parcel(number))
            latencies.append(time.perf_counter() - start)
            assert result == expected(number), f"Task {number} gave {result!r}."

    await asyncio.gather(*(lane() for _ in range(in_flight)))
    return latencies


def cpu_seconds() -> Counter[str]:
    """By process name. A child that has ended counts with its parent."""
    own, spent = psutil.Process(), Counter[str]()
    for process in (own, *own.children(recursive=True)):
        times = process.cpu_times()
        name = "this process" if process == own else process_name(process)
        spent[name] += times.user + times.system + times.children_user + times.children_system
    return spent


def process_name(process: psutil.Process) -> str:
    words = process.cmdline()
    return words[words.index("serve") + 1] if "serve" in words[:-1] else process.name()


async def measure(name: str, options: argparse.Namespace) -> str:
    async with CONTENDERS[name]() as run_task:
        await run_tasks(run_task, options.warm_up, options.in_flight)
        before, start = cpu_seconds(), time.perf_counter()
        await run_tasks(run_task, options.tasks, options.in_flight)
        seconds, spent = time.perf_counter() - start, cpu_seconds() - before
        idle = statistics.quantiles(await run_tasks(run_task, options.idle_tasks, 1), n=100, method="inclusive")
    to_ms_per_task = 1000 / options.tasks
    parts = ", ".join(f"{process} {cpu * to_ms_per_task:.2f}" for process, cpu in spent.most_common())
    return (
        f"| {name} | {options.tasks / seconds:.0f} | {spent.total() * to_ms_per_task:.2f} "
        f"| {idle[49] * 1000:.1f} | {idle[94] * 1000:.1f} | {parts} |"
    )


async def main(options: argparse.Namespace) -> None:
    print(f"{options.tasks:,} tasks, {options.in_flight} in flight, on {psutil.cpu_count()} cores.\n")
    print("| System | Tasks/s | CPU-ms per task | Idle p50, ms | Idle p95, ms | CPU-ms by process |")
    print("|---|---|---|---|---|---|")
    for name in options.only or CONTENDERS:
        print(await measure(name, options), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diamond", description=__doc__)
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="default: each")
    parser.add_argument("--tasks", type=int, default=3000)
    parser.add_argument("--in-flight", type=int, default=100)
    parser.add_argument("--warm-up", type=int, default=5000, help="tasks run before measuring")
    parser.add_argument("--idle-tasks", type=int, default=200)
    crews.run(main(parser.parse_args()))

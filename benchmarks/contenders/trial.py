"""The same load and the same checks for every contender. This runs in the contender's own environment."""

import asyncio
import dataclasses
import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.contenders import Contender, RunTask, expected, parcel, tune_like_jitney
from benchmarks.processes import cpu_seconds

RunChecked = Callable[..., Awaitable[float]]
MEASURES = ("cpu", "latency", "burst")
_numbers = itertools.count()


@dataclasses.dataclass
class Trial:
    workload: str
    measures: list[str]
    rounds: int
    round_seconds: float
    warm_up_seconds: float
    in_flight: int
    burst_tasks: int
    burst_seconds: float
    """Bursts are repeated, up to `rounds` of them, until they have taken this long."""
    patience_seconds: float

    @property
    def longest_seconds(self) -> float:
        """A trial that takes longer than this has hung."""
        return 180 + self.warm_up_seconds + 2 * self.rounds * self.round_seconds + self.patience_seconds


@dataclasses.dataclass
class Figures:
    """One entry for each round."""

    cpu_ms: list[dict[str, float]] = dataclasses.field(default_factory=list)
    tasks_per_second: list[float] = dataclasses.field(default_factory=list)
    idle_ms: list[list[float]] = dataclasses.field(default_factory=list)
    burst_seconds: list[float] = dataclasses.field(default_factory=list)
    """Infinite if patience ran out."""


async def checked(run_task: RunTask, step_seconds: float = 0, workload: str = "diamond") -> float:
    """The seconds that one task took."""
    number, start = next(_numbers), time.perf_counter()
    result = await run_task(parcel(number, step_seconds))
    if result != expected(number, step_seconds, workload):
        raise AssertionError(f"Task {number} gave {result!r}.")
    return time.perf_counter() - start


async def keep_busy(run_checked: RunChecked, in_flight: int, seconds: float) -> list[float]:
    """The seconds that each task took. Every task that is started is also finished, so no cost falls outside."""
    until, latencies = time.perf_counter() + seconds, []

    async def lane() -> None:
        while time.perf_counter() < until:
            latencies.append(await run_checked())

    await asyncio.gather(*(lane() for _ in range(in_flight)))
    return latencies


async def _burst(run_checked: RunChecked, trial: Trial) -> float:
    start = time.perf_counter()
    tasks = asyncio.gather(*(run_checked(step_seconds=1) for _ in range(trial.burst_tasks)))
    if not (await asyncio.wait([tasks], timeout=trial.patience_seconds))[0]:
        tasks.cancel()
        await asyncio.gather(tasks, return_exceptions=True)
        return float("inf")
    if (quickest := min(tasks.result())) < 2.99:
        raise AssertionError(f"A task with three 1 s steps in a row took {quickest:.2f} s.")
    return time.perf_counter() - start


async def _measure(run_checked: RunChecked, trial: Trial) -> Figures:
    figures = Figures()
    # A JVM compiles what is called often, and it is small batches that make many calls.
    await keep_busy(run_checked, 4, trial.warm_up_seconds * 2 / 3)
    await keep_busy(run_checked, trial.in_flight, trial.warm_up_seconds / 3)
    for _ in range(trial.rounds if "cpu" in trial.measures else 0):
        before, start = cpu_seconds(os.getppid()), time.perf_counter()  # The parent started the peer's server.
        count = len(await keep_busy(run_checked, trial.in_flight, trial.round_seconds))
        figures.tasks_per_second.append(count / (time.perf_counter() - start))
        figures.cpu_ms.append({name: 1000 * cpu / count for name, cpu in (cpu_seconds(os.getppid()) - before).items()})
    for _ in range(trial.rounds if "latency" in trial.measures else 0):
        figures.idle_ms.append([1000 * each for each in await keep_busy(run_checked, 1, trial.round_seconds / 2)])
    while "burst" in trial.measures and len(figures.burst_seconds) < trial.rounds:
        figures.burst_seconds.append(await _burst(run_checked, trial))
        if sum(figures.burst_seconds) >= trial.burst_seconds:
            break
    return figures


async def main(contender: Contender, trial: Trial) -> None:
    async with contender(trial.workload) as run_task:
        figures = await _measure(partial(checked, run_task, workload=trial.workload), trial)
        Path("figures.json").write_text(json.dumps(dataclasses.asdict(figures)))


if __name__ == "__main__":
    module, name = sys.argv[1].split(":")
    contender = getattr(importlib.import_module(f"benchmarks.contenders.{module}"), name)
    if module != "jitney_crew":
        tune_like_jitney()
    uvloop.run(main(contender, Trial(**json.loads(sys.argv[2]))))
    os._exit(0)  # Celery's results unsubscribe as they are collected, which fails noisily once Python is exiting.

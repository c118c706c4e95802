"""Jitney and its peers on a five-step task (1 → 3 → 1, each step passing on 200 bytes of JSON), every result checked.
With `--workload refund`, the task is an agent that makes two reads and one write.

cpu: the user and system time of every process, client and servers included, after a warm-up.
latency: of one task at a time, from its submission to its result.
burst: many tasks submitted at once, whose steps each sleep for a second. The ideal is 3 s.

A figure is the median of its rounds, with their range. A ratio's range sets the best round of one side against the
worst of the other. Peers are installed on first use, into the user's cache.
"""

import argparse
import asyncio
import math
import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from benchmarks.chart import bar_chart
from benchmarks.contenders import WORKLOADS, RunTask
from benchmarks.contenders.lineup import LINEUP
from benchmarks.contenders.trial import MEASURES, Figures, Trial, checked
from benchmarks.tables import head, row
from tests.support.servers import Unavailable

OURS = ("embedded", "kafka", "postgres")
SAMPLES: dict[str, Callable[[Figures], list[float]]] = {
    "CPU-ms per task": lambda figures: [sum(parts.values()) for parts in figures.cpu_ms],
    "Idle latency p50, ms": lambda figures: [statistics.median(each) for each in figures.idle_ms],
    "Burst, s": lambda figures: figures.burst_seconds,
}


def short(number: float) -> str:
    return f"{number:.3g}" if number < 100 else f"{number:,.0f}"


def with_range(middle: float, low: float, high: float, unit: str = "") -> str:
    if not (math.isfinite(middle) and middle):
        return "gave up"
    return f"{short(middle)}{unit}" + (f" ({short(low)} to {short(high)})" if low != high else "")


def figure(samples: Sequence[float]) -> str:
    return with_range(statistics.median(samples), min(samples), max(samples)) if samples else ""


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> str:
    if not (theirs and ours):
        return ""
    middle = statistics.median(theirs) / statistics.median(ours)
    return with_range(middle, min(theirs) / max(ours), max(theirs) / min(ours), "×")


def details(figures: Figures) -> list[str]:
    rates, idle = figures.tasks_per_second, sorted(ms for each in figures.idle_ms for ms in each)
    names = {name for parts in figures.cpu_ms for name in parts}
    shares = sorted((statistics.median(it.get(name, 0) for it in figures.cpu_ms), name) for name in names)
    return [
        short(idle[int(len(idle) * 0.95)]) if idle else "",
        f"{statistics.median(rates):,.0f}" if rates else "",
        ", ".join(f"{name} {ms:.2f}" for ms, name in reversed(shares) if ms >= 0.005),
    ]


async def run_tasks(run_task: RunTask, count: int, in_flight: int) -> None:
    """A fixed number of checked diamonds, for the benchmarks that compare Jitney with itself."""
    remaining = iter(range(count))

    async def lane() -> None:
        for _ in remaining:
            await checked(run_task)

    await asyncio.gather(*(lane() for _ in range(in_flight)))


def trial_of(name: str, options: argparse.Namespace) -> Trial:
    return Trial(
        workload=options.workload,
        measures=options.measure or list(MEASURES),
        rounds=options.rounds,
        round_seconds=options.seconds,
        warm_up_seconds=LINEUP[name].warm_up_seconds if options.warm_up is None else options.warm_up,
        in_flight=options.in_flight or LINEUP[name].in_flight,
        burst_tasks=options.burst,
        burst_seconds=10,
        patience_seconds=options.patience,
    )


def main(options: argparse.Namespace) -> int:
    print(f"{options.rounds} rounds of {options.seconds:g} s on {psutil.cpu_count()} cores.", end=" ")
    print(f"A burst is {options.burst:,} tasks, given up after {options.patience:g} s.")
    head("System", "In flight", *SAMPLES, "Idle p95, ms", "Tasks/s", "CPU-ms by process")
    measured, failed = {}, False
    for name in options.only or LINEUP:
        entry, trial = LINEUP[name], trial_of(name, options)
        if options.workload not in entry.workloads:
            continue
        try:
            figures = measured[name] = entry.measure(trial)
        except Unavailable as error:
            row(entry.title, f"Skipped. {' '.join(str(error).split())}")
        except subprocess.SubprocessError as error:
            row(entry.title, "Hung." if isinstance(error, subprocess.TimeoutExpired) else "Failed, as shown above.")
            failed = True
        else:
            row(entry.title, trial.in_flight, *(figure(of(figures)) for of in SAMPLES.values()), *details(figures))

    if pairs := [(ours, peer) for ours in OURS if ours in measured for peer in measured if peer not in OURS]:
        head("Peer", "Divided by", *SAMPLES)
        for ours, peer in pairs:
            ratios = (ratio(of(measured[peer]), of(measured[ours])) for of in SAMPLES.values())
            row(LINEUP[peer].title, LINEUP[ours].title, *ratios)
    panels = {
        f"{title} (less is better)": rows
        for title, of in SAMPLES.items()
        if (rows := {LINEUP[name].title: of(figures) for name, figures in measured.items() if of(figures)})
    }
    chart = options.chart or Path(f"dist/{options.workload}.svg")
    chart.parent.mkdir(parents=True, exist_ok=True)
    chart.write_text(bar_chart(panels, accent="Jitney"))
    print(f"\nChart: {chart}")
    return int(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.diamond", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workload", choices=WORKLOADS, default="diamond")
    parser.add_argument("--only", action="append", choices=LINEUP, help="default: each")
    parser.add_argument("--measure", action="append", choices=MEASURES, help="default: each")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each round")
    parser.add_argument("--warm-up", type=float, help="seconds; default: 90 with Kafka, otherwise 3")
    parser.add_argument("--in-flight", type=int, help="tasks at once while CPU is measured; default: each one's own")
    parser.add_argument("--burst", type=int, default=1_000, help="tasks")
    parser.add_argument("--patience", type=float, default=100, help="seconds that a burst may take")
    parser.add_argument("--chart", type=Path, help="default: dist/WORKLOAD.svg")
    raise SystemExit(main(parser.parse_args()))

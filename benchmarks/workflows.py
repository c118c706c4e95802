"""How close nine real workflows come to the shortest possible makespan.

Each step sleeps for its recorded run time, scaled down. With p slots no schedule beats the longer of the critical path
and the total run time over p. The makespan runs from the submission to the result, so it includes the plan's check.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import crews
from benchmarks.sleeper import APP, SLOTS, check_order, workflow_plan
from tests.support.data import read_jsonl, shared_data

WARM_UP_SECONDS = {"sqlite": 1, "kafka": 30}
"""The broker's JVM is slow until it has compiled its hot paths."""


async def makespan_seconds(client: Any, workflow: dict[str, Any], scale: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "steps.log"
        plan = workflow_plan(workflow, scale)
        start = time.perf_counter()
        task = await client.submit(plan=plan, parameters={"log": str(log)})
        await task.result(timeout=600)
        seconds = time.perf_counter() - start
        check_order(log, {step["id"]: step["parents"] for step in workflow["tasks"]})
    return seconds


async def main(options: argparse.Namespace) -> None:
    workflows = [each for each in read_jsonl(shared_data("plans/workflows.jsonl")) if options.only in each["name"]]
    if not workflows:
        raise SystemExit(f"No workflow has {options.only!r} in its name.")
    print(f"{SLOTS} slots; each workflow is scaled to a lower bound of {options.seconds:g} s.\n")
    print("| Back end | Workflow | Steps | Bound by | Makespan, s | Over the bound |\n|---|---|---|---|---|---|")
    for backend in options.backend or crews.BACKENDS:
        async with crews.running(APP, backend) as client:
            warm_at = time.monotonic() + WARM_UP_SECONDS[backend]
            while time.monotonic() < warm_at:
                await makespan_seconds(client, workflows[0], scale=0)
            ratios = []
            for workflow in workflows:
                bounds = {"path": workflow["critical_path_s"], "slots": workflow["total_runtime_s"] / SLOTS}
                bound = max(bounds, key=bounds.__getitem__)
                seconds = await makespan_seconds(client, workflow, options.seconds / bounds[bound])
                ratios.append(seconds / options.seconds)
                print(
                    f"| {backend} | {workflow['name']} | {workflow['n_tasks']:,} | {bound} | {seconds:.2f} "
                    f"| {ratios[-1]:.2f}× |",
                    flush=True,
                )
            print(f"| {backend} | Median | | | | {statistics.median(ratios):.2f}× |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workflows", description=__doc__)
    parser.add_argument("--backend", action="append", choices=crews.BACKENDS, help="default: each")
    parser.add_argument("--seconds", type=float, default=5, help="the lower bound that each workflow is scaled to")
    parser.add_argument("--only", default="", help="a part of a workflow's name")
    crews.run(main(parser.parse_args()))

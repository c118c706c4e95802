"""How long the quick commands take from launch to exit, and what an embedded crew uses while it has nothing to do."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from benchmarks import crews
from benchmarks.contenders import jitney_crew, parcel
from benchmarks.diamond import run_tasks
from benchmarks.tables import head, row
from tests.support.crew import JITNEY


def time_command(title: str, command: list[str], prints: str, folder: str, runs: int) -> None:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JITNEY_")}
    environment["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"  # An installed package has its bytecode.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    seconds = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
        seconds.append(time.perf_counter() - start)
        assert prints in run.stdout, run.stdout
    del seconds[0]  # It compiled the bytecode.
    row(f"`{title}`", *(f"{of(seconds):.2f}" for of in (statistics.median, min, max)))


async def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder:
        async with jitney_crew.app.embedded(f"{folder}/.jitney") as client:
            await run_tasks(partial(jitney_crew.run_task, client), 100, 10)
            await (await client.submit(playbook="diamond", parameters={"parcel": parcel(0)}, task_id="t1")).result(60)
            await asyncio.sleep(2)
            before = time.process_time()
            await asyncio.sleep(options.idle_seconds)
            share = (time.process_time() - before) / options.idle_seconds
        print(f"Idle for {options.idle_seconds:g} s, an embedded crew used {share:.2%} of a core.")
        head("Command", "Median, s", "Quickest", "Slowest")
        time_command("python -c 'print(1)'", [sys.executable, "-c", "print(1)"], "1", folder, options.runs)
        time_command("jitney --help", [JITNEY, "--help"], "Usage", folder, options.runs)
        time_command("jitney status", [JITNEY, "status", "t1"], "succeeded", folder, options.runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="of each command")
    parser.add_argument("--idle-seconds", type=float, default=10)
    crews.run(main(parser.parse_args()))

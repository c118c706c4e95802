"""Kill, freeze and cut off servers and roles under load, restore an older store, and then check the promises."""

import argparse
import asyncio
import random
import shutil
import tempfile
import time
from dataclasses import fields
from pathlib import Path

from jitney_core.process import logs
from tests.chaos.checker import tally, violations
from tests.chaos.run import STORES, Size, run
from tests.support.servers import Unavailable

_SHOWN = 30


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="decides the order of the faults")
    for field in fields(Size):
        flag, choices = f"--{field.name.replace('_', '-')}", STORES if field.name == "store" else None
        parser.add_argument(flag, type=field.type, default=field.default, choices=choices)
    arguments = vars(parser.parse_args())
    seed, size = arguments.pop("seed"), Size(**arguments)
    folder, started = Path(tempfile.mkdtemp(prefix="jitney-chaos-")), time.monotonic()

    def say(line: str) -> None:
        print(f"{time.monotonic() - started:6.1f} s  {line}", flush=True)

    logs.configure("error")
    say(f"seed {seed}, {size}, logs in {folder}")
    try:
        history = asyncio.run(run(size, seed, folder, say))
    except Unavailable as error:
        raise SystemExit(str(error)) from None
    for name, counts in tally(history).items():
        print(f"{name}: {', '.join(f'{count:,} {kind}' for kind, count in counts.most_common())}")
    if found := violations(history):
        print(*found[:_SHOWN], f"FAILED: {len(found):,} violations with --seed {seed}. Logs: {folder}", sep="\n")
        return 1
    print(f"PASSED: {len(history.expected):,} tasks and {len(history.writes):,} writes.")
    print("No task lost, and no write twice. No two outcomes and no gap in a journal, but where the store went back.")
    shutil.rmtree(folder)
    return 0


raise SystemExit(main())

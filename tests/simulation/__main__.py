"""python -m tests.simulation --seeds 10000, or --seed 7 to replay one and see what was done to it."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.storm import run_seed


def attempt(seed):
    try:
        return run_seed(seed).tally, None
    except Exception as error:
        return Counter(), f"Seed {seed} failed: {error!r}"[:1_000]


def replay(seed):
    try:
        print(f"Seed {seed} kept every promise. Trace: {run_seed(seed).trace}")
    except Exception as error:
        print(*getattr(error, "journey", ()), traceback.format_exc(), sep="\n")
        return 1
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--seeds", type=int, default=200, help="how many to run")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if options.seed is not None:
        return replay(options.seed)

    total, failures = Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for tally, failure in pool.map(attempt, range(options.first, options.first + options.seeds)):
            total += tally
            if failure:
                failures += 1
                print(failure, flush=True)
    print(", ".join(f"{what}: {count:,}" for what, count in sorted(total.items())))
    print(f"{failures:,} of {options.seeds:,} seeds failed." + " Replay one with --seed N." * bool(failures))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

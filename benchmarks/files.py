"""How the time to read and check a file grows with its rows, and how soon an oversized archive is refused.

    make bench-files ARGS="--rows 10000"

Each kind of file is read at that size and at ten times it. Nothing is submitted or stored.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import tables
from jitney.cli.files.opening import FILE_BYTES
from jitney.cli.memory.chunks import chunks_of
from jitney.collector import collecting_less_often
from jitney_core.errors import InputError
from tests.cli.files.samples import ods, submissions, xlsx, zipped


def refunds(count: int) -> list[tuple[str, float]]:
    chance = random.Random(0)
    return [(f"A-{number}", chance.randrange(1, 500_000) / 100) for number in range(count)]


def german(amount: float) -> str:
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


def files_of(count: int) -> dict[str, str | bytes]:
    rows = refunds(count)
    cells = [[order, (f'office:value-type="float" office:value="{amount}"', amount)] for order, amount in rows]
    return {
        "plain.csv": "order,amount\n" + "".join(f"{order},{amount}\n" for order, amount in rows),
        "german.csv": "Order;Amount\n" + "".join(f"{order};{german(amount)}\n" for order, amount in rows),
        "tasks.jsonl": "".join(json.dumps({"order": order, "amount": amount}) + "\n" for order, amount in rows),
        "tasks.xlsx": xlsx(("order", "amount"), *rows),
        "tasks.ods": ods(["order", "amount"], *cells),
        "table.md": "| order | amount |\n|---|---|\n" + "".join(f"| {order} | {amount} |\n" for order, amount in rows),
        "prose.md": "".join(f"Order {order} was refunded with {amount} euros.\n\n" for order, amount in rows),
    }


def read(folder: Path, name: str, content: str | bytes) -> object:
    return list(chunks_of(str(content))) if name.endswith(".md") else submissions(folder, content, name=name)


def seconds_of(work: Callable[[], object]) -> float:
    with collecting_less_often():  # As the command does.
        started = time.process_time()
        work()
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    count = parser.parse_args().rows
    few, small, large = files_of(10), files_of(count), files_of(count * 10)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables.head("File", f"{count:,} rows", f"{count * 10:,} rows", "Ratio")
        for name in few:
            read(folder, name, few[name])  # So that no import is counted.
            short, long = (seconds_of(partial(read, folder, name, files[name])) for files in (small, large))
            tables.row(name, f"{short:.2f} s", f"{long:.2f} s", f"{long / short:.1f}")
        oversized, started = zipped({"content.xml": bytes(FILE_BYTES + 1)}), time.process_time()
        with suppress(InputError):
            read(folder, "oversized.ods", oversized)
            raise AssertionError("An oversized archive was read.")
        print(f"\nAn archive that unpacks past the limit was refused in {time.process_time() - started:.3f} s.")


if __name__ == "__main__":
    main()

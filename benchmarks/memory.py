"""Recall time, resident memory and restart time of an embedded crew with many memories.

The texts are CLINC150's requests, each repeated with a reference number. Their vectors are the real embeddings plus
noise. Embeddings and filled stores are kept in the user's cache, so only the first run at a size is slow to start.
Each measurement is made in a fresh process, through `client.memory`, with the query's embedding included.
"""

import argparse
import asyncio
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, quantiles

import psutil

from tests.support.data import read_jsonl, shared_data

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitney" / "memory-benchmark"
BASE_TEXTS = 5_000
NOISE = 0.5
"""The length of the noise that is added to a unit vector."""
QUERIES = 200
_BATCH = 10_000


def base_texts() -> list[str]:
    rows = read_jsonl(shared_data("intents/clinc150_train.jsonl.gz"))
    return [row["text"] for row in random.Random(0).sample(rows, BASE_TEXTS)]


def queries() -> list[str]:
    rows = read_jsonl(shared_data("intents/clinc150_val.jsonl"))
    return [row["text"] for row in random.Random(0).sample(rows, QUERIES)]


def embedder():
    from jitney_core.settings.models import EmbeddingSettings
    from jitney_core.text.embedding import load_embedder

    return load_embedder(EmbeddingSettings())


def vectors(size: int) -> Iterator[tuple[range, list[bytes]]]:
    import numpy as np

    path = CACHE / f"{embedder().identity.replace(':', '-')}.npy"
    if not path.exists():
        np.save(path, embedder().embed(base_texts()))
    base, generator = np.load(path), np.random.default_rng(0)
    for start in range(0, size, _BATCH):
        numbers = range(start, min(size, start + _BATCH))
        noise = generator.standard_normal((len(numbers), base.shape[1]), np.float32)
        rows = base[np.array(numbers) % len(base)] + noise * (NOISE / base.shape[1] ** 0.5)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        yield numbers, [row.tobytes() for row in rows.astype("<f2")]


async def fill(folder: Path, size: int) -> None:
    from jitney_core.services.memory import Remember
    from jitney_core.settings import Settings
    from jitney_memory.long_term.archive import Archive
    from jitney_memory.long_term.records import Vector
    from tests.support.stores import opened_store

    shutil.rmtree(folder, ignore_errors=True)
    texts, identity = base_texts(), embedder().identity
    async with opened_store(Settings(store=f"sqlite:///{folder}")) as store:
        for numbers, rows in vectors(size):
            memories = [("", Remember(f"{texts[n % len(texts)]} (ref {n})")) for n in numbers]
            await Archive(store).remember(memories, [Vector(identity, row) for row in rows], None)
    (folder / "filled").touch()


def agreement(size: int) -> float:
    """The share of the exact ten nearest vectors that the index finds."""
    import numpy as np

    from jitney_memory.search.vectors import VectorIndex

    asked = embedder().embed(queries()).astype("<f2")
    index, cosines = VectorIndex(), np.empty((len(asked), size), np.float32)
    for numbers, rows in vectors(size):
        index.add("", dict(zip(numbers, rows, strict=True)))
        matrix = np.frombuffer(b"".join(rows), "<f2").reshape(len(rows), -1).astype(np.float32)
        cosines[:, numbers.start : numbers.stop] = asked.astype(np.float32) @ matrix.T
    everything = set(range(size))
    return mean(
        len(set(index.search("", query.tobytes(), everything, 10)) & set(np.argpartition(-exact, 10)[:10])) / 10
        for query, exact in zip(asked, cosines, strict=True)
    )


async def measure(folder: Path, size: int) -> None:
    from jitney import App

    async with App("benchmark").embedded(folder) as client:
        first = await client.memory.recall("the first question")
        restart_seconds = time.time() - psutil.Process().create_time()
        assert len(first) == 10 and not first.degraded, "The stored vectors were not used."
        cpu_seconds, milliseconds = time.process_time(), []
        for query in queries():
            started = time.perf_counter()
            await client.memory.recall(query)
            milliseconds.append(1_000 * (time.perf_counter() - started))
        cpu_per_recall = 1_000 * (time.process_time() - cpu_seconds) / QUERIES
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cuts = quantiles(milliseconds, n=100)
    print(
        f"{size:,} memories: recall p50 {cuts[49]:.1f} ms, p95 {cuts[94]:.1f} ms, {cpu_per_recall:.1f} CPU-ms; "
        f"peak {peak:,.0f} MiB; first recall {restart_seconds:.1f} s ({cpu_seconds:.1f} CPU-s) after launch"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--stage", choices=["fill", "measure", "agreement"], help="run this one stage, here")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    for size in arguments.sizes:
        folder = CACHE / str(size)
        match arguments.stage:
            case "fill":
                asyncio.run(fill(folder, size))
            case "measure":
                asyncio.run(measure(folder, size))
            case "agreement":
                print(f"{size:,} memories: the index finds {agreement(size):.3f} of the exact top 10")
            case _:
                for stage in ["fill"] * (not (folder / "filled").exists()) + ["measure", "agreement"]:
                    subprocess.run([sys.executable, "-m", "benchmarks.memory", str(size), "--stage", stage], check=True)


if __name__ == "__main__":
    main()

"""How long a page of `GET /api/v1/tasks` takes with many tasks stored, filters and searches included.

    make bench-listing ARGS="--tasks 100000"

The tasks' summaries are written straight to the store, as a supervisor files them, since a list reads no journal.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import httpx2
import msgspec

from benchmarks.crews import BACKENDS, run
from jitney.client.direct import open_back_ends
from jitney.web.server import serving
from jitney_core.process.background import Background
from jitney_core.settings import load_settings
from jitney_core.store import Change, Store, time_key
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.status import Summary, TaskState
from tests.support.servers import KafkaCluster, RedisServer

TARGET_MILLISECONDS = 100

_STATES = {TaskState.SUCCEEDED: 900, TaskState.FAILED: 50, TaskState.CANCELLED: 30, TaskState.RUNNING: 20}
_ITEMS = ("kettle", "lamp", "rug", "espresso machine", "bookcase", "blanket")


def made_up_tasks(count: int, seconds: float) -> list[Summary]:
    """Oldest first, spread over the last `seconds`."""
    chance, start = random.Random(0), time.time() - seconds - 60
    tasks = []
    for number in range(count):
        [state] = chance.choices(list(_STATES), list(_STATES.values()))
        admitted_at = start + seconds * number / count
        tasks.append(
            Summary(
                id=f"{chance.getrandbits(128):032x}",
                state=state,
                text=f"Hello, I wrote last week and have had no answer. Order A-{number} has still not come, and "
                f"I would like to know when I can expect my {chance.choice(_ITEMS)}",
                tenant=f"tenant-{chance.randrange(20)}",
                playbook=f"playbook-{chance.randrange(8)}",
                labels={"batch": str(chance.randrange(30))},
                admitted_at=admitted_at,
                ended_at=admitted_at + min(chance.expovariate(0.3), 60) if state.final else None,
            )
        )
    return tasks


async def store_tasks(store: Store, partitions: int, tasks: Sequence[Summary]) -> None:
    for start in range(0, len(tasks), 2_000):
        changes: dict[str, Change] = {}
        for task in tasks[start : start + 2_000]:
            tables = task_tables(task.id, partitions)
            change = changes.setdefault(tables.shard, Change(tables.shard))
            change.put(tables.summaries, task.id, msgspec.json.encode(task))
            change.put(tables.arrivals, time_key(task.admitted_at or 0, task.id), b"")
        await store.commit(*changes.values())


async def measure(backend: dict[str, Any], count: int, repeats: int) -> None:
    settings, tasks = load_settings(**backend, web={"port": 0}), made_up_tasks(count, seconds=86_400)
    async with open_back_ends(settings) as (bus, store):
        await store_tasks(store, bus.partitions, tasks)
    pages = {
        "newest": {},
        "near the oldest": {"after": tasks[min(100, count - 1)].id},
        "one state": {"state": "failed"},
        "a state that no task has": {"state": "paused"},
        "state, tenant and playbook": {"state": "running", "tenant": "tenant-3", "playbook": "playbook-5"},
        "a label": {"label": "batch=7"},
        "search: common words": {"search": "espresso machine"},
        "search: the oldest task's id": {"search": tasks[0].id},
        "search: no match": {"search": "order expect kettle lamp"},
        "search: many common words": {"search": "hello wrote last week answer order still would expect know when zz"},
    }
    started = time.perf_counter()
    async with serving(settings, Background()) as url, httpx2.AsyncClient(base_url=url, timeout=60) as api:
        while (await api.get("/api/v1/tasks", params={"state": "failed"})).status_code == 503:
            pass
        print(f"  The index of {count:,} tasks was ready in {time.perf_counter() - started:.1f} s.")
        for name, query in pages.items():
            times = []
            for _ in range(repeats):
                started = time.perf_counter()
                rows = (await api.get("/api/v1/tasks", params=query)).raise_for_status().json()
                times.append(1_000 * (time.perf_counter() - started))
            verdict = "" if max(times) <= TARGET_MILLISECONDS else f"  over {TARGET_MILLISECONDS} ms"
            figures = f"median {statistics.median(times):6.1f} ms, worst {max(times):6.1f} ms"
            print(f"  {name:30} {len(rows):3} rows, {figures}{verdict}")


async def on_fresh_state(backend: str, count: int, repeats: int) -> None:
    print(backend)
    with ExitStack() as stack:
        bus = store = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory(prefix='jitney-bench-'))}"
        if backend == "kafka":
            bus, store = stack.enter_context(KafkaCluster(jvm=())).url, stack.enter_context(RedisServer()).url
        await measure({"bus": bus, "store": store}, count, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--backend", choices=BACKENDS, action="append")
    options = parser.parse_args()
    for backend in options.backend or BACKENDS:
        run(on_fresh_state(backend, options.tasks, options.repeats))


if __name__ == "__main__":
    main()

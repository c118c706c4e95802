"""How long a page of `GET /api/v1/tasks` takes with many tasks stored, filters and searches included.

    make bench-listing ARGS="--tasks 1000000 --backend postgres"

The tasks' summaries are written straight to the store, as a supervisor files them, since a list reads no journal.
They are then indexed as tasks from before an upgrade would be. The bus is SQLite's, since a list does not read it.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

import httpx2
import msgspec

from benchmarks.crews import run
from jitney.client.direct import open_back_ends
from jitney.web.server import serving
from jitney_core.process.background import Background
from jitney_core.settings import load_settings
from jitney_core.store import Change, Store, time_key
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.index import IndexBuilder
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.status import Summary, TaskState
from tests.support.servers import RedisServer
from tests.support.servers.postgres import PostgresServer

TARGET_MILLISECONDS = 100
SERVERS = {"sqlite": None, "redis": RedisServer, "postgres": PostgresServer}

_STATES = {TaskState.SUCCEEDED: 900, TaskState.FAILED: 50, TaskState.CANCELLED: 30}
_ITEMS = ("kettle", "lamp", "rug", "espresso machine", "bookcase", "blanket")


def made_up_tasks(count: int, seconds: float, open_tasks: int = 500) -> Iterator[Summary]:
    """Oldest first, spread over the last `seconds`."""
    chance, start = random.Random(0), time.time() - seconds - 60
    for number in range(count):
        [state] = chance.choices(list(_STATES), list(_STATES.values()))
        state = TaskState.RUNNING if chance.random() < open_tasks / count else state
        admitted_at = start + seconds * number / count
        yield (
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


async def store_tasks(store: Store, partitions: int, tasks: Iterable[Summary]) -> None:
    left = iter(tasks)
    while batch := list(islice(left, 2_000)):
        changes: dict[str, Change] = {}
        for task in batch:
            tables = task_tables(task.id, partitions)
            change = changes.setdefault(tables.shard, Change(tables.shard))
            change.put(tables.summaries, task.id, msgspec.json.encode(task))
            change.put(tables.arrivals, time_key(task.admitted_at or 0, task.id), b"")
            if task.ended_at is None:
                change.put(tables.open, task.id, b"")
        await store.commit(*changes.values())


async def index_tasks(tasks: TaskRepository) -> None:
    for partition in range(tasks.partitions):
        builder = IndexBuilder(tasks, partition)
        while await builder.advance():
            pass


async def measure(backend: dict[str, Any], count: int, open_tasks: int, repeats: int) -> None:
    settings = load_settings(**backend, partitions=12, web={"port": 0})
    tasks = list(islice(made_up_tasks(count, 86_400, open_tasks), 101))
    async with open_back_ends(settings) as (bus, store):
        await store_tasks(store, bus.partitions, made_up_tasks(count, 86_400, open_tasks))
        started = time.process_time()
        await index_tasks(TaskRepository(store, bus.partitions))
        print(f"  Indexing {count:,} tasks took {1e6 * (time.process_time() - started) / count:.0f} CPU-µs for each.")
    pages = {
        "newest": {},
        "near the oldest": {"after": tasks[-1].id},
        "near the oldest, one state": {"after": tasks[-1].id, "state": "failed"},
        "one state": {"state": "failed"},
        "a state that no task has": {"state": "paused"},
        "state, tenant and playbook": {"state": "cancelled", "tenant": "tenant-3", "playbook": "playbook-5"},
        "a label": {"label": "batch=7"},
        "a tenant that no task has": {"tenant": "nobody"},
        "search: an order": {"search": f"A-{count // 3}"},
        "search: common words": {"search": "espresso machine"},
        "search: the oldest task's id": {"search": tasks[0].id},
        "search: no match": {"search": "order expect kettle lamp"},
        "search: many common words": {"search": "hello wrote last week answer order still would expect know when zz"},
    }
    async with serving(settings, Background()) as url, httpx2.AsyncClient(base_url=url, timeout=60) as api:
        for name, query in pages.items():
            times = []
            for _ in range(repeats):
                started = time.perf_counter()
                rows = (await api.get("/api/v1/tasks", params=query)).raise_for_status().json()
                times.append(1_000 * (time.perf_counter() - started))
            verdict = "" if max(times) <= TARGET_MILLISECONDS else f"  over {TARGET_MILLISECONDS} ms"
            figures = f"median {statistics.median(times):6.1f} ms, worst {max(times):6.1f} ms"
            print(f"  {name:30} {len(rows):3} rows, {figures}{verdict}")
        for name, chart in {"an hour": {}, "a day of one tenant": {"seconds": "86400", "tenant": "tenant-3"}}.items():
            started = time.perf_counter()
            (await api.get("/api/v1/activity", params=chart)).raise_for_status()
            print(f"  The charts for {name} took {1_000 * (time.perf_counter() - started):.0f} ms.")


async def on_fresh_state(backend: str, count: int, open_tasks: int, repeats: int) -> None:
    print(backend)
    with ExitStack() as stack:
        bus = store = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory(prefix='jitney-bench-'))}"
        if server := SERVERS[backend]:
            store = stack.enter_context(server()).url
        await measure({"bus": bus, "store": store}, count, open_tasks, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--open", type=int, default=500, help="about how many of the tasks are open")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--backend", choices=SERVERS, action="append")
    options = parser.parse_args()
    for backend in options.backend or SERVERS:
        run(on_fresh_state(backend, options.tasks, options.open, options.repeats))


if __name__ == "__main__":
    main()

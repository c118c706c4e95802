"""The room that a finished diamond takes in each store, once its journal is packed.

Each figure is the growth of the whole store over many tasks, so it counts all of a task's rows and the store's indexes.
For Redis that is its memory. SQLite and PostgreSQL use freed pages again, so they are vacuumed first.
"""

import argparse
import asyncio
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial

import redis

from benchmarks.contenders import jitney_crew
from benchmarks.diamond import run_tasks
from jitney.roles import run_roles
from jitney_core.settings import Settings
from jitney_core.tasks.repository.tables import partition_tables
from tests.support.servers import RedisServer
from tests.support.servers.postgres import PostgresServer
from tests.support.stores import opened_store
from tests.support.waiting import until

IN_FLIGHT, PARTITIONS = 100, 4


def sqlite_bytes(folder: str) -> int:
    with closing(sqlite3.connect(f"{folder}/jitney.store.db")) as database:
        database.execute("VACUUM")
        return int(
            database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


def redis_bytes(url: str) -> int:
    with redis.Redis.from_url(url) as client:
        memory = client.info("memory")
        return int(memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"])


def postgres_bytes(server: PostgresServer) -> int:
    server.sql("VACUUM FULL jitney_rows")
    return int(server.sql("SELECT pg_total_relation_size('jitney_rows')"))


async def finish(settings: Settings, tasks: int, in_all: int) -> None:
    async with run_roles(jitney_crew.app, ["supervisor", "worker"], settings, embedded=True) as crew:
        await run_tasks(partial(jitney_crew.run_task, crew.client), tasks, IN_FLIGHT)
        async with opened_store(settings) as store:

            async def are_all_packed() -> bool:
                return sum([await store.count(partition_tables(it).packed) for it in range(PARTITIONS)]) == in_all

            await until(are_all_packed, 120)


def measure(name: str, store: str, size: Callable[[], int], options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        audit = {"key": "sixteen characters or more"} if options.keyed else {}
        settings = Settings(
            bus=f"sqlite:///{folder}", store=store, partitions=PARTITIONS, audit=audit, log_level="error"
        )
        asyncio.run(finish(settings, options.tasks, options.tasks))
        before = size()
        asyncio.run(finish(settings, options.tasks, 2 * options.tasks))
        print(f"{name}: {(size() - before) / options.tasks:,.0f} bytes a task", flush=True)


def main(options: argparse.Namespace) -> None:
    if options.only in (None, "sqlite"):
        with tempfile.TemporaryDirectory() as folder:
            measure("SQLite", f"sqlite:///{folder}", partial(sqlite_bytes, folder), options)
    if options.only in (None, "redis"):
        with RedisServer() as server:
            measure("Redis", server.url, partial(redis_bytes, server.url), options)
    if options.only in (None, "postgres"):
        with PostgresServer() as postgres:
            measure("PostgreSQL", postgres.url, partial(postgres_bytes, postgres), options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.history", description=__doc__)
    parser.add_argument("--tasks", type=int, default=5_000, help="to measure, after as many again")
    parser.add_argument("--only", choices=["sqlite", "redis", "postgres"], help="default: each")
    parser.add_argument("--keyed", action="store_true", help="with an audit key")
    main(parser.parse_args())

"""The diamond on Celery with late acknowledgement: prefork for quick steps, and gevent for those that sleep."""

import asyncio
import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psutil
import redis.asyncio
from celery import Celery, chain, chord

from benchmarks.contenders import BRANCHES, Parcel, RunTask, join, stamp, tune_like_jitney

_URL = os.environ["BENCHMARK_SERVER"]
_POOLS = {"prefork": 2, "gevent": 2_000}

tune_like_jitney()  # For the workers, which import this module.
app = Celery("diamond", broker=_URL, backend=_URL)
app.conf.update(
    task_acks_late=True,
    broker_pool_limit=2_000,
    broker_transport_options={"max_connections": 4_000},
    redis_max_connections=4_000,
)


def _slowly(result: Parcel) -> Parcel:
    if result["seconds"]:
        time.sleep(result["seconds"])
    return result


@app.task(name="stamp")
def stamper(given: Parcel, name: str) -> Parcel:
    return _slowly(stamp(name, given))


@app.task(name="join")
def joiner(branches: list[Parcel]) -> Parcel:
    return _slowly(join(branches))


def _start_worker(pool: str) -> subprocess.Popen[bytes]:
    options = [f"--pool={pool}", f"--concurrency={_POOLS[pool]}", f"--queues={pool}", f"--hostname={pool}"]
    lean = ["--loglevel=warning", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    return subprocess.Popen(
        [sys.executable, "-Wignore", "-m", "celery", "-q", "-A", __name__, "worker", *options, *lean]
    )


@asynccontextmanager
async def contender(workload: str) -> AsyncIterator[RunTask]:
    # One subscription to the result backend hears every outcome, which is cheaper than a thread in get() for each.
    waiting: dict[str, asyncio.Future[Parcel]] = {}

    def hear(message: dict[str, bytes]) -> None:
        outcome = json.loads(message["data"])
        if (future := waiting.pop(outcome["task_id"], None)) and not future.done():
            future.set_result(outcome["result"])

    async def run_task(parcel: Parcel) -> Parcel:
        id, queue = f"last-{uuid.uuid4().hex}", "gevent" if parcel["seconds"] else "prefork"
        result = waiting[id] = asyncio.get_running_loop().create_future()
        branches = [stamper.s(name).set(queue=queue) for name in BRANCHES]
        first = stamper.s(parcel, "a").set(queue=queue, ignore_result=True)
        chain(first, chord(branches, joiner.s().set(queue=queue, task_id=id))).apply_async()
        return await result

    workers = [_start_worker(pool) for pool in _POOLS]
    try:
        async with redis.asyncio.from_url(_URL) as backend, backend.pubsub() as outcomes:
            await outcomes.psubscribe(**{"celery-task-meta-last-*": hear})
            listening = asyncio.create_task(outcomes.run())
            async with asyncio.timeout(120):
                while len(await asyncio.to_thread(app.control.ping, timeout=1, limit=len(workers))) < len(workers):
                    pass
            yield run_task
            listening.cancel()
    finally:
        for worker in workers:  # Asked to stop, they would first finish a burst that was given up.
            for process in (parent := psutil.Process(worker.pid), *parent.children()):
                process.kill()
            worker.wait()

"""The workloads on DBOS, whose steps run in the process that holds the workflow."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS

from benchmarks.contenders import BRANCHES, REFUND_CALLS, Parcel, RunTask, join, slowly, stamp


@DBOS.step()
async def stamper(name: str, given: Parcel) -> Parcel:
    return await slowly(stamp(name, given))


@DBOS.step()
async def joiner(branches: list[Parcel]) -> Parcel:
    return await slowly(join(branches))


@DBOS.workflow()
async def diamond(parcel: Parcel) -> Parcel:
    first = await stamper("a", parcel)
    result: Parcel = await joiner(await asyncio.gather(*(stamper(name, first) for name in BRANCHES)))
    return result


@DBOS.workflow()
async def refund(parcel: Parcel) -> Parcel:
    for name in REFUND_CALLS:
        parcel = await stamper(name, parcel)
    return parcel


@asynccontextmanager
async def contender(workload: str) -> AsyncIterator[RunTask]:
    quiet = {"log_level": "WARNING", "run_admin_server": False, "enable_otlp": False}
    DBOS(config={"name": "diamond", "system_database_url": os.environ["BENCHMARK_SERVER"], **quiet})
    DBOS.launch()
    try:
        yield {"diamond": diamond, "refund": refund}[workload]
    finally:
        DBOS.destroy()

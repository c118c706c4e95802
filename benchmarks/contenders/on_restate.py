"""The workloads on Restate: one handler whose steps are `ctx.run` blocks, or calls to another handler."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import restate

from benchmarks.contenders import BRANCHES, REFUND_CALLS, Parcel, RunTask, join, slowly, stamp, tune_like_jitney

Work = Callable[[dict], Awaitable[dict]]
Step = Callable[[restate.Context, Work, dict], restate.RestateDurableFuture[Parcel]]

tune_like_jitney()  # Granian's process imports this module too.
steps, blocks, calls = restate.Service("steps"), restate.Service("blocks"), restate.Service("calls")


async def stamper(request: dict) -> dict:
    return await slowly(stamp(request["name"], request["given"]))


async def joiner(request: dict) -> dict:
    return await slowly(join(request["branches"]))


def as_handler(work: Work) -> Callable[..., Awaitable[dict]]:
    @steps.handler(name=work.__name__)
    async def handler(ctx: restate.Context, request: dict) -> dict:
        return await work(request)

    return handler


def serve(service: restate.Service, step: Step) -> None:
    @service.handler()
    async def diamond(ctx: restate.Context, parcel: dict) -> dict:
        first = await step(ctx, stamper, {"name": "a", "given": parcel})
        branches = await restate.gather(*(step(ctx, stamper, {"name": name, "given": first}) for name in BRANCHES))
        return await step(ctx, joiner, {"branches": [await branch for branch in branches]})

    @service.handler()
    async def refund(ctx: restate.Context, parcel: dict) -> dict:
        for name in REFUND_CALLS:
            parcel = await step(ctx, stamper, {"name": name, "given": parcel})
        return parcel


HANDLERS = {work: as_handler(work) for work in (stamper, joiner)}
serve(blocks, lambda ctx, work, given: ctx.run_typed(work.__name__, work, request=given))
serve(calls, lambda ctx, work, given: ctx.service_call(HANDLERS[work], given))
app = restate.app([steps, blocks, calls])


async def _register(session: aiohttp.ClientSession, admin: str, port: str) -> None:
    async with asyncio.timeout(60):
        while True:
            async with session.post(f"{admin}/deployments", json={"uri": f"http://127.0.0.1:{port}"}) as response:
                if response.ok:
                    return
            await asyncio.sleep(0.2)


@asynccontextmanager
async def _contender(service: str, workload: str) -> AsyncIterator[RunTask]:
    ingress, admin, port = os.environ["BENCHMARK_SERVER"].split()
    options = ["--interface=asgi", "--loop=uvloop", "--backpressure=8192", "--log-level=error", "--host=127.0.0.1"]
    handlers = subprocess.Popen([sys.executable, "-m", "granian", *options, f"--port={port}", f"{__name__}:app"])
    try:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await _register(session, admin, port)

            async def run_task(parcel: Parcel) -> Parcel:
                async with session.post(f"{ingress}/{service}/{workload}", json=parcel, raise_for_status=True) as reply:
                    result: Parcel = await reply.json()
                    return result

            yield run_task
    finally:
        handlers.terminate()


with_blocks = partial(_contender, "blocks")
with_calls = partial(_contender, "calls")

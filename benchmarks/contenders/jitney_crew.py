"""The diamond on Jitney, and the crews that run either workload."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks import crews
from benchmarks.contenders import BRANCHES, Parcel, RunTask, join, slowly, stamp
from jitney import App, Client, Plan

app = App("diamond")


@app.agent(skills={"stamp": 1.0}, capacity=4_096)
async def stamper(name: str, given: Parcel) -> Parcel:
    return await slowly(stamp(name, given))


@app.agent(skills={"join": 1.0}, capacity=4_096)
async def joiner(branches: list[Parcel]) -> Parcel:
    return await slowly(join(branches))


@app.playbook
def diamond(plan: Plan, parcel: Parcel) -> object:
    first = plan.step("a", skills="stamp", input={"name": "a", "given": parcel})
    branches = [plan.step(name, skills="stamp", input={"name": name, "given": first}) for name in BRANCHES]
    return plan.step("e", skills="join", input={"branches": branches})


async def run_task(client: Client, parcel: Parcel, workload: str = "diamond") -> Parcel:
    task = await client.submit(playbook=workload, parameters={"parcel": parcel})
    result: Parcel = await task.result(timeout=600)
    return result


@asynccontextmanager
async def _contender(backend: str, workload: str) -> AsyncIterator[RunTask]:
    file = Path(__file__) if workload == "diamond" else Path(__file__).with_name("jitney_refund.py")
    async with crews.running(file, backend, metrics=True) as client:
        yield partial(run_task, client, workload=workload)


embedded = partial(_contender, "sqlite")
on_kafka = partial(_contender, "kafka")
on_postgres = partial(_contender, "postgres")

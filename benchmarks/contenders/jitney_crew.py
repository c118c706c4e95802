"""The diamond on Jitney."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks import crews
from benchmarks.contenders import BRANCHES, Parcel, RunTask, join, stamp
from jitney import App, Plan

app = App("diamond")


@app.agent(skills={"stamp": 1.0}, capacity=256)
async def stamper(name: str, given: Parcel) -> Parcel:
    return stamp(name, given)


@app.agent(skills={"join": 1.0}, capacity=256)
async def joiner(branches: list[Parcel]) -> Parcel:
    return join(branches)


@app.playbook
def diamond(plan: Plan, parcel: Parcel) -> object:
    first = plan.step("a", skills="stamp", input={"name": "a", "given": parcel})
    branches = [plan.step(name, skills="stamp", input={"name": name, "given": first}) for name in BRANCHES]
    return plan.step("e", skills="join", input={"branches": branches})


@asynccontextmanager
async def contender(backend: str) -> AsyncIterator[RunTask]:
    async with crews.running(Path(__file__), backend) as client:

        async def run_task(parcel: Parcel) -> Parcel:
            task = await client.submit(playbook="diamond", parameters={"parcel": parcel})
            result: Parcel = await task.result(timeout=120)
            return result

        yield run_task

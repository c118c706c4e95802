"""The diamond on Temporal: async activities, no workflow sandbox, and the worker in the client's process."""

import asyncio
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from benchmarks.contenders import BRANCHES, Parcel, RunTask, join, slowly, stamp


@activity.defn
async def stamper(name: str, given: Parcel) -> Parcel:
    return await slowly(stamp(name, given))


@activity.defn
async def joiner(branches: list[Parcel]) -> Parcel:
    return await slowly(join(branches))


@workflow.defn
class Diamond:
    @workflow.run
    async def run(self, parcel: Parcel) -> Parcel:
        # A busy dev server now and then loses an activity that it is handing out, and only this timeout finds that.
        step = partial(workflow.execute_activity, start_to_close_timeout=timedelta(seconds=10))
        first = await step(stamper, args=["a", parcel])
        branches = await asyncio.gather(*(step(stamper, args=[name, first]) for name in BRANCHES))
        result: Parcel = await step(joiner, branches)
        return result


@asynccontextmanager
async def contender(workload: str) -> AsyncIterator[RunTask]:
    client = await Client.connect(os.environ["BENCHMARK_SERVER"])

    async def run_task(parcel: Parcel) -> Parcel:
        result: Parcel = await client.execute_workflow(Diamond.run, parcel, id=uuid.uuid4().hex, task_queue="diamond")
        return result

    async with Worker(
        client,
        task_queue="diamond",
        workflows=[Diamond],
        activities=[stamper, joiner],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=4_096,
        max_concurrent_activities=4_096,
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(16),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(16),
    ):
        yield run_task

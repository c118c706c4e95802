"""The workloads on LangGraph, with each checkpoint written to SQLite before the next step starts."""

import operator
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.contenders import BRANCHES, REFUND_CALLS, Parcel, RunTask, join, slowly, stamp


class State(TypedDict):
    parcel: Parcel
    branches: Annotated[list[Parcel], operator.add]


async def stamper(name: str, state: State) -> dict[str, Any]:
    return {"parcel": await slowly(stamp(name, state["parcel"]))}


async def branch(name: str, state: State) -> dict[str, Any]:
    return {"branches": [await slowly(stamp(name, state["parcel"]))]}


async def last(state: State) -> dict[str, Any]:
    return {"parcel": await slowly(join(state["branches"]))}


def diamond() -> StateGraph:
    builder = StateGraph(State).add_node("a", partial(stamper, "a")).add_node("e", last)
    for name in BRANCHES:
        builder.add_node(name, partial(branch, name)).add_edge("a", name)
    return builder.add_edge(START, "a").add_edge(list(BRANCHES), "e").add_edge("e", END)


def refund() -> StateGraph:
    builder = StateGraph(State).add_sequence([(name, partial(stamper, name)) for name in REFUND_CALLS])
    return builder.add_edge(START, REFUND_CALLS[0])


@asynccontextmanager
async def contender(workload: str) -> AsyncIterator[RunTask]:
    builder = {"diamond": diamond, "refund": refund}[workload]()
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def run_task(parcel: Parcel) -> Parcel:
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            result: Parcel = (await graph.ainvoke({"parcel": parcel}, config, durability="sync"))["parcel"]
            return result

        yield run_task

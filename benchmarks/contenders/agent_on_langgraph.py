"""The same agent on LangGraph, with each checkpoint written to SQLite before the next step starts."""

import sys

import uvloop
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks.contenders import INSTRUCTIONS, QUESTION, find_order, tune_like_jitney


async def main(url: str, rounds: int) -> None:
    model = ChatOpenAI(base_url=url, api_key="unused", model="scripted")
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent(model, [find_order], system_prompt=INSTRUCTIONS, checkpointer=saver)
        config = {"configurable": {"thread_id": "rounds"}, "recursion_limit": 2 * rounds + 1}
        await agent.ainvoke({"messages": [QUESTION]}, config, durability="sync")


if __name__ == "__main__":
    tune_like_jitney()
    uvloop.run(main(sys.argv[1], int(sys.argv[2])))

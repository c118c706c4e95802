"""LangGraph: build the graph from `durable(model)` and `durable(tools)`, and start it with `run(ctx, graph, input)`.

The step's journal takes the place of a checkpointer: a step that runs again runs the graph from its start, and gets
the recorded replies. Checkpoints are kept in memory, only so that an `interrupt` can be resumed.
"""

import asyncio
import dataclasses
import json
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from jitney import Context, DefinitionError, Rejected
from jitney.integrations.langgraph.graph_run import GraphRun, allow_any_number_of_threads, running
from jitney.integrations.langgraph.models import RecordedModel
from jitney.integrations.langgraph.tools import FROM_A_TOOL, RecordedTool
from jitney.integrations.langgraph.watcher import MARK, Watcher
from jitney.integrations.recording import Declaration, Recording, plain

__all__ = ["durable", "run"]

T = TypeVar("T")


async def run(
    ctx: Context,
    graph: Pregel[Any, Any, Any, Any],
    input: Any,
    tools: Mapping[str, Declaration] | None = None,
    *,
    config: RunnableConfig | None = None,
    context: Any = None,
    stream: bool = True,
    queue: str = "default",
) -> Any:
    """As `graph.ainvoke`, with a review on `queue` for each interrupt. A tool that is not in `tools` is a write."""
    if graph.checkpointer and "thread_id" in (config or {}).get("configurable", {}):
        raise DefinitionError(
            "A step that runs again would add to the graph's thread again. Leave out thread_id, and give the earlier "
            "messages in the input."
        )
    graph = graph.copy({"checkpointer": InMemorySaver()})
    state = GraphRun(Recording(ctx, tools, stream), asyncio.get_running_loop())
    allow_any_number_of_threads(state.loop)
    config = merge_configs(config, {"configurable": {"thread_id": ctx.task.id}, "callbacks": [Watcher(state)]})
    while True:
        with running(dataclasses.replace(state, counts=Counter())):
            output = await graph.ainvoke(input, config, context=context, version="v2")
        snapshot = await graph.aget_state(config)
        if not (output.interrupts or snapshot.next):
            return output.value
        if not output.interrupts:  # The graph was compiled with a breakpoint.
            await ctx.ask(f"Go on to {', '.join(snapshot.next)}?", to=queue)
        # The state has them in the order of their tasks, which is the same on a replay.
        order = [it.id for it in snapshot.interrupts]
        asked = sorted({it.id: it for it in output.interrupts}.values(), key=lambda it: order.index(it.id))
        answers = await asyncio.gather(*(_answer(ctx, it, queue) for it in asked))
        given = {it.id: answer for it, answer in zip(asked, answers, strict=True)}
        state.answers.update(given)
        resume = {id: answer for id, answer in given.items() if not id.startswith(FROM_A_TOOL)}
        input = Command(resume=resume) if resume else None


def durable(target: T) -> T:
    """A copy of a chat model, a tool or a list of tools, whose calls `run` records. Outside a step it is unchanged."""
    if isinstance(target, list | tuple):
        return [durable(item) for item in target]  # type: ignore[return-value]
    if isinstance(target, RecordedModel | RecordedTool):
        return target
    if not isinstance(target, BaseChatModel | BaseTool):
        raise DefinitionError(
            f"durable takes a chat model or tools, not a {type(target).__name__}. Give it the model before bind_tools "
            "or with_structured_output, and make a function a tool with @tool."
        )
    base: type = type(target)
    recorded = target.model_copy(update={"metadata": (target.metadata or {}) | {MARK: True}})
    object.__setattr__(recorded, "__class__", _recording_class(base))
    return recorded  # type: ignore[return-value]


@cache
def _recording_class(base: type) -> type:
    """A subclass, so that what the provider's class builds on the model, such as `bind_tools`, is recorded too."""
    mixin = RecordedModel if issubclass(base, BaseChatModel) else RecordedTool
    return type(base.__name__, (mixin, base), {"__module__": base.__module__})


async def _answer(ctx: Context, interrupt: Interrupt, queue: str) -> Any:
    value = interrupt.value
    if isinstance(value, dict) and value.keys() >= {"action_requests", "review_configs"}:
        decisions = await asyncio.gather(*(_decision(ctx, action, queue) for action in value["action_requests"]))
        return {"decisions": decisions}
    question = value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
    return await ctx.ask(question, returns=interrupt.response_schema, to=queue)


async def _decision(ctx: Context, action: Mapping[str, Any], queue: str) -> dict[str, Any]:
    """What `HumanInTheLoopMiddleware` expects about one call."""
    question = f"May {action['name']}({json.dumps(plain(action['args']), ensure_ascii=False)}) run?"
    try:
        is_approved = await ctx.ask(question, returns=bool, to=queue)
    except Rejected as rejection:
        return {"type": "reject", "message": str(rejection)}
    return {"type": "approve" if is_approved else "reject"}

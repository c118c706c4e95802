"""What `durable` adds to a tool's class."""

import base64
import dataclasses
import itertools
import json
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Interrupt
from pydantic import ValidationError

from jitney import Rejected
from jitney.integrations.arguments import shown_arguments
from jitney.integrations.langgraph.graph_run import GraphRun, current_run
from jitney.integrations.recording import Denied

FROM_A_TOOL = "tool "
"""How the id begins of an interrupt that a recorded tool has raised."""

_WRAPPED = "$langgraph"
"""The key under which a tool's outcome is recorded, unless it is only a message's content."""


class RecordedTool:
    def run(self: Any, tool_input: Any, *arguments: Any, **options: Any) -> Any:
        if state := current_run():
            return state.block_on(self.arun(tool_input, *arguments, **options))
        return super().run(tool_input, *arguments, **options)  # type: ignore[misc]

    async def arun(self: Any, tool_input: Any, *arguments: Any, **options: Any) -> Any:
        tool, state, id = self, current_run(), options.get("tool_call_id")

        async def call(**changed: Any) -> Any:
            return await super(RecordedTool, tool).arun(tool_input, *arguments, **options | changed)  # type: ignore[misc]

        if state is None or (shown := _arguments_of(self, tool_input, id)) is None:
            return await call()  # Bad arguments fail before the tool has begun.
        if self.handle_tool_error and state.recording.effect_of(self.name) == "write":
            # Told of the error, the model would try again. Yet an error, such as that of an MCP server, whose tools
            # all have a handler, does not show that nothing was done.
            tool = self.model_copy(update={"handle_tool_error": False})
        try:
            if state.recording.effect_of(self.name) == "delegate":
                await state.once_per_node(
                    [id, shown], lambda: state.recording.approve(self.name, shown, key=id or "", always=False)
                )
                return await state.recording.delegate(call)
            return await _call_tool(state, self.name, shown, id, ensure_config(options.get("config")), call)
        except Denied as denied:
            if id is None:  # A node has called it, and would take the refusal for its result.
                raise Rejected(str(denied)) from None
            return ToolMessage(str(denied), tool_call_id=id, name=self.name, status="error")


def _arguments_of(tool: BaseTool, tool_input: Any, call_id: str | None) -> dict[str, Any] | None:
    """None if the tool would refuse them."""
    try:
        checked = tool._parse_input(dict(tool_input) if isinstance(tool_input, dict) else tool_input, call_id)
    except ValidationError:
        return None
    if not isinstance(checked, dict):
        return {"input": tool_input}
    return shown_arguments(tool._filter_injected_args(checked), tool_input, tool.args_schema)


async def _call_tool(
    state: GraphRun,
    name: str,
    arguments: Any,
    id: str | None,
    config: RunnableConfig,
    call: Callable[..., Awaitable[Any]],
) -> Any:
    """A tool that interrupts is recorded as one call up to each question, and one more to its end."""
    serializer, answers = JsonPlusSerializer(), list[Any]()

    async def encoded() -> Any:
        try:
            kind, outcome = "returned", await call(config=_with_answers(config, answers))
        except GraphInterrupt as interrupted:
            kind, outcome = "asked", interrupted.args[0][0]
        except ParentCommand as command:
            kind, outcome = "commanded", command.args[0]
        if isinstance(outcome, ToolMessage) and outcome.artifact is None and outcome.status == "success":
            return outcome.content
        format, data = serializer.dumps_typed(outcome)
        return {_WRAPPED: [kind, format, base64.b64encode(data).decode()]}

    async def record() -> Any:
        approved = {"needs_approval": False} if answers else {}
        try:
            return await state.recording.tool(
                name, arguments, encoded, key=f"{id or state.node_path()} {len(answers)}", **approved
            )
        except Denied as denied:
            return denied

    writes = state.recording.effect_of(name) != "read"
    while True:
        recorded = await state.once_per_node(place := [name, arguments, id, len(answers)], record, writes=writes)
        if isinstance(recorded, Denied):
            raise recorded
        if not (isinstance(recorded, dict) and _WRAPPED in recorded):
            content = recorded if isinstance(recorded, str | list) else json.dumps(recorded)
            return recorded if id is None else ToolMessage(content, tool_call_id=id, name=name)
        kind, format, data = recorded[_WRAPPED]
        outcome = serializer.loads_typed((format, base64.b64decode(data)))
        if kind == "returned":
            return outcome
        if kind == "commanded":
            raise ParentCommand(outcome)
        question = await state.once_per_node(["question", place], _new_question_id)
        if question not in state.answers:
            raise GraphInterrupt([Interrupt(outcome.value, question, response_schema=outcome.response_schema)])
        answers.append(state.answers[question])


async def _new_question_id() -> str:
    return f"{FROM_A_TOOL}{uuid.uuid4()}"


def _with_answers(config: RunnableConfig, answers: list[Any]) -> RunnableConfig:
    """LangGraph hands out a node's answers by position, which a tool that is replayed and not run would upset."""
    own = dataclasses.replace(
        config["configurable"][CONFIG_KEY_SCRATCHPAD],
        resume=list(answers),
        interrupt_counter=itertools.count().__next__,
        get_null_resume=lambda consume=False: None,
    )
    return merge_configs(config, {"configurable": {CONFIG_KEY_SCRATCHPAD: own, CONFIG_KEY_SEND: lambda writes: None}})

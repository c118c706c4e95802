"""pydantic-ai: `Agent(..., capabilities=[JitneyDurability()])`. Outside a step, the agent runs as it did before."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDenied
from pydantic_ai import durable_exec as durable
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities.abstract import WrapOutputProcessHandler, WrapToolExecuteHandler
from pydantic_ai.durable_exec._toolset import unwrap_tool_call_result, wrap_tool_call_result
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import Model
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import AgentDepsT, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, WrapperToolset

from jitney import Context, ModelReply
from jitney.integrations.arguments import shown_arguments
from jitney.integrations.recording import Declaration, Denied, Recording, Say, plain

__all__ = ["JitneyDurability"]

_WRAPPED = "$pydantic_ai"
"""The key under which a tool's outcome is recorded, unless it is only a value."""
_DIFFERS_ON_REPLAY = {"timestamp", "run_id", "conversation_id", "origin"}

_say: ContextVar[Say | None] = ContextVar("say", default=None)
_executing: ContextVar[tuple[ToolCallPart, ToolDefinition] | None] = ContextVar("executing", default=None)


class JitneyDurability(durable.BaseDurabilityCapability[AgentDepsT]):
    engine_spec = durable.DurabilityEngineSpec(
        engine_name="Jitney",
        durable_unit_noun="call",
        durable_container_noun="step",
        codec=durable.JSON_CODEC,
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-in-durable-unit", "dynamic": "enter-never"},
    )
    _records_wrapper_toolset_leaves = True

    def __init__(
        self,
        tools: Mapping[str, Declaration] | None = None,
        *,
        stream: bool = True,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        """`tools` declares tools by name, and any other is a write. The last three are those of pydantic-ai."""
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._tools, self._stream = tools, stream

    @property
    def in_durable_context(self) -> bool:
        return Context.current() is not None

    @property
    def recording(self) -> Recording:
        ctx = Context.current()
        assert ctx is not None
        return Recording(ctx, self._tools, self._stream)

    def get_durable_operation_backend(self) -> durable.DurableOperationBackend[Any]:
        return _Backend(self)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """This is what makes `agent.run` stream its requests."""
        return super().has_wrap_run_event_stream or (self.in_durable_context and self.recording.streams)

    def _model_stream_event_handler(self) -> EventStreamHandler[AgentDepsT]:
        users = super()._model_stream_event_handler()

        async def handle(ctx: RunContext[AgentDepsT], events: AsyncIterable[AgentStreamEvent]) -> None:
            spoken = _spoken(events)
            if users:
                await users(ctx, spoken)
            async for _ in spoken:
                pass

        return handle

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT] | None:
        """The base class leaves out the toolsets that a run adds, and those of classes that it does not know."""
        known = super().get_wrapper_toolset(toolset)
        if not self.in_durable_context:
            return known
        return (known or toolset).visit_and_replace(lambda leaf: _RecordedToolset(leaf, self))

    async def wrap_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        execute = partial(super().wrap_tool_execute, ctx, call=call, tool_def=tool_def, args=args, handler=handler)
        token = _executing.set((call, tool_def))
        try:
            if self.in_durable_context and _delegates(recording := self.recording, tool_def):
                await recording.approve(
                    call.tool_name, _shown(args, call, tool_def), key=call.tool_call_id, always=False
                )
                return await recording.delegate(execute)
            return await execute()
        except Denied as denied:
            raise ToolFailed(str(denied)) from None
        finally:
            _executing.reset(token)

    async def wrap_output_process(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        """An output function may return any object, so it cannot be recorded."""
        name = output_context.function_name or "final_result"
        if self.in_durable_context and output_context.has_function and not self.recording.may_repeat(name):
            raise self.recording.refusal(
                f"Output function {name!r} would run again at each replay. If it changes nothing, or only runs another "
                f"agent, declare it with tools={{{name!r}: 'delegate'}}. Otherwise make it a tool."
            )
        return await super().wrap_output_process(ctx, output_context=output_context, output=output, handler=handler)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """pydantic-ai's own approvals become reviews."""
        if not (self.in_durable_context and requests.approvals):
            return None

        async def decide(call: ToolCallPart) -> tuple[str, bool | ToolDenied]:
            id, tool = call.tool_call_id, ctx.tools.get(call.tool_name)
            arguments = _shown(requests.validated_args.get(id) or call.args_as_dict(), call, tool)
            try:
                await self.recording.approve(call.tool_name, arguments, key=id)
            except Denied as denied:
                return id, ToolDenied(str(denied))
            return id, True

        return DeferredToolResults(approvals=dict(await asyncio.gather(*map(decide, requests.approvals))))


@dataclass
class _Backend(durable.DurableOperationBackend[Any]):
    durability: JitneyDurability[Any]

    def bind(self, operation: durable.DurableOperation[Any, Any, Any]) -> "_Operation":
        return _Operation(operation, self.durability)

    def config_for_tool(self, operation: object, *, tool: object | None, tool_name: str) -> Any:
        return {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


class _Operation(durable.BoundDurableOperation[Any, Any, Any]):
    """One kind of thing that an agent does, as the call of the context that suits it."""

    def __init__(self, operation: durable.DurableOperation[Any, Any, Any], durability: JitneyDurability[Any]) -> None:
        self._operation = operation
        self._durability = durability

    @property
    def operation(self) -> durable.DurableOperation[Any, Any, Any]:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        operation, recording = self._operation, self._durability.recording

        async def run() -> Any:
            with durable.durable_unit_scope():
                return operation.result_codec.dump(await operation.handler(params))

        match id := operation.operation_id:
            case durable.ModelRequestId():
                asked = params.model_request_parameters
                recording.check_hosted(tool.kind for tool in asked.native_tools)
                is_text = asked.output_object is None
                recorded = await self._ask(id.model_name, params.messages, run, _text_of if is_text else None)
            case durable.ModelCompactMessagesId():
                recorded = await self._ask(id.model_name, params.request_context.messages, run, None)
            case durable.ToolsetCallToolId():
                if recording.effect_of(params.name) == "delegate":
                    return await operation.handler(params)
                recorded = await _call(
                    recording, params.name, params.tool_args, params.ctx, run, id.toolset_kind == "function"
                )
            case durable.CapabilityOperationId():
                about = params.call if isinstance(params, durable.WorkspaceCallParams) else params.arguments
                key = hashlib.sha256(json.dumps(_stable(plain(about)), sort_keys=True).encode()).hexdigest()
                recorded = await recording.tool(f"{id.capability_id}.{id.operation}", {}, run, key=key)
            case _:  # Listing tools, checking arguments, counting tokens and handling events change nothing.
                name = durable.JournalOperationNamer(self._durability.name).operation_name(id)
                key = getattr(getattr(params, "ctx", None), "tool_call_id", None) or ""
                recorded = await recording.tool(name, {}, run, key=key, effect="read")
        return operation.result_codec.load(recorded)

    async def _ask(
        self, model: str, messages: object, run: Callable[[], Awaitable[Any]], text_of: Callable[[Any], str] | None
    ) -> Any:
        async def ask(say: Say) -> ModelReply:
            token = _say.set(say)
            try:
                recorded = await run()
            finally:
                _say.reset(token)
            response = _response_in(recorded)
            return ModelReply(
                recorded,
                input_tokens=response.usage.input_tokens,
                output_tokens=response.usage.output_tokens,
                cached_tokens=response.usage.cache_read_tokens,
                model=response.model_name or "",
            )

        history = plain(messages)
        parts = [part for message in history for part in message["parts"]]
        system = [part["content"] for part in parts if part["part_kind"] == "system-prompt"]
        return await self._durability.recording.model(
            model,
            ask,
            prompt=[self._durability.name, _stable([part for part in parts if part["part_kind"] != "system-prompt"])],
            instructions=[system, history[-1].get("instructions")],
            text_of=text_of,
        )


@dataclass
class _RecordedToolset(WrapperToolset[Any]):
    durability: JitneyDurability[Any]

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any) -> Any:
        recording = self.durability.recording

        def run() -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        if _delegates(recording, tool.tool_def):
            return await run()

        async def encoded() -> Any:
            with durable.durable_unit_scope():
                return durable.JSON_CODEC.dump(durable.CallToolResult, await wrap_tool_call_result(run()))

        is_function = isinstance(self.wrapped, FunctionToolset)
        recorded = await _call(recording, name, tool_args, ctx, encoded, is_function)
        return unwrap_tool_call_result(durable.JSON_CODEC.load(durable.CallToolResult, recorded))


async def _call(
    recording: Recording,
    name: str,
    arguments: dict[str, Any],
    ctx: RunContext[Any],
    run: Callable[[], Awaitable[Any]],
    is_function: bool,
) -> Any:
    """A plain result is recorded as itself, so that the journal shows it and a person can give one in its place."""

    async def call() -> Any:
        outcome = await run()
        kind, more = outcome["kind"], outcome.keys() - {"kind", "result"}
        # The model would try again. A function may ask for that itself, but a server's error or a timeout does not
        # show that nothing was done.
        is_failed_write = kind in ("model_retry", "tool_failed") and recording.effect_of(name) == "write"
        if is_failed_write and (not is_function or outcome["message"].startswith("Timed out after")):
            raise RuntimeError(outcome["message"])
        is_plain = kind == "tool_return" and not any(outcome[field] for field in more)
        return outcome["result"] if is_plain and not _is_wrapped(outcome["result"]) else {_WRAPPED: outcome}

    if executing := _executing.get():
        arguments = _shown(arguments, *executing)
    recorded = await recording.tool(name, arguments, call, key=ctx.tool_call_id or "", shared=ctx.deps)
    return recorded[_WRAPPED] if _is_wrapped(recorded) else {"kind": "tool_return", "result": recorded}


def _shown(checked: dict[str, Any], call: ToolCallPart, tool: ToolDefinition | None) -> dict[str, Any]:
    return shown_arguments(checked, call.args_as_dict(), tool.parameters_json_schema if tool else {})


def _delegates(recording: Recording, tool: ToolDefinition) -> bool:
    return recording.effect_of(tool.name) == "delegate" or tool.durable is False


async def _spoken(events: AsyncIterable[AgentStreamEvent]) -> AsyncIterable[AgentStreamEvent]:
    say = _say.get()
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                if say:
                    await say(text)
        yield event


def _response_in(recorded: Any) -> ModelResponse:
    """A stream's response may be recorded together with its mode of output."""
    response: ModelResponse = durable.JSON_CODEC.load(ModelResponse, recorded.get("response", recorded))
    return response


def _text_of(recorded: Any) -> str:
    return "".join(part.content for part in _response_in(recorded).parts if isinstance(part, TextPart))


def _is_wrapped(value: Any) -> bool:
    return isinstance(value, dict) and _WRAPPED in value


def _stable(value: Any) -> Any:
    """Without the stamps that pydantic-ai puts on messages and their parts."""
    if isinstance(value, dict):
        is_message = "part_kind" in value or "parts" in value
        return {key: _stable(it) for key, it in value.items() if not (is_message and key in _DIFFERS_ON_REPLAY)}
    return [_stable(item) for item in value] if isinstance(value, list) else value

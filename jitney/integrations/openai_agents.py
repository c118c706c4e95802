"""The OpenAI Agents SDK: inside `with durable(ctx):`, every `Runner` call is recorded.

The SDK reaches further agents by itself, through hand-offs, guardrails and `as_tool`. All those runs pass through its
default runner, so that is replaced by one which gives them recording copies of their agents. Outside the block it
changes nothing.
"""

import copy
import dataclasses
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    RunConfig,
    RunState,
    Usage,
    handoff,
)
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.tool import (
    ValidToolOutputPydanticModels,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
)
from pydantic_core import to_jsonable_python

from jitney import Context, DefinitionError, JitneyError, ModelReply, ToolError
from jitney.integrations.arguments import shown_arguments
from jitney.integrations.recording import Declaration, Denied, Recording, Say

__all__ = ["durable"]

_recording: ContextVar[Recording] = ContextVar("recording")
_tracing: ContextVar[bool] = ContextVar("tracing")


@contextmanager
def durable(
    ctx: Context, tools: Mapping[str, Declaration] | None = None, *, stream: bool = True, tracing: bool = False
) -> Iterator[None]:
    """`tools` declares tools by name, and any other is a write.

    The SDK's tracing sends prompts and results to OpenAI, and would do so again at each replay. So it is off, unless
    `tracing` leaves it as it is configured.
    """
    if not isinstance(runner := get_default_agent_runner(), _Runner):
        set_default_agent_runner(_Runner(runner))
    tokens = _recording.set(Recording(ctx, tools, stream)), _tracing.set(tracing)
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, JitneyError):  # The SDK wraps what a tool raises, and its code is lost.
            cause = cause.__cause__
        if cause and cause is not error:
            raise cause from None
        raise
    finally:
        _recording.reset(tokens[0])
        _tracing.reset(tokens[1])


class _Runner(AgentRunner):
    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        agent, options = _prepared(starting_agent, input, options)
        return await self._inner.run(agent, input, **options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        agent, options = _prepared(starting_agent, input, options)
        return self._inner.run_sync(agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        agent, options = _prepared(starting_agent, input, options)
        return self._inner.run_streamed(agent, input, **options)


def _prepared(agent: Agent[Any], input: object, options: dict[str, Any]) -> tuple[Agent[Any], dict[str, Any]]:
    if _recording.get(None) is None:
        return agent, options
    if isinstance(input, RunState):
        raise DefinitionError("A RunState cannot be resumed in a step. Give the input, and Jitney resumes the run.")
    given = options.get("run_config") or {}
    config = RunConfig(**given) if isinstance(given, dict) else copy.copy(given)
    config.tracing_disabled = config.tracing_disabled or not _tracing.get()
    config.model = _recorded_model(config.model)
    config.model_provider = _Provider(config.model_provider)
    session = options.get("session")
    return _recorded_agent(agent, {}), options | {"run_config": config, "session": session and _Session(session)}


def _recorded_agent(agent: Agent[Any], copies: dict[int, tuple[Agent[Any], Agent[Any]]]) -> Agent[Any]:
    """`copies` keeps each original too, so that its id is not used again."""
    if id(agent) in copies:
        return copies[id(agent)][1]
    recorded, lister = copy.copy(agent), copy.copy(agent)
    lister.mcp_servers = list(map(_strict_server, agent.mcp_servers))
    copies[id(agent)] = agent, recorded

    async def get_all_tools(run_context: Any) -> list[Any]:
        tools = await lister.get_all_tools(run_context)
        return [
            _Invoker(tool).tool if _is_unrecorded(tool) and isinstance(tool, FunctionTool) else tool for tool in tools
        ]

    async def hand_off(original: Handoff[Any, Any], run_context: Any, arguments: str) -> Agent[Any]:
        return _recorded_agent(await original.on_invoke_handoff(run_context, arguments), copies)

    recorded.model = _recorded_model(agent.model)
    recorded.get_all_tools = get_all_tools  # type: ignore[method-assign]
    recorded.handoffs = []
    for target in agent.handoffs:
        original = target if isinstance(target, Handoff) else handoff(target)
        recorded.handoffs.append(way := copy.copy(original))
        way.on_invoke_handoff = partial(hand_off, original)
    return recorded


def _strict_server(server: Any) -> Any:
    """The SDK takes an MCP server's error for a result. But it does not show that a write did nothing."""

    async def call_tool(name: str, *arguments: Any, **keywords: Any) -> Any:
        result = await server.call_tool(name, *arguments, **keywords)
        if result.is_error and _recording.get().effect_of(name) == "write":
            raise RuntimeError(" ".join(part.text for part in result.content if part.type == "text"))
        return result

    strict = copy.copy(server)
    strict.call_tool = call_tool
    return strict


def _recorded_model(model: Any) -> Any:
    """A name is left for the provider, since the SDK chooses default settings by it."""
    return _Model(model) if isinstance(model, Model) and not isinstance(model, _Model) else model


def _is_unrecorded(tool: object) -> bool:
    return not isinstance(getattr(tool, "on_invoke_tool", None), _Invoker)


@dataclasses.dataclass
class _Provider(ModelProvider):
    inner: ModelProvider

    def get_model(self, model_name: str | None) -> Model:
        model: Model = _recorded_model(self.inner.get_model(model_name))
        return model


class _Model(Model):
    def __init__(self, inner: Model) -> None:
        self._inner = inner
        self.model = str(getattr(inner, "model", type(inner).__name__))
        for method in (
            "get_default_model_settings",
            "get_retry_advice",
            "_get_request_settings",
            "_cleanup_on_run_end",
        ):
            setattr(self, method, getattr(inner, method))

    async def get_response(self, *arguments: Any, **keywords: Any) -> ModelResponse:
        response = await self._response(*arguments, **keywords)
        usage = Usage(requests=1, **(dict(response.usage) if response.usage else {}))
        return ModelResponse(response.output, usage, response.id)

    async def stream_response(self, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        """The events are made from the recorded reply, so that a replay gives the same ones."""
        response = await self._response(*arguments, **keywords)
        for index, item in enumerate(response.output):
            place: dict[str, Any] = {"output_index": index, "sequence_number": index}
            for number, part in enumerate(item.content if item.type == "message" else ()):
                if part.type == "output_text":
                    place |= {"item_id": item.id, "content_index": number}
                    yield ResponseTextDeltaEvent(
                        type="response.output_text.delta", delta=part.text, logprobs=[], **place
                    )
            yield ResponseOutputItemDoneEvent.construct(type="response.output_item.done", item=item, **place)
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=len(response.output))

    async def _response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Any],
        output_schema: Any,
        handoffs: list[Any],
        tracing: Any,
        **more: Any,
    ) -> Response:
        recording = _recording.get()
        recording.check_hosted(tool.name for tool in tools if _is_unrecorded(tool))
        is_text = output_schema is None or output_schema.is_plain_text()
        is_live = is_text and recording.streams
        if is_live and model_settings.include_usage is None:  # Otherwise only OpenAI's own streams have counts.
            model_settings = model_settings.resolve(ModelSettings(include_usage=True))
        request = system_instructions, input, model_settings, tools, output_schema, handoffs, tracing

        async def ask(say: Say) -> ModelReply:
            reply: Any
            if is_live:
                reply = await _spoken(self._inner.stream_response(*request, **more), say)
                id = None if reply.id == "__fake_id__" else reply.id
            else:
                reply = await self._inner.get_response(*request, **more)
                id = reply.response_id
            usage = reply.usage or Usage()
            counts = ("input_tokens", "output_tokens", "total_tokens", "input_tokens_details", "output_tokens_details")
            output = [item.model_dump(mode="json", by_alias=True, exclude_unset=True) for item in reply.output]
            return ModelReply(
                {"id": id, "output": output, "usage": to_jsonable_python({it: getattr(usage, it) for it in counts})},
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=getattr(usage.input_tokens_details, "cached_tokens", 0) or 0,
            )

        prompt = [input, more.get("previous_response_id"), output_schema and output_schema.name()]
        recorded = await recording.model(
            self.model,
            ask,
            prompt=[*prompt, sorted(tool.name for tool in tools)],
            instructions=system_instructions,
            text_of=(lambda recorded: Response.construct(**recorded).output_text) if is_text else None,
        )
        return Response.construct(**recorded)


async def _spoken(events: AsyncIterator[Any], say: Say) -> Response:
    response, items = None, []
    async for event in events:
        if event.type == "response.output_text.delta":
            await say(event.delta)
        elif event.type == "response.output_item.done":
            items.append(event.item)
        elif isinstance(event, ResponseCompletedEvent):
            response = event.response
    if response is None:
        raise ModelBehaviorError("The model's stream ended before its reply was complete.")
    response.output = response.output or items
    return response


class _Invoker:
    """Takes the place of a tool's `on_invoke_tool`, in the copy `tool`."""

    def __init__(self, original: FunctionTool) -> None:
        self._original = original
        # The SDK turns an exception into text for the model, which would then try a write again.
        self._raising = set_function_tool_failure_error_function(copy.copy(original), None)
        self.tool = copy.copy(self._raising)
        self.tool.on_invoke_tool, self.tool.needs_approval = self, False
        self._delegates = original._is_agent_tool or _recording.get().effect_of(original.name) == "delegate"
        if not self._delegates:
            self.tool.timeout_seconds = None

    async def __call__(self, context: ToolContext[Any], input: str) -> Any:
        try:
            return await self._invoke(context, input)
        except Denied as denied:
            return str(denied)
        except Exception as error:
            stops_the_step = isinstance(error, JitneyError) and not isinstance(error, ToolError)
            if stops_the_step or _recording.get().is_unrecorded(error):
                raise
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._original, context=context, error=error
            )
            if told is None:
                raise
            return told

    async def _invoke(self, context: ToolContext[Any], input: str) -> Any:
        recording, tool, key = _recording.get(), self._original, context.tool_call_id
        if not isinstance(arguments := json.loads(input or "{}"), dict):
            raise ModelBehaviorError(f"The arguments of {tool.name} must be a JSON object.")
        prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
        if prepared := prepare and prepare(input, tool.name):
            # Bad arguments fail here, before anyone is asked or any write has begun.
            checked, names = prepared.owner(input, tool.name), tool.params_json_schema.get("properties", {})
            if len(checked.args) + len(checked.kwargs) == len(names):  # Otherwise the function takes *args or **kwargs.
                named = dict(zip(names, checked.args, strict=False)) | checked.kwargs
                arguments = shown_arguments(named, arguments, tool.params_json_schema)
        needs_approval = (await evaluate_function_tool_approval(tool, context, input, key)).outcome != "invoke"
        run = partial(self._raising.on_invoke_tool, context, input)
        if self._delegates:
            await recording.approve(tool.name, arguments, key=key, always=needs_approval)
            return await recording.delegate(run)

        async def call() -> Any:
            return _as_json(await run())

        own = {"needs_approval": needs_approval, "timeout": tool.timeout_seconds}
        given = {name: it for name, it in own.items() if it}
        return await recording.tool(tool.name, arguments, call, key=key, shared=context.context, **given)


def _as_json(result: object) -> Any:
    """The SDK also takes a picture or a file as a dict, if that has no empty fields."""
    parts = result if isinstance(result, list | tuple) else [result]
    if parts and all(isinstance(part, ValidToolOutputPydanticModels) for part in parts):
        return to_jsonable_python(result, exclude_none=True)
    return to_jsonable_python(result, fallback=str)


class _Session:
    """A replay must read the history as it was, and must not add to it again."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self.session_id = inner.session_id
        self.session_settings = getattr(inner, "session_settings", None)

    async def get_items(self, limit: int | None = None) -> Any:
        return await self._record("get_items", "read", limit=limit)

    async def add_items(self, items: list[Any]) -> None:
        await self._record("add_items", "write", items=items)

    async def pop_item(self) -> Any:
        return await self._record("pop_item", "write")

    async def clear_session(self) -> None:
        await self._record("clear_session", "write")

    async def _record(self, method: str, effect: str, **arguments: Any) -> Any:
        run = partial(getattr(self._inner, method), **arguments)
        return await _recording.get().tool(f"session.{method}", arguments, run, key=self.session_id, effect=effect)

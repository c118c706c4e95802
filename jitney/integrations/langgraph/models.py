"""What `durable` adds to a chat model's class."""

from copy import deepcopy
from functools import partial
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, ChatResult

from jitney import ModelReply
from jitney.integrations.langgraph.graph_run import current_run, running
from jitney.integrations.recording import Say, plain


class RecordedModel:
    def _streaming_disabled(self, **options: Any) -> bool:
        """In a run, this sends every way of calling the model to `_generate` or `_agenerate`."""
        return current_run() is not None or super()._streaming_disabled(**options)  # type: ignore[misc]

    def _generate(self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        if state := current_run():
            return state.block_on(self._agenerate(messages, stop, run_manager, **options))
        return super()._generate(messages, stop, run_manager, **options)  # type: ignore[misc]

    async def _agenerate(
        self: Any, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        if (state := current_run()) is None:
            return await super()._agenerate(messages, stop, run_manager, **options)  # type: ignore[misc]
        recording = state.recording
        recording.check_hosted(
            _hosted(options.get("tools") or (), options.get("mcp_servers") or getattr(self, "mcp_servers", None))
        )
        is_text = not ("response_format" in options or "nostream" in (run_manager.tags if run_manager else ()))

        async def ask(say: Say) -> ModelReply:
            with running(None):
                result = await _reply(self, messages, stop, options, say if is_text and recording.streams else None)
            usage = getattr(result.generations[0].message, "usage_metadata", None) or {}
            replies = [
                {"message": message_to_dict(it.message), "info": it.generation_info} for it in result.generations
            ]
            return ModelReply(
                plain(replies),
                input_tokens=usage.get("input_tokens", 0),
                output_tokens=usage.get("output_tokens", 0),
                cached_tokens=usage.get("input_token_details", {}).get("cache_read", 0),
            )

        said = [[it.type, it.content, getattr(it, "tool_calls", None)] for it in messages if it.type != "system"]
        form = options.get("response_format")
        system = [it.content for it in messages if it.type == "system"]
        instructions = [system, options.get("tools"), getattr(form, "__name__", form)]
        prompt = [state.node_path(), said]
        name = self._get_ls_params().get("ls_model_name") or self._llm_type
        text_of = (lambda replies: str(_result_in(replies).generations[0].message.text)) if is_text else None
        record = partial(recording.model, name, ask, prompt=prompt, instructions=instructions, text_of=text_of)
        return _result_in(await state.once_per_node([name, prompt], record))


async def _reply(model: Any, messages: list[BaseMessage], stop: Any, options: dict[str, Any], say: Say | None) -> Any:
    if not (say and model._should_stream(async_api=True, **{"stream": True} | options)):
        return await model._agenerate(messages, stop, **options)
    if getattr(model, "stream_usage", False) is None:  # Otherwise only OpenAI's own streams have counts.
        model = model.model_copy(update={"stream_usage": True})
    chunks = []
    async for chunk in model._astream(messages, stop, **options):
        chunks.append(chunk)
        await say(chunk.text)
    model._raise_if_stream_incomplete(chunks)
    return generate_from_stream(iter(chunks))


def _result_in(replies: list[dict[str, Any]]) -> ChatResult:
    messages = messages_from_dict([deepcopy(reply["message"]) for reply in replies])
    generations = zip(messages, (reply["info"] for reply in replies), strict=True)
    return ChatResult(generations=[ChatGeneration(message=it, generation_info=info) for it, info in generations])


def _hosted(tools: Any, mcp_servers: Any) -> list[str]:
    """In the providers' formats, a function has a schema. What has none is the provider's own."""
    schemas = {"function", "parameters", "input_schema", "function_declarations", "toolSpec"}
    own = [tool for tool in tools if isinstance(tool, dict) and tool and not schemas & tool.keys()]
    return [
        it.get("name") or it.get("server_label") or it.get("type") or min(it) for it in [*own, *(mcp_servers or ())]
    ]

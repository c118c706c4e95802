"""A prompt as pydantic-ai's messages, with the reasoning state that a provider wants back.

That state is thinking blocks, signatures and encrypted items. It is recorded with the reply as the list of the reply's
parts, in their order, less the text and the arguments. Only the model that wrote it is given it again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Discriminator, TypeAdapter
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import Model

from jitney_core.models.exchange import Message, Prompt, Reasoning

_Part = TextPart | ThinkingPart | ToolCallPart
_PARTS = TypeAdapter(list[Annotated[_Part, Discriminator("part_kind")]])


def reasoning_of(response: ModelResponse, model: Model) -> Reasoning | None:
    parts: list[_Part] = []
    for part in response.parts:
        if isinstance(part, TextPart):
            parts.append(replace(part, content=""))
        elif isinstance(part, ToolCallPart):
            parts.append(replace(part, args=None))
        elif isinstance(part, ThinkingPart):
            parts.append(part)
    if not any(isinstance(part, ThinkingPart) or part.provider_details for part in parts):
        return None
    return Reasoning(_author(model), _PARTS.dump_python(parts, mode="json", exclude_none=True))


def history_of(prompt: Prompt, model: Model) -> Iterator[ModelMessage]:
    asked: list[ModelRequestPart] = [SystemPromptPart(prompt.system)] if prompt.system else []
    sent_ids: dict[str, str] = {}
    for message in prompt.messages:
        if message.role == "user" and asked and isinstance(last := asked[-1], UserPromptPart):
            last.content = _joined(last.content, _content(message))  # Many chat templates insist that roles alternate.
        elif message.role == "user":
            asked.append(UserPromptPart(_content(message)))
        elif message.role == "tool":
            [action] = message.actions
            asked.append(ToolReturnPart(action.name, message.text, sent_ids[action.id]))
        else:
            yield ModelRequest(asked)
            asked = []
            parts = list(_turn(message, model, sent_ids))
            yield ModelResponse(parts, model_name=model.model_name, provider_name=model.system)
    yield ModelRequest(asked)


def _content(message: Message) -> str | list[UserContent]:
    shown = [BinaryContent(file.data, media_type=file.media_type) for file in message.files]
    return [message.text, *shown] if shown else message.text


def _joined(first: str | Sequence[UserContent], second: str | Sequence[UserContent]) -> str | list[UserContent]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [part for content in (first, second) for part in ([content] if isinstance(content, str) else content)]


def _turn(message: Message, model: Model, sent_ids: dict[str, str]) -> Iterator[ModelResponsePart]:
    """The message's text and calls, in the places that they had among the reasoning."""
    reasoning, text, actions = message.reasoning, message.text, list(message.actions)
    parts = _PARTS.validate_python(reasoning.parts) if reasoning and reasoning.author == _author(model) else []
    for part in parts:
        if isinstance(part, ThinkingPart):
            yield part
        elif isinstance(part, TextPart) and text:
            yield replace(part, content=text)
            text = ""
        elif isinstance(part, ToolCallPart) and actions:
            action = actions.pop(0)
            # The state may refer to the provider's id for the call. Ours stands in where a model has reused one.
            sent_ids[action.id] = id = action.id if part.tool_call_id in sent_ids.values() else part.tool_call_id
            yield replace(part, tool_name=action.name, args=action.arguments, tool_call_id=id)
    if text:
        yield TextPart(text)
    for action in actions:
        sent_ids[action.id] = action.id
        yield ToolCallPart(action.name, action.arguments, action.id)


def _author(model: Model) -> str:
    return f"{model.system}:{model.model_name}"

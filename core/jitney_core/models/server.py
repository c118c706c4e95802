"""One request to one model, through pydantic-ai. Importing this takes seconds, and needs the `models` extra."""

import asyncio
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import structs
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.models.emulation import without_native_tools
from jitney_core.models.exchange import CONTEXT_LENGTH, Action, Completion, ModelError, Prompt, Setback
from jitney_core.models.keys import OWN_URLS, is_providers_own, key_for
from jitney_core.models.prices import Prices
from jitney_core.models.reasoning import split_reasoning
from jitney_core.models.tokens import prompt_tokens
from jitney_core.settings.models import ModelSettings
from jitney_core.text.tokens import count_tokens

_TOO_LONG = re.compile(r"context[ _](length|window|size)|prompt is too long|maximum model length", re.IGNORECASE)
_OPTIONAL = {
    "temperature": re.compile(r"temperature"),
    "output": re.compile(r"response_format|json_schema|grammar", re.IGNORECASE),
    "tools": re.compile(r"not support(ed)?\W+(\w+ )?tool|tool[_ ]choice\W+requires|tools\W+(param|\w+ not supported)"),
    "max_tokens": re.compile(r"max_completion_tokens"),
    "cache": re.compile(r"cache_control"),
}
"""What a server may refuse and a request can do without, and how the refusal reads."""

_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_LONGEST_BOUND = 100
_FINISHES: dict[str | None, Literal["done", "cut_off", "refused"]] = {"length": "cut_off", "content_filter": "refused"}


class Server:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self._settings = settings
        self._key = key_for(name, settings)
        self._left_out = {"temperature"} if settings.provider == "anthropic" else set()  # Its API no longer takes one.
        self._client, self._model = _connect(settings, self._key.value or "none")
        self.prices = Prices(settings, self._model)

    async def close(self) -> None:
        await self._client.close()

    async def complete(self, prompt: Prompt, max_tokens: int) -> Completion:
        """Raises `Setback` if trying again may help, and `ModelError` if it cannot."""
        if "tools" in self._left_out or not self._settings.native_tools:
            prompt = without_native_tools(prompt)
        options, parameters = self._options(prompt, max_tokens), self._parameters(prompt)
        sent = {name for name in _OPTIONAL if name not in self._left_out and getattr(prompt, name, True) is not None}
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                response = await model_request(
                    self._model,
                    list(_history(prompt)),
                    model_settings=options,
                    model_request_parameters=parameters,
                    instrument=False,
                )
        except TimeoutError:
            raise Setback(f"no reply in {self._settings.timeout_seconds:g} s") from None
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._explain(error, sent) from None
        return self._completion(prompt, response)

    def _options(self, prompt: Prompt, max_tokens: int) -> Any:
        options: dict[str, Any] = {"max_tokens": max_tokens, "timeout": self._settings.timeout_seconds}
        if self._settings.provider == "anthropic":
            options["anthropic_cache_instructions"] = "cache" not in self._left_out
        elif not is_providers_own(self._settings) and "max_tokens" not in self._left_out:
            # OpenAI renamed it, and servers that know only the old name would write without a limit.
            options["extra_body"] = {"max_tokens": options.pop("max_tokens")}
        if prompt.temperature is not None and "temperature" not in self._left_out:
            options["temperature"] = prompt.temperature
        return options

    def _parameters(self, prompt: Prompt) -> ModelRequestParameters:
        if prompt.tools:
            tools = [
                ToolDefinition(
                    name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
                )
                for tool in prompt.tools
            ]
            return ModelRequestParameters(function_tools=tools)
        schema = prompt.output or {}
        can_hold = self._settings.provider == "openai" and "output" not in self._left_out
        if can_hold and (schema.get("type") == "object" or "anyOf" in schema):
            output = OutputObjectDefinition(json_schema=_without_long_bounds(schema), name="reply", strict=False)
            return ModelRequestParameters(output_mode="native", output_object=output)
        return ModelRequestParameters()

    def _explain(self, error: Exception, sent: set[str]) -> Exception:
        name, status = self._name, getattr(error, "status_code", None)
        said = f"HTTP {status}: {_message_in(getattr(error, 'body', None))}" if status else str(error)
        said = shorten(" ".join(self._key.mask(said).split()), 500).rstrip(".")
        if status in (401, 403):  # Its text is left out, since some servers quote part of the key.
            return ModelError(
                f"Model {name!r} refused the key: HTTP {status}. Check {self._key.origin}.", code="bad_key"
            )
        if status != 429 and (
            status == 413 or isinstance(error, exceptions.ModelContextWindowExceededError) or _TOO_LONG.search(said)
        ):
            return ModelError(f"The prompt is too long for model {name!r}. {said}.", code=CONTEXT_LENGTH)
        if status in (400, 422, 500):
            for option, refusal in _OPTIONAL.items():
                if option in sent and refusal.search(said):
                    self._left_out.add(option)
                    return Setback(said, mended=True)
        if status:
            passing = status in (408, 409, 429) or status >= 500
        else:
            passing = not isinstance(error, exceptions.ModelRequestRejectedError | exceptions.UserError)
        if passing and not isinstance(error, exceptions.ModelQuotaExceededError):
            return Setback(said, retry_after_seconds=getattr(error, "retry_after", None))
        advice = f" Check models.{name}.name and models.{name}.url." if status == 404 else ""
        return ModelError(f"Model {name!r} refused the request. {said}.{advice}", code="model_error")

    def _completion(self, prompt: Prompt, response: messages.ModelResponse) -> Completion:
        text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
        actions = [Action(_sendable(call.tool_name), _sendable(call.args or {})) for call in response.tool_calls]
        said = split_reasoning(text)
        completion = Completion(_sendable(said.text), actions, _FINISHES.get(response.finish_reason, "done"))
        if said.unfinished and completion.finish == "done":
            completion.finish, completion.actions = "cut_off", []
        read, written = response.usage.input_tokens, response.usage.output_tokens
        if not (read and written):  # A budget must run out even on a server that does not count.
            read = read or prompt_tokens(prompt)
            written = written or count_tokens(f"{response.thinking or ''}{text}{actions or ''}")
            completion.details["estimated"] = True
        if self._left_out:
            completion.details["left_out"] = sorted(self._left_out)
        return structs.replace(completion, usage=self.prices.usage_of(response, read, written), model=self._name)


def _connect(settings: ModelSettings, key: str) -> tuple[Any, Model]:
    """The SDKs would retry by themselves, past the rate limit and out of the journal's sight."""
    url = settings.url or OWN_URLS[settings.provider]
    if settings.provider == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(api_key=key, base_url=url.rstrip("/").removesuffix("/v1"), max_retries=0)
        return anthropic, AnthropicModel(settings.name, provider=AnthropicProvider(anthropic_client=anthropic))

    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles import ModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from jitney_core.models.compatibility import make_lenient

    openai = AsyncOpenAI(api_key=key, base_url=url, max_retries=0)
    make_lenient(openai, settings.name)
    # Schemas go as they are: the model should see the contract that its calls are checked against.
    profile = ModelProfile(
        supports_json_schema_output=True, json_schema_transformer=None, thinking_tags=("<earlier>", "</earlier>")
    )
    return openai, OpenAIChatModel(settings.name, provider=OpenAIProvider(openai_client=openai), profile=profile)


def _history(prompt: Prompt) -> Iterator[messages.ModelMessage]:
    asked: list[messages.ModelRequestPart] = [messages.SystemPromptPart(prompt.system)] if prompt.system else []
    for message in prompt.messages:
        if message.role == "user" and asked and isinstance(last := asked[-1], messages.UserPromptPart):
            last.content = f"{last.content}\n\n{message.text}"  # Many chat templates insist that roles alternate.
        elif message.role == "user":
            asked.append(messages.UserPromptPart(message.text))
        elif message.role == "tool":
            asked.append(messages.ToolReturnPart(message.actions[0].name, message.text, message.actions[0].id))
        else:
            yield messages.ModelRequest(asked)
            asked = []
            calls = [messages.ToolCallPart(action.name, action.arguments, action.id) for action in message.actions]
            yield messages.ModelResponse([messages.TextPart(message.text), *calls] if message.text else calls)
    yield messages.ModelRequest(asked)


def _without_long_bounds(schema: Any) -> Any:
    """llama.cpp spells a bound out as that many repeats, and gives up on the whole schema if they are too many."""
    if isinstance(schema, list):
        return list(map(_without_long_bounds, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_long_bounds(value)
        for key, value in schema.items()
        if not (key in _BOUNDS and isinstance(value, int) and value > _LONGEST_BOUND)
    }


def _message_in(body: object) -> object:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return body


def _sendable(written: Any) -> Any:
    """A reply that has been paid for must be recordable, whatever it holds."""
    try:
        return values.to_json(written)
    except ValueError:
        return shorten(str(written), 1_000_000)

"""One model's server: what a request asks of it, and what is learned from its replies and refusals."""

import asyncio
import re
from functools import partial
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from jitney_core.models.client import dialect
from jitney_core.models.client.connection import connect
from jitney_core.models.client.emulation import as_transcript, without_native_tools
from jitney_core.models.client.messages import history_of, reasoning_of
from jitney_core.models.client.prices import Prices
from jitney_core.models.client.refusals import ServerError
from jitney_core.models.client.replies import ResponseReader
from jitney_core.models.client.streaming import ReplyStream
from jitney_core.models.exchange import (
    CONTEXT_LENGTH,
    FILES_REFUSED,
    Completion,
    Draft,
    ModelError,
    Offer,
    Prompt,
    PromptRefused,
    RequestFailed,
    Workarounds,
    prompt_tokens,
)
from jitney_core.models.reasoning import ReasoningFilter
from jitney_core.settings.models import ModelSettings
from jitney_core.tasks.calls import Usage
from jitney_core.text.tokens import count_tokens

REASONING_TOKENS = 25_000
_LEAST_REASONING_TOKENS = 1_000
_ENCRYPTED = "openai_supports_encrypted_reasoning_content"
_LEAST_LIMIT = 16
"""The Responses API takes no lower one."""
_ALWAYS_REASONS = re.compile(r"(?<![a-z])r1\b|qwq|think|reason", re.IGNORECASE)


class Server:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self._settings = settings
        self._connection = connect(name, settings)
        self._model = self._connection.model
        self._profile: dict[str, Any] = dict(self._model.profile)
        self.prices = Prices(settings, self._model)
        self._reasons = any(map(self._profile.get, ("thinking_enabled_by_default", "thinking_always_enabled")))
        # Anthropic's API no longer takes a temperature, and nor do most models while they reason.
        self._left_out = {"temperature"} if self._reasons or self._model.system == "anthropic" else set()
        self._most_reasoning = REASONING_TOKENS if settings.reasoning_tokens is None else settings.reasoning_tokens
        self._reasons |= settings.reasoning_tokens is not None
        reasons_first = bool(settings.reasoning_tokens or _ALWAYS_REASONS.search(settings.name))
        self._may_begin_in_reasoning = reasons_first and self._connection.is_generic
        """A chat template may open the reasoning in the prompt. This is a guess, until a reply has shown how it is."""
        self._begins_in_reasoning = False

    async def close(self) -> None:
        await self._connection.close()

    async def complete(
        self, prompt: Prompt, reply_tokens: int, workarounds: Workarounds, draft: Draft | None = None
    ) -> Completion:
        """Raises `RequestFailed` if a retry with the same `workarounds` may help, and `ModelError` if it cannot."""
        if prompt.files and not self._settings.accepts_files:
            raise self._files_refused(prompt, f"models.{self._name}.accepts_files is false.")
        if "tools" in self._left_out or not self._settings.native_tools:
            prompt = without_native_tools(prompt)
        elif workarounds.transcript:
            prompt = as_transcript(prompt)
        if self._connection.uses_responses and (self._reasons or any(it.reasoning for it in prompt.messages)):
            self._use_encrypted_reasoning()
        room = self._reasoning_room(prompt, reply_tokens, workarounds)
        options, parameters = self._options(prompt, reply_tokens + room), self._parameters(prompt)
        history, left_out = list(history_of(prompt, self._model)), set(self._left_out)
        stream = self._stream_to(draft) if draft and "stream" not in left_out else None
        request = partial(stream.request, is_generic=self._connection.is_generic) if stream else model_request
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                response = await request(
                    self._model,
                    history,
                    model_settings=options,
                    model_request_parameters=parameters,
                    instrument=False,
                )
        except TimeoutError:
            reason = f"no reply in {self._settings.timeout_seconds:g} s"
            raise RequestFailed(reason, usage=self._usage_so_far(prompt, stream)) from None
        except Exception as error:  # pydantic-ai lets some of an SDK's own through, such as missing credentials.
            refusal = ServerError.of(error, self._connection.key)
        else:
            return self._completion(prompt, response, room)
        if refusal.is_filtered:
            return Completion(finish="refused", model=self._name, details={"filtered": refusal.said})
        if refusal.is_malformed_reply:
            return self._unread_reply(prompt, refusal)
        if prompt.files and refusal.is_about_files:
            advice = f"If it takes no pictures or PDFs, set models.{self._name}.accepts_files to false."
            raise self._files_refused(prompt, f"{refusal.said}. {advice}")
        if usage := self._usage_so_far(prompt, stream):
            raise RequestFailed(f"its stream broke: {refusal.said}", usage=usage)
        if self._work_around(refusal, prompt, room, left_out if stream else left_out | {"stream"}, workarounds):
            raise RequestFailed(refusal.said, worked_around=True)
        raise self._explain(refusal)

    def _files_refused(self, prompt: Prompt, reason: str) -> PromptRefused:
        names = ", ".join(repr(file.name) for file in prompt.files[:5])
        return PromptRefused(f"Model {self._name!r} cannot be shown {names}. {reason}", code=FILES_REFUSED)

    def _stream_to(self, draft: Draft) -> ReplyStream:
        text = ReasoningFilter(draft, inside=self._begins_in_reasoning or self._may_begin_in_reasoning)
        return ReplyStream(text.add, text.hear_reasoning_apart)

    def _usage_so_far(self, prompt: Prompt, stream: ReplyStream | None) -> Usage | None:
        """A server counts tokens at the end of a stream, so those of a broken one are mostly estimated."""
        if not (stream and stream.written):
            return None
        response = stream.partial or ModelResponse([], model_name=self._settings.name, provider_name=self._model.system)
        written = max(response.usage.output_tokens, count_tokens("".join(stream.written)))
        return self.prices.usage_of(response, response.usage.input_tokens or prompt_tokens(prompt), written)

    def _use_encrypted_reasoning(self) -> None:
        """A profile goes by the model's name, which says nothing when it is a deployment's or an alias."""
        if not self._profile.get(_ENCRYPTED):
            self._profile[_ENCRYPTED] = True
            model_class: Any = type(self._model)
            self._model = model_class(self._settings.name, provider=self._connection.provider, profile=self._profile)

    def _reasoning_room(self, prompt: Prompt, reply_tokens: int, workarounds: Workarounds) -> int:
        """A server has one limit for the reasoning and the reply, so a model that reasons gets this much more."""
        if not self._reasons:
            return 0
        window = self._settings.context_tokens
        if self._settings.url is None:  # Anybody else may serve the model with a smaller window than it can have.
            window = max(window, self._profile.get("context_window") or 0)
        room = min(self._most_reasoning, window - prompt_tokens(prompt) - reply_tokens) >> workarounds.halvings
        return room if room >= (_LEAST_REASONING_TOKENS if workarounds.halvings else 0) else 0

    def _options(self, prompt: Prompt, max_tokens: int) -> Any:
        options: dict[str, Any] = {
            "max_tokens": max(max_tokens, _LEAST_LIMIT),
            "anthropic_cache_instructions": "cache" not in self._left_out,
        }
        if self._model.system != "bedrock":  # boto3 has no timeout for one request.
            options["timeout"] = self._settings.timeout_seconds
        if self._connection.uses_responses:
            options["openai_store"] = False  # Otherwise OpenAI keeps every prompt and reply.
        elif prompt.tools and self._profile.get("openai_chat_function_tools_require_reasoning_off"):
            options["thinking"] = False
        if self._connection.is_generic and "max_tokens" not in self._left_out:
            # OpenAI renamed it, and servers that know only the old name would write without a limit.
            options["extra_body"] = {"max_tokens": options.pop("max_tokens")}
        if prompt.temperature is not None and "temperature" not in self._left_out:
            options["temperature"] = prompt.temperature
        return options

    def _parameters(self, prompt: Prompt) -> ModelRequestParameters:
        if prompt.tools:
            return ModelRequestParameters(function_tools=list(map(_definition, prompt.tools)))
        schema = prompt.output or {}
        # Anthropic and Bedrock hold a reply only to a strict schema, which would allow less than the real one.
        needs_strict = self._model.system in ("anthropic", "bedrock")
        can_hold = self._profile.get("supports_json_schema_output") and not needs_strict
        if can_hold and "output" not in self._left_out and (schema.get("type") == "object" or "anyOf" in schema):
            output = OutputObjectDefinition(json_schema=dialect.for_output(schema), name="reply", strict=False)
            return ModelRequestParameters(output_mode="native", output_object=output)
        return ModelRequestParameters()

    def _completion(self, prompt: Prompt, response: ModelResponse, room: int) -> Completion:
        reader, name = ResponseReader(prompt, response), self._name
        completion = reader.completion()
        completion.model, completion.usage = name, self.prices.usage_of(response, *reader.tokens())
        if reader.prompt_was_cut:
            raise PromptRefused(
                f"Model {name!r} read {completion.usage.input_tokens:,} of about {prompt_tokens(prompt):,} tokens: "
                f"its server cut the prompt. Enlarge the server's window, and set models.{name}.context_tokens to it.",
                code=CONTEXT_LENGTH,
                usage=completion.usage,
            )
        self._reasons |= reader.shows_reasoning
        self._begins_in_reasoning |= reader.began_in_reasoning
        self._may_begin_in_reasoning &= completion.finish != "done"
        if completion.finish == "cut_off":
            limits = "max_output_tokens, reasoning_tokens and context_tokens" if self._reasons else "max_output_tokens"
            will_have_room = reader.shows_reasoning and not room
            advice = "" if will_have_room else " Be briefer."
            completion.fault = f"It was cut off at the length limit ({limits} in [models.{name}]).{advice}"
        if prompt.tools:  # Without tools, no later round has this reply as a turn.
            completion.reasoning = reasoning_of(response, self._model)
        if self._left_out:
            completion.details["left_out"] = sorted(self._left_out)
        return completion

    def _unread_reply(self, prompt: Prompt, refusal: ServerError) -> Completion:
        """The model did run, so the call counts against a budget."""
        response = ModelResponse([], model_name=self._settings.name, provider_name=self._model.system)
        usage = self.prices.usage_of(response, prompt_tokens(prompt), 0)
        fault = f"The server could not read it. {refusal.said}."
        return Completion(finish="malformed", fault=fault, usage=usage, model=self._name, details={"estimated": True})

    def _work_around(
        self, refusal: ServerError, prompt: Prompt, room: int, left_out: set[str], workarounds: Workarounds
    ) -> bool:
        """Give up something that the server refused, if the request had it. `left_out` is as it was then."""
        if refusal.is_too_long:
            workarounds.halvings += 1
            return room > 0
        refused = [
            name for name in refusal.options_refused() if name not in left_out and getattr(prompt, name, 1) is not None
        ]
        if refused:
            self._left_out.add(refused[0])
            return True
        if room and refusal.is_about_reply_limit:
            self._most_reasoning = min(self._most_reasoning, room // 2 if room >= 2 * _LEAST_REASONING_TOKENS else 0)
            return True
        has_earlier_rounds = any(it.actions for it in prompt.messages)
        if refusal.is_about_reasoning_state and has_earlier_rounds and not workarounds.transcript:
            workarounds.transcript = True
            return True
        return False

    def _explain(self, refusal: ServerError) -> Exception:
        name, said = self._name, refusal.said
        if refusal.is_bad_key:
            message = f"Model {name!r} refused the key: HTTP {refusal.status}. Check {self._connection.key.origin}."
            return ModelError(message, code="bad_key")
        if refusal.is_too_long:
            return PromptRefused(f"The prompt is too long for model {name!r}. {said}.", code=CONTEXT_LENGTH)
        if refusal.is_transient:
            return RequestFailed(said, retry_after_seconds=getattr(refusal.error, "retry_after", None))
        advice = f" Check the name, url and provider in [models.{name}]." if refusal.status == 404 else ""
        kind = PromptRefused if refusal.is_about_request else ModelError
        return kind(f"Model {name!r} refused the request. {said}.{advice}", code="model_error")


def _definition(tool: Offer) -> ToolDefinition:
    schema, rules = dialect.for_tool(tool.parameters)
    return ToolDefinition(
        name=tool.name, description=tool.description + rules, parameters_json_schema=schema, strict=False
    )

"""From a model's settings to pydantic-ai's model class, which knows the provider's format and the model's quirks."""

import inspect
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import Provider, infer_provider_class

from jitney_core.models.client.api_keys import OWN_URLS, Key, is_providers_own, key_for
from jitney_core.models.client.streaming import accept_whole_replies
from jitney_core.models.exchange import ModelError
from jitney_core.settings.models import ModelSettings

# pydantic-ai takes reasoning that is never closed for text, and drops its opening tag. Given tags that no model writes,
# it leaves the text as it came, for `split_reasoning`.
_TEXT_UNTOUCHED = ModelProfile(thinking_tags=("<earlier_reasoning>", "</earlier_reasoning>"))
_ANY_SERVER: Any = {
    "supports_json_schema_output": True,
    "json_schema_transformer": None,  # The model should see the contract that its calls are checked against.
    "openai_chat_completion_tokens_omit_reasoning": False,  # `make_lenient` has added it, for every model.
}
_RESPONSES = {"openai": "openai-responses", "azure": "azure-responses"}


@dataclass(frozen=True, slots=True)
class ModelConnection:
    model: Model
    provider: Provider[Any]
    key: Key
    is_generic: bool
    """It is some server that speaks OpenAI's chat completions, whose quirks no profile knows."""
    uses_responses: bool

    async def close(self) -> None:
        close = getattr(self.provider.client, "close", None)
        if inspect.iscoroutinefunction(close):
            await close()
        else:
            async with self.provider:  # Leaving it closes the HTTP client that it made.
                pass


def connect(name: str, settings: ModelSettings) -> ModelConnection:
    """Raises `ImportError` if the provider's SDK is not installed."""
    provider_class = infer_provider_class(settings.provider)
    key = key_for(name, settings, provider_class.credential_env_vars)
    try:
        provider = provider_class(**_arguments(provider_class, settings, key))
        api = _api(settings)
        model_class: Any = type(infer_model(f"{api}:{settings.name}", lambda _: provider))
        is_generic = api == "openai-chat" and not is_providers_own(settings)
        model = model_class(
            settings.name, provider=provider, profile=_TEXT_UNTOUCHED | (_ANY_SERVER if is_generic else {})
        )
    except UserError as error:
        raise ModelError(
            f"Model {name!r} cannot be used as it is set up. {key.mask(str(error))}", code="no_model"
        ) from None
    _stop_retrying(provider.client)
    if is_generic:
        from jitney_core.models.client.compatibility import make_lenient

        make_lenient(provider.client, settings.name)
    else:
        accept_whole_replies(provider.client)
    if not key.value and isinstance(found := getattr(provider.client, "api_key", None), str):
        key = Key(found, key.origin)  # The provider found it by itself, and errors must not show it either.
    return ModelConnection(model, provider, key, is_generic, uses_responses=api in _RESPONSES.values())


def _api(settings: ModelSettings) -> str:
    """Responses for OpenAI itself, and for a model that cannot both reason and call tools without it."""
    if settings.provider not in _RESPONSES:
        return settings.provider
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIProvider.model_profile(settings.name) or {}
    needs_it = profile.get("openai_chat_function_tools_require_reasoning_off")
    if needs_it or (settings.provider == "openai" and is_providers_own(settings)):
        return _RESPONSES[settings.provider]
    return "openai-chat" if settings.provider == "openai" else settings.provider


def _arguments(provider_class: type[Provider[Any]], settings: ModelSettings, key: Key) -> dict[str, Any]:
    takes = inspect.signature(provider_class).parameters
    # A provider that is given no key reads its usual variable, which must not go to another server.
    api_key = key.value or ("none" if provider_class.credential_env_vars else None)
    url = settings.url or OWN_URLS.get(settings.provider)
    if url is None:
        return {"api_key": api_key} if api_key else {}
    parts = urlsplit(url)
    base, query = parts._replace(query="", fragment="").geturl().rstrip("/"), dict(parse_qsl(parts.query))
    if "azure_endpoint" in takes:
        endpoint = base if base.endswith("/v1") else f"{base}/".partition("/openai/")[0]
        return {"azure_endpoint": endpoint, "api_version": query.get("api-version"), "api_key": api_key}
    if "openai_client" in takes:
        from openai import AsyncOpenAI

        return {"openai_client": AsyncOpenAI(api_key=api_key or "none", base_url=base, default_query=query)}
    if "anthropic_client" in takes:
        from anthropic import AsyncAnthropic

        client = AsyncAnthropic(api_key=api_key, base_url=base.removesuffix("/v1"), default_query=query)
        return {"anthropic_client": client}
    if query or "base_url" not in takes:
        raise UserError(f"The provider {settings.provider!r} takes no url{' with a query' if query else ''}.")
    return {"api_key": api_key, "base_url": base}


def _stop_retrying(client: Any) -> None:
    """The SDKs would retry by themselves, past the rate limit and out of the journal's sight."""
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    elif events := getattr(getattr(client, "meta", None), "events", None):  # boto3
        events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")

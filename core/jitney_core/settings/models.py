from contextlib import suppress

from pydantic import Field, SecretStr, field_validator

from jitney_core.settings.section import Section

_EXTRAS = {
    **dict.fromkeys(("openai", "openai-chat", "openai-responses", "azure", "azure-responses"), "models"),
    **dict.fromkeys(("anthropic", "deepseek", "ollama", "openrouter", "vllm"), "models"),
    **dict.fromkeys(("google", "google-cloud"), "google"),
    "bedrock": "bedrock",
    "groq": "groq",
}


class ModelSettings(Section):
    """One `[models.NAME]` table."""

    name: str = Field(min_length=1)
    """The name that the server knows."""
    provider: str = "openai"
    """One of pydantic-ai's names."""
    url: str | None = Field(default=None, pattern=r"^https?://[^/]")
    """Such as `http://localhost:8080/v1`. Unset: the provider's own API."""
    api_key: SecretStr | None = None
    """`${VARIABLE}` is read from the environment."""
    fallback: list[str] = Field(default_factory=list)
    """Other models, tried in order when this one is down."""
    native_tools: bool = True
    context_tokens: int = Field(default=32_000, ge=512)
    """A prompt and its reply together."""
    max_output_tokens: int = Field(default=4_096, ge=1)
    reasoning_tokens: int | None = Field(default=None, ge=0)
    """Allowed on top of `max_output_tokens`. Unset: 25,000, for a model that is known or seen to reason."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """For all processes together."""
    timeout_seconds: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0, le=100)
    input_price: float | None = Field(default=None, ge=0)
    """Of a million tokens. Unset: the provider's list price, where it is known."""
    output_price: float | None = Field(default=None, ge=0)

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, provider: str) -> str:
        if provider not in _EXTRAS:  # The usual ones are spared the import, which takes seconds.
            with suppress(ImportError):  # The first call says what to install.
                from pydantic_ai.providers import infer_provider_class

                try:
                    infer_provider_class(provider)
                except ValueError:
                    raise ValueError(
                        f"pydantic-ai has no provider {provider!r}. The usual ones: {', '.join(_EXTRAS)}"
                    ) from None
        return provider

    @property
    def extra(self) -> str | None:
        """The extra of Jitney's that installs the provider's SDK, if there is one."""
        return _EXTRAS.get(self.provider)

    @property
    def reply_tokens(self) -> int:
        return min(self.max_output_tokens, self.context_tokens // 4)

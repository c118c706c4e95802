from typing import Literal

from pydantic import Field, SecretStr

from jitney_core.settings.section import Section


class ModelSettings(Section):
    """One `[models.NAME]` table."""

    name: str = Field(min_length=1)
    """The name that the server knows."""
    provider: Literal["openai", "anthropic"] = "openai"
    """The wire format."""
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
    requests_per_minute: float | None = Field(default=None, gt=0)
    """For all processes together."""
    timeout_seconds: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0, le=100)
    input_price: float | None = Field(default=None, ge=0)
    """Of a million tokens. With neither price, the provider's list price is used where it is known."""
    output_price: float | None = Field(default=None, ge=0)

    @property
    def reply_tokens(self) -> int:
        return min(self.max_output_tokens, self.context_tokens // 4)

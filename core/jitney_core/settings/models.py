"""The tables that name and use models: `[models]`, `[agents]` and `[embedding]`."""

from contextlib import suppress
from typing import Any, Literal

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
    accepts_files: bool = True
    """Whether it is shown pictures and PDFs. If not, a model agent is only told of them, to pass them to tools."""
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


class BudgetSettings(Section):
    """The agent calls no model once its task, all steps together, has spent this."""

    tokens: int | None = Field(default=None, ge=1)
    money: float | None = Field(default=None, gt=0)


class GuardSettings(Section):
    enabled: bool = True
    """Off, it also stops watching for loops and progress. Limits, schemas and the list of tools always hold."""
    max_input_characters: int = Field(default=50_000, ge=1)
    refuse_input: list[str] = Field(default_factory=list)
    """CEL rules over `text` and `input`."""
    refuse_output: list[str] = Field(default_factory=list)
    """CEL rules over those and `answer`."""
    safe_reply: Any = None
    citations: bool = False


class AgentSettings(Section):
    """One `[agents.NAME]` table, or the arguments of `app.model_agent`."""

    instructions: str = Field(pattern=r"\S")
    skills: Any = None
    capacity: int = 8
    model: str = "default"
    tools: list[str] = Field(default_factory=list)
    """Names, in which `*` stands for anything."""
    handoffs: list[str] = Field(default_factory=list)
    """The agents that it may hand a conversation to."""
    ask_user: bool = True
    """In a conversation, it has a tool to ask the user a question."""
    output: dict[str, Any] | None = None
    """A JSON Schema. Unset: text."""
    verify: str | None = None
    """A CEL rule over `text`, `input` and `answer`."""
    max_rounds: int = Field(default=20, ge=1, le=1_000)
    max_seconds: float = Field(default=1_800, gt=0)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    on_limit: Literal["fail", "ask"] = "fail"
    recall: int = Field(default=5, ge=0, le=100)
    """How many memories it is shown."""
    scope: str = ""
    """Of those memories. `*` is every shared scope. Both it and "" include the task's user's own."""
    guards: GuardSettings = Field(default_factory=GuardSettings)

    @field_validator("guards", mode="before")
    @classmethod
    def _switch(cls, guards: object) -> object:
        return {"enabled": guards} if isinstance(guards, bool) else guards


class EmbeddingSettings(Section):
    """The `[embedding]` table."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    """An ONNX model: a name on Hugging Face, or a folder. With `url`, the name that the server knows."""
    url: str | None = Field(default=None, pattern=r"^https?://[^/]")
    """The base of an OpenAI-compatible API, such as `http://localhost:8080/v1`."""
    api_key: SecretStr | None = None
    supplements: bool = True
    """Whether the default model is joined by a multilingual one, and by a second English one for routing."""
    folder: str | None = None
    """Where those two are kept once built, in place of Hugging Face's cache. One that it lacks is downloaded."""

    @property
    def is_supplemented(self) -> bool:
        """A model that the user chose works alone."""
        return self.supplements and not self.url and self.model == EmbeddingSettings.model_fields["model"].default

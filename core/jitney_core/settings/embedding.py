from pydantic import Field, SecretStr

from jitney_core.settings.section import Section


class EmbeddingSettings(Section):
    """The `[embedding]` table."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    """An ONNX model: a name on Hugging Face, or a folder. With `url`, the name that the server knows."""
    url: str | None = Field(default=None, pattern=r"^https?://[^/]")
    """The base of an OpenAI-compatible API, such as `http://localhost:8080/v1`."""
    api_key: SecretStr | None = None

from jitney_core.settings.section import Section


class EmbeddingSettings(Section):
    """The `[embedding]` table."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    """An ONNX model: a name on Hugging Face, or a folder."""

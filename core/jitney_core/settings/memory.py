from typing import Self

from pydantic import Field, model_validator

from jitney_core.settings.section import Section


class MemorySettings(Section):
    """The `[memory]` table."""

    vector_weight: float = Field(default=0.7, ge=0)
    """How much of a hit's score comes from being close to the query in meaning."""
    keyword_weight: float = Field(default=0.3, ge=0)
    """How much comes from sharing its words."""

    ageing_days: float = Field(default=90, gt=0)
    """The scale on which plans and lessons lose rank."""
    min_confidence: float = Field(default=0.2, ge=0, le=1)
    """Below this, a memory is kept but not recalled."""
    keyword_url: str | None = Field(default=None, pattern=r"^https?://[^/]")
    """An OpenSearch or Elasticsearch server, in place of the keyword index in this process."""
    cross_encoder: str | None = None
    """An ONNX model that reranks hits: a name on Hugging Face, or a folder."""
    rerank_model: str | None = None
    """This and the next two name an entry of `[models]`."""
    rewrite_model: str | None = None
    summary_model: str | None = None

    @model_validator(mode="after")
    def _can_rank(self) -> Self:
        if not self.vector_weight and not self.keyword_weight:
            raise ValueError("vector_weight and keyword_weight are both 0, so nothing could be ranked; raise one")
        if self.cross_encoder and self.rerank_model:
            raise ValueError("cross_encoder and rerank_model are both set, and only one can rerank; remove one")
        return self

from typing import Self

from pydantic import Field, model_validator

from jitney_core.settings.section import Section


class MemorySettings(Section):
    """The `[memory]` table."""

    vector_weight: float = Field(0.7, ge=0)
    """How much of a hit's score comes from being close to the query in meaning."""
    keyword_weight: float = Field(0.3, ge=0)
    """How much comes from sharing its words."""

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if not self.vector_weight and not self.keyword_weight:
            raise ValueError("vector_weight and keyword_weight are both 0, so nothing could be ranked; raise one")
        return self

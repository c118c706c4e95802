from pydantic import Field

from jitney_core.settings.section import Section


class MemorySettings(Section):
    """The `[memory]` table."""

    vector_weight: float = Field(0.7, ge=0)
    keyword_weight: float = Field(0.3, ge=0)

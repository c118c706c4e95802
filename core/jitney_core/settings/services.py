"""The tables of the supervisor and of the services: `[routing]`, `[planner]`, `[rollout]`, `[memory]` and `[tools]`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from jitney_core.plans.model import Mode
from jitney_core.settings.section import Section


class RoutingSettings(Section):
    """The `[routing]` table."""

    min_confidence: float = Field(default=0.25, ge=0, le=1)
    """Below this, free text fits no playbook."""


class PlannerSettings(Section):
    """The `[planner]` table."""

    model: str = "default"
    """An entry of `[models]`. Without that entry there is no model planner."""
    enabled: bool = True
    mode: Mode = "one_shot"
    max_tasks: int = Field(default=32, ge=1)
    """How many model-planned tasks one supervisor runs at once. Others wait their turn."""
    max_rounds: int = Field(default=10, ge=1)
    """How many times one task's plan may be made or extended."""
    max_replans: int = Field(default=2, ge=0)
    unsure: Literal["refuse", "ask"] = "refuse"
    """What becomes of text that fits no playbook, when there is no model planner."""
    missing_parameter: Literal["refuse", "ask"] = "refuse"
    """What becomes of a parameter that neither the text, the conversation nor the model supplies."""
    reflect_on: Literal["nothing", "planned", "failures", "everything"] = "planned"
    """Which tasks are reflected on once they end. Each choice includes those before it."""


class RolloutSettings(Section):
    """The `[rollout]` table."""

    routes: str | None = None
    """The path of a YAML or JSON file of routes. Supervisors read it again whenever it changes."""
    pool: str = Field(default="", max_length=200)
    """A worker in a pool takes only the tasks that a route sends there."""
    low_score: float = Field(default=0.5, ge=0, le=1)
    """Feedback below this opens a review, and lowers the confidence of the memories that the task used."""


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

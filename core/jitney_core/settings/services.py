"""The tables of the supervisor and of the services: `[routing]`, `[planner]`, `[rollout]`, `[memory]` and `[tools]`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from jitney_core.plans.model import Mode
from jitney_core.settings.section import Section


class RoutingSettings(Section):
    """The `[routing]` table."""

    min_confidence: float | None = Field(default=None, ge=0, le=1)
    """Below this, free text fits no playbook. Unless it is set, it is 0.25, and more with one or two playbooks."""
    learn: bool = True
    """Whether texts whose playbook a person confirmed, refused or chose are kept, to steer their tenant's routes."""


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
    missing_parameter: Literal["refuse", "ask_user", "ask"] = "ask_user"
    """What becomes of a parameter that neither the text, the conversation nor the model supplies.

    Unless this is "refuse", a conversation's user is asked. Outside a conversation, only "ask" opens a review.
    """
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


class McpServer(Section):
    """One `[tools.mcp.NAME]` table. `${VARIABLE}` in its values is read from the environment."""

    command: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = Field(default_factory=dict)
    prefix: str = ""
    """Put before the name of each of its tools."""
    only: list[str] | None = None
    """The tools to take, by the server's own names. Unset: all."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either command = ["program", "argument"] or url = "https://host/mcp"')
        if (self.url and self.env) or (self.command and self.headers):
            raise ValueError("env goes with a command, and headers with a url")
        return self


class ToolSettings(Section):
    """The `[tools]` table."""

    timeout_seconds: float = Field(default=60, gt=0)
    """For a tool that sets no timeout of its own."""
    files: list[str] = Field(default_factory=list)
    """YAML files, folders of them, or patterns."""
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    builtin: list[Literal["calculate", "search", "query_db"]] = Field(default_factory=list)
    database: str = ""
    """The URL of the database that `query_db` reads."""
    database_tenants: list[str] = Field(default_factory=lambda: [""])
    """The tenants that `query_db` serves, each of which sees every row. "" stands for no tenant, and "*" for all."""
    max_rows: int = Field(default=1_000, ge=1)
    """Of any SQL tool's result."""
    max_waiting: int = Field(default=10_000, ge=1)
    """How many calls to one tool may wait for its limits at each instance."""
    breaker_seconds: float = Field(default=10, gt=0)
    """How long an open breaker waits before it lets one call through."""

    @model_validator(mode="after")
    def _database_for_queries(self) -> Self:
        if "query_db" in self.builtin and not self.database:
            raise ValueError('query_db needs a database, such as database = "sqlite:///shop.db"')
        return self

    @property
    def has_sources(self) -> bool:
        """There are tools to serve even with no app."""
        return bool(self.files or self.mcp or self.builtin)

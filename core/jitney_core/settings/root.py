from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from jitney_core.errors import InputError
from jitney_core.process.clock import check_zone
from jitney_core.settings.models import AgentSettings, EmbeddingSettings, ModelSettings
from jitney_core.settings.operations import (
    AuditSettings,
    DegradationSettings,
    KafkaSettings,
    TelemetrySettings,
    WebSettings,
)
from jitney_core.settings.section import Section
from jitney_core.settings.services import (
    MemorySettings,
    PlannerSettings,
    RolloutSettings,
    RoutingSettings,
    ToolSettings,
)
from jitney_core.settings.sources import SourceName, SourceSettings

DAY = 86_400.0
SETTINGS_APP = "jitney.toml"
"""The app that has no code: only the agents and tools in the settings."""


class Settings(Section):
    app: str | None = None
    """`module:attribute`, or the path of a `.py` file."""
    bus: str = "sqlite:///.jitney"
    store: str = "sqlite:///.jitney"
    trust_store: bool = False
    """Run on a store whose settings do not show that it keeps what it acknowledges."""
    namespace: str = Field(default="jitney", pattern=r"^[A-Za-z0-9_-]{1,100}$")
    partitions: int | None = Field(default=None, ge=1, le=1024)
    """Used when the namespace is made, and fixed from then on. Unset: 12 on Kafka, 4 on SQLite."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    zone: str = "UTC"
    """The time zone of a sender who gives none."""

    lease_seconds: float = Field(default=5, gt=0)
    lifeline: Literal["local", "network", "off"] = "local"
    """Which supervisors can see at once that a worker has died: those on its machine, all, or none."""
    grace_seconds: float = Field(default=60, ge=0)
    """How long a task waits for a skill, tool or playbook that has never been seen."""
    drain_seconds: float = Field(default=25, ge=0)
    """How long a stopping worker lets its steps run before it hands them back."""
    deadline_seconds: float = Field(default=DAY, gt=0)
    step_timeout_seconds: float = Field(default=3_600, gt=0)
    retries: int = Field(default=2, ge=0)
    backoff_seconds: float = Field(default=0.5, ge=0)
    """Before the first retry. It doubles each time, up to a minute."""
    ageing_seconds: float = Field(default=30, gt=0)
    """Work that has been passed over for this long gains one level of priority."""
    review_seconds: float = Field(default=3 * DAY, gt=0)
    pause_seconds: float = Field(default=7 * DAY, gt=0)
    retention_seconds: float = Field(default=7 * DAY, gt=0)
    max_open_tasks: int = Field(default=100_000, ge=1)
    """At this many, a supervisor stops reading `tasks`."""
    max_open_tasks_per_tenant: int | None = Field(default=None, ge=1)
    """At this many, a supervisor refuses the tenant's next task."""
    run_schedules: bool = True
    """Whether supervisors start scheduled runs. `jitney run` and trials never do."""

    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    sources: dict[SourceName, SourceSettings] = Field(default_factory=dict)
    embedding: EmbeddingSettings = Field(default_factory=EmbeddingSettings)
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    planner: PlannerSettings = Field(default_factory=PlannerSettings)
    rollout: RolloutSettings = Field(default_factory=RolloutSettings)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    web: WebSettings = Field(default_factory=WebSettings)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    audit: AuditSettings = Field(default_factory=AuditSettings)
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    degradation: DegradationSettings = Field(default_factory=DegradationSettings)
    agents: dict[str, AgentSettings] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _agents_make_an_app(cls, given: Any) -> Any:
        return {"app": SETTINGS_APP} | given if isinstance(given, dict) and given.get("agents") else given

    @field_validator("models")
    @classmethod
    def _known_fallbacks(cls, models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
        for name, model in models.items():
            for other in model.fallback:
                if other not in models:
                    raise ValueError(f"{name!r} falls back on {other!r}, which is not one of {', '.join(models)}")
        return models

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            check_zone(zone)
        except InputError as error:
            raise ValueError(str(error)) from None
        return zone

    @field_validator("bus")
    @classmethod
    def _known_bus(cls, url: str) -> str:
        if not url.startswith(("kafka://", "sqlite://")):
            raise ValueError("write kafka://host:9092 or sqlite:///folder")
        return url

    @field_validator("store")
    @classmethod
    def _known_store(cls, url: str) -> str:
        schemes = ("postgresql", "postgres", "redis", "rediss", "redis+cluster", "redis+sentinel", "sqlite")
        if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError("write redis://host:6379, postgresql://host/database or sqlite:///folder")
        return url

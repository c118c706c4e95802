"""The settings of a trial run: `jitney eval`, `jitney drill` and a test's crew.

A trial needs the app as it is configured, and must reach nothing that a live crew keeps or listens to: its bus, store,
search index, sources, telemetry or audit key. So it inherits only the settings that are listed here, and a new one has
its default in a trial until somebody adds it.
"""

import os
from pathlib import Path
from typing import Any

from jitney_core.settings.loading import FROM_ARGUMENT, flatten, merge
from jitney_core.settings.root import Settings

INHERITED = {
    "": """app namespace partitions log_level zone lease_seconds grace_seconds drain_seconds deadline_seconds
        step_timeout_seconds retries backoff_seconds ageing_seconds review_seconds pause_seconds retention_seconds
        max_open_tasks max_open_tasks_per_tenant agents models""",
    "audit": "secret_fields",
    "embedding": "model url api_key supplements folder",
    "memory": """vector_weight keyword_weight ageing_days min_confidence cross_encoder rerank_model rewrite_model
        summary_model""",
    "planner": "model enabled mode max_tasks max_rounds max_replans unsure missing_parameter reflect_on",
    "rollout": "low_score",
    "routing": "min_confidence learn",
    "tools": "timeout_seconds files mcp builtin database database_tenants max_rows max_waiting breaker_seconds",
}
"""The keys of each table. The app's agents, models and tools are what is being tried, so they are real."""


def trial_settings(live: Settings, folder: str | os.PathLike[str], **own: Any) -> Settings:
    """With its state in `folder`. `own` are settings that this trial chooses, and they merge key by key."""
    tables = {table: set(keys.split()) for table, keys in INHERITED.items()}
    allowed: dict[str, Any] = dict.fromkeys(tables.pop(""), True) | tables
    url = f"sqlite:///{Path(folder).absolute()}"
    layers = [
        live.model_dump(include=allowed, exclude_unset=True),
        {"degradation": {"automatic": False}},  # Or the outcome would depend on the machine's load.
        {"run_schedules": False},
        own,
        {"bus": url, "store": url},
    ]
    return Settings.model_validate(merge([entry for layer in layers for entry in flatten(layer, FROM_ARGUMENT)]))

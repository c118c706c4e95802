"""Settings: a flag wins over a `JITNEY_*` variable, which wins over `jitney.toml`, which wins over the default."""

from jitney_core.settings.loading import load_settings
from jitney_core.settings.root import Settings

__all__ = ["Settings", "load_settings"]

"""Help for testing an app: a real crew on scratch state, and a scripted model."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitney.testing.crew import Crew
    from jitney.testing.model import Refusal, Reply, ScriptedModel

__all__ = ["Crew", "Refusal", "Reply", "ScriptedModel"]

if not TYPE_CHECKING:

    def __getattr__(name):  # pytest imports this package for its plugin, in runs that have no use for the rest.
        if name not in __all__:
            raise AttributeError(f"module 'jitney.testing' has no attribute {name!r}")
        return getattr(importlib.import_module(f"jitney.testing.{'crew' if name == 'Crew' else 'model'}"), name)

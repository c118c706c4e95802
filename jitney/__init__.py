"""Jitney runs a crew of agents on a message bus. What is listed here is the whole public API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jitney.app import App
    from jitney.client import ChatReply, Chunk, Client, Event, Review, Task, connect
    from jitney.client.sync import SyncClient
    from jitney_core.errors import (
        DefinitionError,
        Fail,
        InputError,
        JitneyError,
        Rejected,
        ServiceError,
        SettingsError,
        TaskCancelled,
        TaskErased,
        TaskError,
        TaskFailed,
        TaskNotFound,
        TaskRefused,
        ToolError,
        Unreachable,
    )
    from jitney_core.plans.builder import Plan
    from jitney_core.plans.model import Skill
    from jitney_core.plans.schedule import Schedule
    from jitney_core.services.tools import ToolContext
    from jitney_core.tasks.status import Status, TaskState
    from jitney_core.values.file_type import File
    from jitney_workers.calls.local_models import ModelReply
    from jitney_workers.context import Context

__all__ = [
    "App",
    "ChatReply",
    "Chunk",
    "Client",
    "Context",
    "DefinitionError",
    "Event",
    "Fail",
    "File",
    "InputError",
    "JitneyError",
    "ModelReply",
    "Plan",
    "Rejected",
    "Review",
    "Schedule",
    "ServiceError",
    "SettingsError",
    "Skill",
    "Status",
    "SyncClient",
    "Task",
    "TaskCancelled",
    "TaskErased",
    "TaskError",
    "TaskFailed",
    "TaskNotFound",
    "TaskRefused",
    "TaskState",
    "ToolContext",
    "ToolError",
    "Unreachable",
    "connect",
]

# Each name is imported when it is first used, so that a command loads only what it needs.
_HOMES = {
    "App": "jitney.app",
    "ChatReply": "jitney.client",
    "Chunk": "jitney.client",
    "Client": "jitney.client",
    "Context": "jitney_workers.context",
    "Event": "jitney.client",
    "File": "jitney_core.values.file_type",
    "ModelReply": "jitney_workers.calls.local_models",
    "Plan": "jitney_core.plans.builder",
    "Review": "jitney.client",
    "Schedule": "jitney_core.plans.schedule",
    "Skill": "jitney_core.plans.model",
    "Status": "jitney_core.tasks.status",
    "SyncClient": "jitney.client.sync",
    "Task": "jitney.client",
    "TaskState": "jitney_core.tasks.status",
    "ToolContext": "jitney_core.services.tools",
    "connect": "jitney.client",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'jitney' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES.get(name, "jitney_core.errors")), name)
        return value

    def __dir__():
        return __all__

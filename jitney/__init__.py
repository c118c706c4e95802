"""Jitney runs a crew of agents on a message bus. What is listed here is the whole public API."""

from jitney.app import App
from jitney.client import Client, Event, Review, Task, connect
from jitney_core.errors import (
    DefinitionError,
    Fail,
    InputError,
    JitneyError,
    Rejected,
    ServiceError,
    SettingsError,
    TaskCancelled,
    TaskError,
    TaskFailed,
    TaskNotFound,
    TaskRefused,
    ToolError,
    Unreachable,
)
from jitney_core.journal.status import Status
from jitney_core.journal.summary import TaskState
from jitney_core.plans.builder import Plan
from jitney_core.plans.model import Skill
from jitney_tools.context import ToolContext
from jitney_workers.context import Context

__all__ = [
    "App",
    "Client",
    "Context",
    "DefinitionError",
    "Event",
    "Fail",
    "InputError",
    "JitneyError",
    "Plan",
    "Rejected",
    "Review",
    "ServiceError",
    "SettingsError",
    "Skill",
    "Status",
    "Task",
    "TaskCancelled",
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

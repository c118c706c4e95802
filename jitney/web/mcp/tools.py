"""The tools that a caller is shown: one for each playbook, and two for the tasks that they start."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from mcp.types import Tool, ToolAnnotations

from jitney.web.mcp import files
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import PlanSpec, Playbook, StepSpec
from jitney_core.plans.names import FullName
from jitney_core.values import Schema

MESSAGE, ATTACHMENTS, AGAIN_AFTER = "jitney_message", "jitney_attachments", "jitney_again_after"
"""Arguments that are not parameters of the playbook."""

_TASK_ID = {"type": "string", "description": "The task_id that a call returned."}

FOLLOW = Tool(
    name="jitney_follow",
    description="Wait for a task that has not ended, and get its result or where it stands. It starts nothing.",
    input_schema={
        "type": "object",
        "properties": {"task_id": _TASK_ID, "wait_seconds": {"type": "number", "minimum": 0, "maximum": 60}},
        "required": ["task_id"],
        "additionalProperties": False,
    },
    annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
)
CANCEL = Tool(
    name="jitney_cancel",
    description="Cancel a task. Those of its writes that can be undone are undone, and the others stand.",
    input_schema={
        "type": "object",
        "properties": {"task_id": _TASK_ID, "reason": {"type": "string"}},
        "required": ["task_id"],
        "additionalProperties": False,
    },
    annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True),
)

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NAME_CHARACTERS = 64
"""MCP also allows dots and longer names, which several models' APIs refuse."""


@dataclass(frozen=True)
class PlaybookTool:
    playbook: Playbook
    tool: Tool
    only_reads: bool
    extras: dict[str, Schema]
    """Its arguments that are not parameters."""


@lru_cache(maxsize=1)
def tools_of(catalogue: Catalogue) -> dict[str, PlaybookTool]:
    tools = (_tool_of(playbook, catalogue) for _, playbook in sorted(catalogue.playbooks.items()))
    return {it.tool.name: it for it in tools}


def _tool_of(playbook: Playbook, catalogue: Catalogue) -> PlaybookTool:
    steps = list(_steps_in(playbook.plan, catalogue, set()))
    only_reads = all(_only_reads(step, app, catalogue) for step, app in steps)
    parameters = files.with_inline_files(playbook.parameters)
    properties = parameters.get("properties", {})
    extras: dict[str, Schema] = {}
    if any(step.skills for step, _ in steps):
        extras[ATTACHMENTS] = {"type": "array", "items": files.SCHEMA, "description": "Files to attach, if any."}
        # Beside parameters, a message would only give a model the chance to word its retry differently.
        if not properties:
            extras[MESSAGE] = {"type": "string", "description": "The request, in the user's words."}
    if not only_reads:
        extras[AGAIN_AFTER] = {"type": "string", "description": "Leave this out, unless a result tells you to set it."}
    examples = " ".join(f'"{example}"' for example in playbook.examples[:3])
    tool = Tool(
        name=_tool_name(playbook.name),
        title=playbook.name,
        description=f"{playbook.description}\n\n{examples and f'For requests such as: {examples}'}".strip() or None,
        input_schema=parameters | {"type": "object", "properties": extras | properties},
        # An `idempotent` tool is safe to repeat only within one task, so it does not make a playbook idempotent.
        annotations=ToolAnnotations(
            read_only_hint=only_reads, destructive_hint=not only_reads, idempotent_hint=only_reads
        ),
    )
    return PlaybookTool(playbook, tool, only_reads, {name: extras[name] for name in extras.keys() - properties})


def _steps_in(plan: PlanSpec, catalogue: Catalogue, seen: set[FullName]) -> Iterator[tuple[StepSpec, str]]:
    """Each with its app. A step that names a known playbook is replaced by that playbook's steps."""
    for step in plan.steps:
        match catalogue.playbook_names.meanings(step.playbook, plan.app) if step.playbook else []:
            case [name] if name not in seen:
                seen.add(name)
                yield from _steps_in(catalogue.playbook_names.things[name].plan, catalogue, seen)
            case [_]:
                pass
            case _:
                yield step, plan.app


def _only_reads(step: StepSpec, app: str, catalogue: Catalogue) -> bool:
    """An agent may call any tool, and its own code may do anything, so its step never counts as a read."""
    if step.tool is None:
        return step.only_waits
    name, seen = step.tool, set()
    while name:  # A tool's fallback may run in its place.
        match catalogue.tool_names.meanings(name, app):
            case [full] if full in seen:
                break
            case [full] if (tool := catalogue.tool_names.things[full]) and tool.effect == "read":
                seen.add(full)
                name, app = tool.fallback, full.app
            case _:
                return False
    return True


def _tool_name(playbook: str) -> str:
    """A name that has to change gets a digest of the original, so that two playbooks never share a tool."""
    plain = _NOT_IN_A_NAME.sub("_", playbook)[:_NAME_CHARACTERS]
    if plain == playbook and plain not in (FOLLOW.name, CANCEL.name):
        return plain
    return f"{plain[: _NAME_CHARACTERS - 9]}-{hashlib.blake2b(playbook.encode(), digest_size=4).hexdigest()}"

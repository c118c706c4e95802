"""A `SecretStr` in a step's value reaches the code of later steps, but is never shown to a language model."""

from collections.abc import Iterator

from jitney_core.plans.manifest import Catalogue
from jitney_core.tasks.state import Task
from jitney_core.values import Json
from jitney_core.values.redaction import redact
from jitney_core.values.secrets import passwords_in


def without_passwords(input: Json, task: Task, catalogue: Catalogue) -> Json:
    return redact(input, frozenset(_passwords(task, catalogue))) if catalogue.marked_outputs else input


def _passwords(task: Task, catalogue: Catalogue) -> Iterator[str]:
    for step in task.steps.values():
        for name in [step.spec.tool] if step.spec.tool else step.spec.skills:
            for schema in catalogue.marked_outputs.get(name, ()):
                yield from passwords_in(step.value, schema)

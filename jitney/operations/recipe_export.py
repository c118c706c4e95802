"""A proven plan as a playbook file, which moves its requests to the fixed path."""

import re

import yaml

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.plans.model import Skill, StepSpec
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json
from jitney_supervisor.agents.recipes import recipe_of
from jitney_supervisor.decisions.reflection import course_of


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        # The reader of playbooks takes more for a number or a null than YAML 1.1 does.
        doubtful = re.fullmatch(r"(?i)[-+.\d].*|null|true|false", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="'" if doubtful else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def playbook_file(task: Task, name: str) -> str:
    """Raises InputError if the task proves nothing, or if its plan would carry its values to other requests."""
    if task.agenda is None:
        raise InputError(f"Task {task.id!r} was not planned by a model, so it has no plan to export.")
    if task.state is not TaskState.SUCCEEDED or task.has_low_feedback:
        why = "It had low feedback." if task.has_low_feedback else f"Its state: {task.state}."
        raise InputError(f"Task {task.id!r} does not prove its plan. {why}")
    course, text = course_of(task), task.request.text
    try:
        recipe = recipe_of(text, course.given, course.plan, course.parameters, all_vary=True)
    except InputError as error:
        raise InputError(f"The plan of task {task.id!r} would not suit another request. {error}") from None
    patterns = {slot.parameter: slot.pattern for slot in [*recipe.slots, *recipe.given.values()]}
    playbook = {
        "name": name,
        "examples": [text],
        "parameters": {key: _schema(value, patterns.get(key, "")) for key, value in course.parameters.items()},
        "steps": [_step(step) for step in recipe.plan.steps],
        "result": recipe.plan.result,
    }
    caution = f"# Check the steps. {course.doubt}\n" if course.doubt else ""
    written = yaml.dump(playbook, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return f"{caution}# Add a few more examples, so that other wordings are routed here.\n{written}"


def _schema(value: Json, pattern: str) -> Json:
    if pattern:
        return {"type": "string", "pattern": f"^{pattern}$"}
    names = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "any")


def _step(step: StepSpec) -> dict[str, Json]:
    fields: dict[str, Json] = values.to_json(step)
    if step.skills and all(skill == Skill() for skill in step.skills.values()):
        fields["skills"] = list(step.skills)
    return fields

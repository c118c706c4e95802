"""From the JSON form to a PlanSpec. Python, YAML and a model's plans all come through here."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.plans import templates
from jitney_core.plans.model import Confirm, PlanSpec, Skill, StepSpec
from jitney_core.plans.templates import Key, Reference
from jitney_core.plans.times import moment_or_seconds
from jitney_core.values import Json
from jitney_core.values.rules import Rule
from jitney_core.values.spellings import written_boolean

_NOT_IN_NAMES = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_RULES = ("when", "requires", "done_when")
_LARGEST = 10**9  # Counts and seconds past this are mistakes, and would overflow the wire's integers.


class Malformed(DefinitionError):
    """A fault with its place in the data, from which a file's reader finds the line."""

    def __init__(self, message: str, place: tuple[Key, ...] = ()) -> None:
        super().__init__(message)
        self.place = place


@contextlib.contextmanager
def located(*place: Key, prefix: str = "") -> Iterator[None]:
    """Say where a fault raised in the block lies."""
    try:
        yield
    except (DefinitionError, InputError) as error:
        inner = error.place if isinstance(error, Malformed) else ()
        raise Malformed(f"{prefix}{error}", place + inner).with_traceback(error.__traceback__) from None


def parse_plan(data: Json) -> PlanSpec:
    """Check a plan's form. Whether its steps fit together is for `feasibility.check` to say."""
    check_keys(data, ("steps", "result"), "A plan")
    entries = data.get("steps")
    if not isinstance(entries, list | tuple):
        raise Malformed(f"A plan's 'steps' must be a list, not {show(entries)}.", ("steps",))
    _check_size(data, entries)
    steps = []
    for position, entry in enumerate(entries):
        with located("steps", position):
            steps.append(parse_step(entry, position))
    return assemble(steps, data.get("result"))


def _check_size(plan: Json, entries: Iterable[Json]) -> None:
    """Before any step is parsed, since a supervisor does that on its loop."""
    level, members = [plan], 0
    while level:
        members += sum(map(len, level))
        if members > limits.PLAN_MEMBERS:
            raise Malformed(
                f"The plan has more than {limits.PLAN_MEMBERS:,} members in its lists and objects, which is the "
                "limit. Pass large values as parameters."
            )
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    sources = (step.get(key) for step in entries if isinstance(step, Mapping) for key in _RULES)
    rules = {source for source in sources if isinstance(source, str)}
    if len(rules) > limits.PLAN_RULES or sum(map(len, rules)) > limits.PLAN_RULE_CHARACTERS:
        raise Malformed(
            f"The plan has {len(rules):,} different rules of {sum(map(len, rules)):,} characters. The limits are "
            f"{limits.PLAN_RULES:,} and {limits.PLAN_RULE_CHARACTERS:,}. Let steps share a rule through 'each'."
        )


def parse_step(data: Json, position: int) -> StepSpec:
    """One step, whose `after` still lacks the steps that its rules name: `assemble` adds them."""
    name = data.get("id") if isinstance(data, Mapping) else None
    label = f"Step {show(name)}" if isinstance(name, str) else f"Step number {position + 1}"
    check_keys(data, _FIELDS, label)
    if name is None:
        raise Malformed(f"{label} has no 'id'.")
    fields = {}
    for key, value in data.items():
        if value is not None:
            with located(key, prefix=f"{label}, {key!r}: "):
                fields[key] = _FIELDS[key](value)
    step = StepSpec(**fields)

    executors = [key for key in ("skills", "tool", "playbook", "sleep", "wait_for") if key in fields]
    if len(executors) != 1:
        has = " and ".join(executors) or "none"
        raise Malformed(f"{label} needs one of 'skills', 'tool', 'playbook', 'sleep' and 'wait_for', and has {has}.")
    for key in _UNUSED_BY.get(executors[0], ["returns"]):
        if key in fields:
            raise Malformed(f"{label} has {key!r}, which means nothing beside {executors[0]!r}.", (key,))
    if step.concurrency is not None and step.each is None:
        raise Malformed(f"{label} has 'concurrency', which limits an 'each' step, but no 'each'.", ("concurrency",))
    for key, template in ((key, getattr(step, key)) for key in ("each", "input", "sleep", "wait_for")):
        with located(key, prefix=f"{label}, {key!r}: "):
            used = _references(template, has_item=key != "each" and step.each is not None)
        step.after += (str(found.path[0]) for found in used if found.marker == "$step")
    return step


def assemble(steps: list[StepSpec], result: Json) -> PlanSpec:
    """Complete the steps' `after`, and give the plan its default result if it has none."""
    ids = {step.id for step in steps}
    for step in steps:
        for rule, names in templates.rules_of(step):
            step.after += templates.steps_by_key(rule)
            # A step cannot wait for itself, so its own id in a rule makes no edge.
            step.after += (name for name in names if name in ids and name != step.id)
        step.after = list(dict.fromkeys(step.after))
    if result is not None:
        with located("result", prefix="The plan's result: "):
            result = values.to_json(result)
            _references(result, has_item=False)
        return PlanSpec(steps, result)
    if not steps:
        raise Malformed("The plan has no steps and no result.", ("steps",))
    awaited = {name for step in steps for name in step.after}
    final = {step.id: Reference("$step", (step.id,)).template() for step in steps if step.id not in awaited}
    return PlanSpec(steps, next(iter(final.values())) if len(final) == 1 else final)


def parse_skills(value: object) -> dict[str, Skill]:
    """A name, names with commas between, a list of names, or a map to a level, a Skill or {"want", "min"}."""
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    if isinstance(value, list | tuple) and value:
        return {parse_name(name): Skill() for name in value}
    if isinstance(value, Mapping) and value:
        return {parse_name(name): _skill(name, level) for name, level in value.items()}
    raise DefinitionError(f"Skills are a name, a list of names or a map of names to levels, not {show(value)}.")


def single_step(skills: object, input: dict[str, Json]) -> PlanSpec:
    """The plan of a task that names only skills. Its input is data, even where it looks like a reference."""
    wanted = parse_skills(skills)
    return assemble([StepSpec(next(iter(wanted)), wanted, input=templates.literal(input))], None)


def parse_name(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"A name must be text that is not blank, not {show(value)}.")
    if len(value) > limits.NAME_CHARACTERS:
        raise DefinitionError(f"The name {show(value)} is longer than {limits.NAME_CHARACTERS} characters, the limit.")
    if _NOT_IN_NAMES.search(value):
        raise DefinitionError(f"The name {show(value)} holds a control character.")
    return str.__str__(value)  # A string enum's member becomes its value.


def parse_examples(value: object) -> list[str]:
    """Requests that a playbook answers. A lone text is one example, not a list of letters."""
    examples: list[Any] = (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    )
    for position, example in enumerate(examples):
        if not isinstance(example, str) or not example.strip():
            raise Malformed(f"An example must be text that is not blank, not {show(example)}.", (position,))
    return examples


def parse_confirm(value: object) -> Confirm:
    flag = written_boolean(value) if isinstance(value, str) else value
    if isinstance(flag, bool):
        return flag
    if value != "auto":
        raise Malformed(f"'confirm' must be \"auto\", true or false, not {show(value)}.")
    return "auto"


def check_keys(data: Json, known: Collection[str], label: str) -> None:
    if not isinstance(data, Mapping):
        raise Malformed(f"{label} must be an object with keys from: {', '.join(known)}. It is {show(data)}.")
    for key in data:
        if key not in known:
            raise Malformed(f"{label} has the unknown key {show(key)}. {nearest(str(key), known)}", (key,))


def show(value: object) -> str:
    return shorten(repr(value), 80)


def _skill(name: str, level: object) -> Skill:
    if isinstance(level, Skill):
        level = {"want": level.want, "min": level.min}
    bounds: Mapping[str, Any] = level if isinstance(level, Mapping) else {"want": level}
    check_keys(bounds, ("want", "min"), f"Skill {name!r}")
    for bound in bounds.values():
        if isinstance(bound, bool) or not isinstance(bound, int | float) or not 0 <= bound <= 1:
            raise DefinitionError(f"A level of skill {name!r} must be a number from 0 to 1, not {show(bound)}.")
    return Skill(**{key: float(bound) for key, bound in bounds.items()})


def _references(template: Json, *, has_item: bool) -> list[Reference]:
    used = list(templates.references(template))
    if not has_item and any(found.marker == "$item" for found in used):
        raise DefinitionError("There is an item only in the 'input' and 'when' of a step that has 'each'.")
    return used


def _template_of(kind: type, noun: str) -> Callable[[object], Json]:
    def parse(value: object) -> Json:
        template = values.to_json(value)
        marker = templates.marker_of(template)
        known = template["$literal"] if marker == "$literal" else template
        if marker == "$format" or (marker in (None, "$literal") and not isinstance(known, kind)):
            raise DefinitionError(f'It must be {noun}, or a reference such as {{"$step": "id"}}, not {show(value)}.')
        return template

    return parse


def _checked_unless_reference(check: Callable[[Json], object]) -> Callable[[object], Json]:
    def parse(value: object) -> Json:
        template = values.to_json(value)
        if templates.marker_of(template) is None:
            check(template)
        return template

    return parse


def _schema(value: object) -> Json:
    from jitney_core.values.schemas import faults

    if not isinstance(schema := values.to_json(value), dict):
        raise DefinitionError(f"It must be a JSON Schema, not {show(value)}.")
    faults(schema, None)  # It raises if the schema cannot be used.
    return schema


def _count_from(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= _LARGEST or value % 1:
            raise DefinitionError(f"It must be a whole number from {least} to {_LARGEST:,}, not {show(value)}.")
        return int(value)

    return parse


def _seconds(value: object) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _LARGEST:
        raise DefinitionError(f"It must be a number of seconds above 0 and up to {_LARGEST:,}, not {show(value)}.")
    return float(seconds)


def _words(value: object) -> str:
    if not isinstance(value, str):
        raise DefinitionError(f"It must be text, not {show(value)}.")
    return shorten(value.strip())


def parse_flag(value: object) -> bool:
    """In YAML a bare `yes` is kept as text, since only here is it known that a boolean is meant."""
    flag = written_boolean(value) if isinstance(value, str) else value
    if not isinstance(flag, bool):
        raise DefinitionError(f"It must be true or false, not {show(value)}.")
    return flag


_UNUSED_BY = {
    "sleep": ["returns", "input", "retries", "timeout"],
    "wait_for": ["input", "retries"],
}

_FIELDS: dict[str, Callable[[Any], Any]] = {
    "id": parse_name,
    "skills": parse_skills,
    "tool": parse_name,
    "playbook": parse_name,
    "sleep": _checked_unless_reference(moment_or_seconds),
    "wait_for": _checked_unless_reference(parse_name),
    "returns": _schema,
    "input": _template_of(dict, "an object"),
    "after": lambda value: [parse_name(name) for name in (value if isinstance(value, list | tuple) else [value])],
    "when": lambda source: Rule(source).source,
    "each": _template_of(list, "a list"),
    "concurrency": _count_from(1),
    "optional": parse_flag,
    "timeout": _seconds,
    "retries": _count_from(0),
    "requires": lambda source: Rule(source).source,
    "expects": _words,
    "done_when": lambda source: Rule(source).source,
}

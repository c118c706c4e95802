"""Templates: JSON in which an object with one of five keys stands for a value that is not known yet.

    {"$step": "order.status"}       a step's value, or a part of it; a list of keys and indexes works too
    {"$param": "order_id"}          a parameter
    {"$item": ""}                   the element that an `each` step is working on
    {"$format": ["No. {}", ...]}    text with templates put in
    {"$literal": ...}               data, whatever it looks like

Text is never interpreted, and neither is a value that has been filled in.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.plans.model import StepSpec
from jitney_core.values import Json
from jitney_core.values.rules import Effort, Rule

MARKERS = frozenset({"$step", "$param", "$item", "$format", "$literal"})

_BRACES = re.compile(r"\{\{|\}\}|\{\}|[{}]")
_INDEX = re.compile(r"-?[0-9]{1,9}")

Key = str | int


class Reference(NamedTuple):
    marker: str
    path: tuple[Key, ...]
    """For `$step` and `$param`, it starts with the id or the name."""

    def template(self) -> Json:
        dotted = all(isinstance(key, str) and key and "." not in key for key in self.path)
        return {self.marker: ".".join(map(str, self.path)) if dotted else list(self.path)}

    def __str__(self) -> str:
        return shorten(values.canonical(self.template()).decode(), 300)


def marker_of(template: Json) -> str | None:
    """The key that makes this node something other than data."""
    if isinstance(template, dict) and len(template) == 1:
        (key,) = template
        if key in MARKERS:
            return str(key)
    return None


def reference(marker: str, path: Json) -> Reference:
    if isinstance(path, str):
        return Reference(marker, tuple(path.split(".")) if path else ())
    return Reference(marker, tuple(path))


def literal(data: Json) -> Json:
    """A template that yields exactly this data."""
    level = [data]
    while level:
        if any(map(marker_of, level)):
            return {"$literal": data}
        level = [child for node in level for child in _children(node) if isinstance(child, dict | list)]
    return data


def references(template: Json) -> Iterator[Reference]:
    """Every reference, in the order written. Raises DefinitionError at one that is malformed."""
    pending = [template]
    while pending:
        node = pending.pop()
        marker = marker_of(node)
        if marker is None:
            pending += reversed(_children(node))
        elif marker == "$format":
            check_format(node[marker])
            pending += reversed(node[marker][1:])
        elif marker != "$literal":
            yield _checked_reference(marker, node[marker])


def fill(template: Json, *, step: Callable[[str], Json], parameters: Mapping[str, Json], item: Json = None) -> Json:
    """The value that a parsed template stands for. It may share parts with its sources, so do not change it.

    Shared parts take no memory until the value is written out. So their sizes are added up here, before that happens.
    """
    size = 0

    def count(value: Json) -> Json:
        nonlocal size
        size = values.add_size(size, value)
        return value

    def visit(node: Json) -> Json:
        nonlocal size
        if isinstance(node, list):
            return [visit(child) for child in node]
        if not isinstance(node, dict):
            return node
        marker = marker_of(node)
        if marker is None:
            return {key: visit(child) for key, child in node.items()}
        if marker == "$literal":
            return node[marker]
        if marker == "$format":
            before = size
            text = _format(node[marker][0], map(visit, node[marker][1:]))
            size = before  # The text takes the place of its values.
            return count(text)
        found = reference(marker, node[marker])
        if marker == "$step":
            return count(_follow(step(str(found.path[0])), found, start=1))
        return count(_follow(item if marker == "$item" else parameters, found, start=0))

    return visit(template)


def holds(
    rule: Rule,
    spec: StepSpec,
    *,
    step: Callable[[str], Json],
    parameters: Mapping[str, Json],
    item: Json,
    effort: Effort | None = None,
) -> bool:
    """Evaluate one of a step's rules. A name means the item, else a step, else a parameter."""
    variables: dict[str, Json] = {}
    if named := steps_by_key(rule):
        variables["steps"] = {name: step(name) for name in named}
    for name in rule.names - variables.keys():
        if name == "item" and spec.each is not None:
            variables[name] = item
        elif name in spec.after:
            variables[name] = step(name)
        elif name in parameters:
            variables[name] = parameters[name]
    return rule.holds(variables, effort)


def steps_by_key(rule: Rule) -> list[str]:
    """The ids that a rule spells as `steps["id"]`."""
    return sorted({path[1] for path in rule.paths if path[0] == "steps" and len(path) > 1})


def rules_of(spec: StepSpec) -> Iterator[tuple[Rule, list[str]]]:
    """Each of a step's rules, with the names in it that must each be a step or a parameter."""
    for source, own_value in ((spec.when, ()), (spec.requires, ()), (spec.done_when, ("result", spec.id))):
        if source is not None:
            rule = Rule(source)
            names = set(rule.names).difference(own_value)
            if spec.each is not None:
                names.discard("item")
            if steps_by_key(rule):
                names.discard("steps")
            yield rule, sorted(names)


def as_index(key: Key) -> int | None:
    """A dotted path has only text, so "lines.0" reaches into a list too."""
    if isinstance(key, int):
        return key
    return int(key) if _INDEX.fullmatch(key) else None


def check_format(parts: Json) -> None:
    if not (isinstance(parts, list) and parts and isinstance(parts[0], str)):
        raise DefinitionError(
            f'$format takes text and then its values, such as ["Order {{}}", 7], not {shorten(repr(parts), 80)}.'
        )
    braces, text = _BRACES.findall(parts[0]), shorten(repr(parts[0]), 80)
    if "{" in braces or "}" in braces:
        raise DefinitionError(f"The format {text} may hold only {{}} for a value, and {{{{ or }}}} for a brace.")
    if braces.count("{}") != len(parts) - 1:
        raise DefinitionError(f"The format {text} has {braces.count('{}')} {{}} for {len(parts) - 1} values.")


def _children(node: Json) -> list[Json]:
    if isinstance(node, dict):
        return list(node.values())
    return node if isinstance(node, list) else []


def _follow(value: Json, found: Reference, start: int) -> Json:
    for key in found.path[start:]:
        if value is None:
            return None
        if isinstance(value, dict | Mapping):
            if str(key) not in value:
                keys = ", ".join(islice(value, 30)) + (", …" if len(value) > 30 else "")
                raise InputError(f"{found} finds no {key!r}. Keys there: {shorten(keys, 500) or 'none'}.")
            value = value[str(key)]
        elif isinstance(value, list):
            index = as_index(key)
            if index is None or not -len(value) <= index < len(value):
                raise InputError(f"{found} finds no {key!r} in a list of {len(value)}.")
            value = value[index]
        else:
            raise InputError(f"{found} looks for {key!r} in {shorten(repr(value), 80)}, which has no parts.")
    return value


def _format(text: str, arguments: Iterator[Json]) -> str:
    characters = 0

    def replace(braces: re.Match[str]) -> str:
        nonlocal characters
        if braces[0] != "{}":
            return braces[0][0]
        value = next(arguments)
        part = value if isinstance(value, str) else values.encode(value).decode()
        characters += len(part)
        if characters > limits.VALUE_BYTES:
            raise InputError(f"$format makes more than {limits.VALUE_BYTES >> 20} MiB of text, which is the limit.")
        return part

    return _BRACES.sub(replace, text)


def _checked_reference(marker: str, path: Json) -> Reference:
    if isinstance(path, str) or (isinstance(path, list) and all(type(key) in (str, int) for key in path)):
        found = reference(marker, path)
        if marker == "$item" or (found.path and isinstance(found.path[0], str) and found.path[0]):
            return found
    raise DefinitionError(
        f'{marker} takes a path, such as "order.status" or ["order", "lines", 0], not {shorten(repr(path), 80)}.'
    )

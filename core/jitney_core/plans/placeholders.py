"""What a playbook function holds in place of values, which do not exist until a task runs."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NoReturn

from jitney_core import limits, values
from jitney_core.errors import DefinitionError
from jitney_core.plans import templates
from jitney_core.plans.templates import Key
from jitney_core.values import Json

_WHEN = 'To branch, give the step a rule, such as when="order.total > 100".'
_FORMAT = 'To make text, use plan.format("Order {}", value).'
_EACH = "To work through a list, give a step each=the_list and use plan.item."
_COMPUTE = f"Compute in an agent or a tool. {_FORMAT}"
_INDEX = 'Take one part at a time, by a fixed key or index: value["name"] or value[0].'


def _refuses(action: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(self: "Placeholder", *_: object) -> NoReturn:
        raise DefinitionError(f"{self!r} has no value until the task runs, so it cannot be {action}. {remedy}")

    return refuse


_no_arithmetic = _refuses("computed with", _COMPUTE)


class Placeholder:
    """A value to come. Pass it on, or take a part of it with `[...]`: anything else raises DefinitionError."""

    __slots__ = ("_template",)

    def __init__(self, template: Json) -> None:
        self._template = template

    def __getitem__(self, key: Key) -> "Placeholder":
        ((marker, path),) = self._template.items()
        if marker == "$format" or isinstance(key, bool) or not isinstance(key, str | int):
            raise DefinitionError(f"{self!r} cannot be indexed by {key!r}. {_INDEX}")
        return Placeholder(templates.Reference(marker, (*templates.reference(marker, path).path, key)).template())

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)  # Python and debuggers probe for such names.
        raise DefinitionError(
            f"{self!r} has no value until the task runs, so it has no attribute {name!r}. "
            f'Take a field with ["{name}"], and call methods in an agent or a tool.'
        )

    def __repr__(self) -> str:
        return f"<placeholder {values.canonical(self._template).decode()}>"

    __bool__ = _refuses("tested with if, and, or or not", _WHEN)
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _refuses("compared", _WHEN)
    __str__ = __format__ = _refuses("put in an f-string or made into text", _FORMAT)
    __iter__ = __reversed__ = __len__ = _refuses("looped over or counted", _EACH)
    __hash__ = _refuses("a key", _COMPUTE)
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __or__ = __and__ = _no_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __ror__ = _no_arithmetic
    __neg__ = __abs__ = __round__ = __int__ = __float__ = __index__ = _no_arithmetic


def to_template(value: object, depth: int = 0) -> Json:
    """Placeholders become references. Everything else stays data, even if it looks like a reference."""
    if isinstance(value, Placeholder):
        return value._template
    if depth > limits.NESTING:
        raise DefinitionError(f"The value is nested more than {limits.NESTING} levels deep, which is the limit.")
    if isinstance(value, list | tuple):
        return [to_template(child, depth + 1) for child in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not isinstance(value, Mapping):
        return templates.literal(values.to_json(value))
    template = {key: to_template(child, depth + 1) for key, child in value.items()}
    marker = templates.marker_of(template)
    if marker is None:
        return template
    if any(templates.references(template[marker])):
        raise DefinitionError(f"An object whose only key is {marker!r} cannot hold a placeholder. Rename the key.")
    return {"$literal": values.to_json(dict(value))}


def step_id(value: object) -> object:
    """The id of the step that a placeholder comes from. Other values are left for the parser to judge."""
    if isinstance(value, Placeholder) and "$step" in value._template:
        return templates.reference("$step", value._template["$step"]).path[0]
    return value

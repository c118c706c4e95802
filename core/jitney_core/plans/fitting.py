"""Whether a template could ever yield a value that a schema accepts."""

from collections.abc import Mapping
from dataclasses import dataclass

from jitney_core.errors import shorten
from jitney_core.plans import shapes, templates
from jitney_core.plans.parsing import show
from jitney_core.plans.shapes import ANY, Option, Shape
from jitney_core.plans.structure import suggest
from jitney_core.plans.templates import Reference
from jitney_core.values import Json


@dataclass
class Scope:
    """What is known of the values that one step's references stand for. Its answers are clauses of a message."""

    steps: Mapping[str, Shape]
    parameters: Mapping[str, Shape]
    item: Shape

    def broken_reference(self, template: Json) -> str | None:
        """Why one of the template's references can never find its value."""
        for found in templates.references(template):
            shape, reason = self._follow(found)
            if not shape:
                return reason
        return None

    def elements(self, each: Json) -> Shape:
        marker = templates.marker_of(each)
        if marker in ("$step", "$param"):
            return shapes.part(self._follow(templates.reference(marker, each[marker]))[0], 0) or ANY
        return ANY

    def misfit(self, template: Json, target: Shape, place: str, *, is_data: bool = False) -> str | None:
        """Why the template can never fit. `is_data` is set inside `$literal`."""
        if any(option.type is None for option in target):
            return None
        marker = None if is_data else templates.marker_of(template)
        if marker == "$literal":
            return self.misfit(template[marker], target, place, is_data=True)
        if marker == "$format":
            return None if shapes.may_convert(shapes.TEXT, target) else _wrong(place, target, "is formatted text")
        if marker:
            found = templates.reference(marker, template[marker])
            source = self._follow(found)[0] or ANY
            fits = shapes.may_convert(source, target)
            return None if fits else _wrong(place, target, f"{found} is {shapes.describe(source)}")
        if not isinstance(template, dict | list):
            fits = any(shapes.accepts(option, template) for option in target)
            return None if fits else _wrong(place, target, f"is {show(template)}")

        kind, check = ("object", self._object) if isinstance(template, dict) else ("array", self._array)
        first = None
        for option in target:
            if option.type == kind:
                reason = check(template, option, place, is_data)
                if reason is None:
                    return None
                first = first or reason
        return first or _wrong(place, target, f"is an {kind}")

    def _object(self, template: Json, option: Option, place: str, is_data: bool) -> str | None:
        schema = option.schema
        fields = schema.get("properties", {})
        unknown = [name for name in template if name not in fields]
        if unknown and schema.get("additionalProperties") is False and "patternProperties" not in schema:
            return f"{place} has {show(unknown[0])}, which it does not take. {suggest(unknown[0], fields, 'It takes')}"
        missing = [name for name in schema.get("required", ()) if name not in template]
        # A nested model may take a field by its name as well as by the alias that its schema shows.
        if missing and (schema is option.root or not unknown):
            return f"{place} lacks {', '.join(map(repr, missing))}, which it requires."
        for name, value in template.items():
            if reason := self.misfit(value, option.field(name), f"{place}.{shorten(name, 80)}", is_data=is_data):
                return reason
        return None

    def _array(self, template: Json, option: Option, place: str, is_data: bool) -> str | None:
        least = option.schema.get("minItems", 0)
        # A set drops repeats before it counts.
        most = len(template) if option.schema.get("uniqueItems") else option.schema.get("maxItems", len(template))
        if not least <= len(template) <= most:
            bound = f"at least {least}" if len(template) < least else f"at most {most}"
            return f"{place} must have {bound} elements, but has {len(template)}."
        element = option.element()
        for index, value in enumerate(template):
            if reason := self.misfit(value, element, f"{place}[{index}]", is_data=is_data):
                return reason
        return None

    def _follow(self, found: Reference) -> tuple[Shape, str | None]:
        if found.marker == "$item":
            shape, path = self.item, found.path
        else:
            known = self.steps if found.marker == "$step" else self.parameters
            shape, path = known.get(str(found.path[0]), ANY), found.path[1:]
        for key in path:
            whole, shape = shape, shapes.part(shape, key)
            if not shape:
                fields = dict.fromkeys(name for option in whole for name in option.schema.get("properties", ()))
                there = suggest(str(key), fields, "Fields") if fields else f"It is {shapes.describe(whole)}."
                return shape, f"uses {found}, but that value never has {show(key)}. {there}"
        return shape, None


def _wrong(place: str, target: Shape, actual: str) -> str:
    return f"{place} must be {shorten(shapes.describe(target), 300)}, but {actual}."

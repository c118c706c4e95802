"""A plan that has been parted from the values of its request, so that it can serve another.

A *value* is a word with a digit in it, or an email address. The rest of a request is its *wording*. A recipe fits a
request with the same wording, whose values differ only where the plan takes them as parameters. A plan that holds any
value of its own, which may have been worked out from the request's, makes no recipe.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.plans import templates
from jitney_core.plans.model import PlanSpec
from jitney_core.values import Json

LONGEST_TEXT = 2_000

_WORD = re.compile(r"[A-Za-z\d]+(?:[-_./:+@][A-Za-z\d]+)*")
_NUMBER = re.compile(r"(0|[1-9][0-9]{0,14})(\.[0-9]{1,2})?")
_EMAIL = r"[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+"


class ValueSlot(Struct):
    """The place of one value, in the text or among the request's parameters."""

    parameter: str = ""
    pattern: str = ""
    """What a value that is not a number looks like."""
    fixed: Json = None
    """With no parameter: what must stand there."""

    def read(self, value: Json) -> Json:
        """None if it does not fit."""
        if self.pattern:
            return value if isinstance(value, str) and re.fullmatch(self.pattern, value) else None
        if isinstance(value, bool) or not _NUMBER.fullmatch(written := str(value)):
            return None
        return float(written) if "." in written else int(written)


class Recipe(Struct):
    wording: str
    slots: list[ValueSlot]
    given: dict[str, ValueSlot]
    constants: dict[str, Json]
    plan: PlanSpec

    def parameters_for(self, text: str, given: Mapping[str, Json]) -> dict[str, Json] | None:
        """None unless the recipe is sure to fit."""
        found = values_in(text)
        if wording_of(text) != self.wording or len(found) != len(self.slots) or given.keys() != self.given.keys():
            return None
        read: dict[str, Json] = {}
        for slot, value in [*zip(self.slots, found, strict=True), *((self.given[it], given[it]) for it in given)]:
            if not slot.parameter:
                if value != slot.fixed:
                    return None
            elif (new := slot.read(value)) is None or read.setdefault(slot.parameter, new) != new:
                return None
        return self.constants | read


def recipe_of(
    text: str, given: Mapping[str, Json], plan: PlanSpec, parameters: Mapping[str, Json], *, all_vary: bool = False
) -> Recipe:
    """Raises InputError with the reason why the plan cannot be trusted with other values.

    `all_vary` is for a playbook, which serves any wording and takes every parameter afresh. Its own constants are
    for a person to judge, so only what the request said counts against it.
    """
    if len(text) > LONGEST_TEXT:
        raise InputError(f"Its request is over {LONGEST_TEXT:,} characters long.")
    slots = [_slot_for(value, parameters) for value in values_in(text)]
    named = {name: _slot(name, value) if _is_value(value) else ValueSlot(fixed=value) for name, value in given.items()}
    varying = {slot.parameter: parameters[slot.parameter] for slot in [*slots, *named.values()] if slot.parameter}
    constants = {name: value for name, value in parameters.items() if name not in varying}
    steady = {it for slot in [*slots, *named.values()] for part in _literals(slot.fixed) for it in values_in(part)}
    said = [*values_in(text), *values_in(str(parameters))] if all_vary else varying.values()
    pieces = {piece for value in said for piece in _pieces(str(value))}

    def check(literal: str, harmless: set[str]) -> None:
        unexplained = set() if all_vary else set(values_in(literal)) - steady - harmless
        if shared := sorted(pieces & _pieces(literal)) or sorted(unexplained):
            raise InputError(f"It holds {shorten(shared[0], 80)!r} itself, and not by way of a parameter.")

    written = [{} if all_vary else constants, plan.result, *((step.input, step.each) for step in plan.steps)]
    for literal in _literals(written):
        check(literal, {"0"})
    for step in plan.steps:
        check(" ".join(filter(None, (step.when, step.requires, step.done_when))), {"0", "1", *step.after, step.id})
    for name in [*parameters, *(step.id for step in plan.steps)]:
        if shared := sorted(it for it in pieces & _pieces(name) if len(it) > 1):
            raise InputError(f"It has {shared[0]!r} in the name {name!r}.")
    steps = [msgspec.structs.replace(step, expects=masked(step.expects)) for step in plan.steps]
    return Recipe(wording_of(text), slots, named, constants, PlanSpec(steps, plan.result))


def values_in(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if _varies(word)]


def masked(text: str) -> str:
    return _WORD.sub(lambda word: "<value>" if _varies(word[0]) else word[0], text)


def without_values(template: Json) -> Json:
    """For a hint, from which a model might copy."""
    if isinstance(template, list):
        return [without_values(inner) for inner in template]
    if isinstance(template, dict):
        is_reference = templates.marker_of(template) in ("$step", "$param", "$item")
        return template if is_reference else {key: without_values(inner) for key, inner in template.items()}
    return template if template is None or isinstance(template, bool) else masked(str(template))


def wording_of(text: str) -> str:
    """A digest, the same whatever the values, the case, the spacing and the last full stop."""
    wording = " ".join(masked(text).casefold().split()).rstrip(".!。！ ")
    return hashlib.blake2b(wording.encode(errors="replace"), digest_size=16).hexdigest()


def _varies(word: str) -> bool:
    return "@" in word or any(map(str.isdigit, word))


def _is_value(value: Json) -> bool:
    return type(value) in (str, int, float) and values_in(str(value)) == [str(value)]


def _slot_for(word: str, parameters: Mapping[str, Json]) -> ValueSlot:
    names = [name for name, value in parameters.items() if _is_value(value) and _slot(name, value).read(word) == value]
    if len(names) > 1:
        raise InputError(f"{shorten(word, 80)!r} could be parameter {names[0]!r} or {names[1]!r}.")
    return _slot(names[0], parameters[names[0]]) if names else ValueSlot(fixed=word)


def _slot(name: str, value: Json) -> ValueSlot:
    if not isinstance(value, str):
        return ValueSlot(name)
    if "@" in value:
        return ValueSlot(name, _EMAIL)
    parts = re.split(r"\d+", value)
    return ValueSlot(name, "[0-9]+".join(re.sub(r"[.+]", r"\\\g<0>", part) for part in parts))


def _pieces(text: str) -> set[str]:
    """The parts by which a value can be known again: its numbers, and an address's words."""
    words = re.findall(r"[^\W\d_]{3,}", text.casefold())
    return {*(number.lstrip("0") for number in re.findall(r"\d+", text)), *words} - {"", "com", "org", "net"}


def _literals(template: Json) -> Iterator[str]:
    if isinstance(template, list | tuple):
        for inner in template:
            yield from _literals(inner)
    elif isinstance(template, dict):
        marker = templates.marker_of(template)
        if marker == "$literal":
            yield values.canonical(template[marker]).decode()
        elif marker in (None, "$format"):
            yield from _literals([*template, *template.values()])
        else:  # A key may be an id, as in "totals.A-1042". A single digit is an index.
            path = templates.reference(marker, template[marker]).path
            keys = path if marker == "$item" else path[1:]  # The others open with a step's or a parameter's name.
            yield from (str(key) for key in keys if len(str(key)) > 1)
    elif template is not None and not isinstance(template, bool):
        yield str(template)

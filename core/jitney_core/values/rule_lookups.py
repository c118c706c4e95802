"""Rules that look something up in a long list or map: `item in unpaid`, or `prices[item.sku] > 10`.

The binding converts all that it is given at every evaluation, which would make an `each` with such a rule quadratic. So
where a rule does nothing with a value but look things up in it, it is given only the members that it could find.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal

from jitney_core.values import Json
from jitney_core.values.rule_syntax import KeyPath, Node

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E[-+][0-9]{1,6})?")
"""As Python writes a Decimal. A code such as "007" is not one."""


class Indexes:
    """Of the lists that rules have searched. It knows a list by its identity, so none may change while it is kept."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[list[Json], dict[Hashable, list[Json]]]] = {}

    def narrow(self, value: list[Json] | dict[str, Json], sought: list[Json]) -> Json:
        if isinstance(value, dict):
            return {key: value[key] for key in sought if isinstance(key, str) and key in value}
        if id(value) not in self._by_id:
            index = defaultdict(list)
            for member in value:
                index[_likeness(member)].append(member)
            self._by_id[id(value)] = value, index
        _, found = self._by_id[id(value)]
        return [member for key in dict.fromkeys(map(_likeness, sought)) for member in found.get(key, ())]


def as_decimal(value: Json) -> Decimal | None:
    is_number = type(value) in (int, float) or (isinstance(value, str) and _DECIMAL.fullmatch(value))
    return Decimal(str(value)) if is_number else None


def lookups_in(tree: Node) -> dict[KeyPath, list[tuple[str, Node]]]:
    """The values that the rule only searches, each with the operators and the expressions that it is searched with."""
    uses = list(_uses(tree, frozenset()))
    found: dict[KeyPath, list[tuple[str, Node]]] = defaultdict(list)
    for path, search in uses:
        if search:
            found[path].append(search)
    read_whole = [path for path, search in uses if not search]
    return {
        path: searches
        for path, searches in found.items()
        if not _overlaps(path, [*read_whole, *(other for other in found if other != path)])
    }


def _uses(node: Node, bound: frozenset[str]) -> Iterator[tuple[KeyPath, tuple[str, Node] | None]]:
    if path := node.path:
        if path[0] not in bound:
            yield path, None
        return
    if node.kind == "call" and node.text in ("@in", "_[_]"):
        sought, searched = node.children if node.text == "@in" else reversed(node.children)
        names = {it.text for part in node.children for it in part.walk() if it.kind == "name"}
        if searched.path and names.isdisjoint(bound):
            yield searched.path, (node.text, sought)
            yield from ((path, None) for path, _ in _uses(sought, bound))
            return
    for place, child in enumerate(node.children):
        yield from _uses(child, bound | {node.text} if node.kind == "loop" and place else bound)


def _overlaps(path: KeyPath, others: Iterable[KeyPath]) -> bool:
    return any(path[: len(other)] == other[: len(path)] for other in others)


def _likeness(value: Json) -> Hashable:
    """Values that a rule could find equal have the same likeness. CEL compares a large integer as a float."""
    if isinstance(value, dict):
        return frozenset((key, _likeness(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(_likeness, value))
    if (number := as_decimal(value)) is not None:
        return float(number)
    return value if isinstance(value, str) else None

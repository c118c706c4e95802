"""The most work that a rule could do on the values that it is given, found before it is evaluated.

cel-cpp limits the turns of a rule's loops, and nothing else. It cannot be interrupted, and a short rule can make
gigabytes of text. So the rule's tree is walked with sizes in place of values. Work is counted in bytes read, which take
about a nanosecond each.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import msgspec

from jitney_core import limits
from jitney_core.values import Json
from jitney_core.values.rule_syntax import Node

_TURNS = 10_000
"""cel-cpp's limit, for all the loops of a rule together."""
KEEP = "_keep"
KEPT = 3_000
"""How many members a rule's filters may keep. That cannot be known beforehand, so it is counted as the rule runs."""
_MEMBER = 16
"""What each member of a list or a map weighs, beside its text."""
_MAKING = 4
"""A byte that is made counts for more than one that is read, since it is kept until the rule ends."""
_OPERATION = 200
_ESTIMATE = 2_000
_LONGEST_NUMBER = 1_400
"""In `format`, which allows 1,000 decimal places."""

_FREE = frozenset({"_&&_", "_||_", "!_", "-_", "_-_", "_*_", "_/_", "_%_", "type"})
_COMPARISONS = frozenset({"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "startsWith", "endsWith"})
_SCANS = frozenset({"@in", "size", "int", "uint", "double", "bool", "timestamp", "duration", "charAt"})
_SEARCHES = frozenset({"contains", "indexOf", "lastIndexOf", "replace", "split"})


class TooCostly(Exception):
    pass


class _Size(NamedTuple):
    """Upper bounds for a value."""

    weight: int
    length: int = 0
    """Of a list or a map."""
    among: list[Json] | None = None
    """If it is a part of the rule's data: all the values that it may be, as the loops around it turn."""
    rank: int = 1
    """This many of those values are at least as heavy."""


_SCALAR = _Size(_MEMBER)


class _Measured:
    """All the values that some part of the data may be."""

    def __init__(self, among: list[Json]) -> None:
        self.among = among
        self.length = max((len(it) for it in among if isinstance(it, list | dict)), default=0)
        self._weights = sorted(map(_weight, among), reverse=True) if len(among) <= _TURNS else []
        self.total = sum(self._weights) or _weight(among)

    def weight_at(self, rank: int) -> int:
        """Of the nth heaviest. If there were too many to weigh one by one, it has at most an nth of the total."""
        return self._weights[min(rank, len(self._weights)) - 1] if self._weights else self.total // rank


def work_of(tree: Node, data: dict[str, Json]) -> int:
    """Raises `TooCostly` if it could pass `limits.RULE_WORK`."""
    estimate = _Estimate(data)
    estimate.visit(tree, {}, 1)
    return estimate.work


class _Estimate:
    def __init__(self, data: dict[str, Json]) -> None:
        self.work = 0
        self._data = _Size(limits.RULE_WORK, among=[data])
        self._runs: Counter[Node] = Counter()
        self._parts: dict[tuple[int, str | None], _Measured] = {}

    def visit(self, node: Node, bound: Mapping[str, _Size], times: int) -> _Size:
        """Count the work of evaluating the node so many times, and return the size of one result."""
        runs = min(times, _TURNS - self._runs[node])
        self._runs[node] += runs
        self._spend(_ESTIMATE + runs * _OPERATION)
        if node.kind == "loop":
            return self._loop(node, bound, times)
        sizes = [self.visit(child, bound, times) for child in node.children]
        match node.kind:
            case "constant":
                return _Size(_MEMBER + len(node.text.encode()))
            case "name":
                return bound.get(node.text) or self._part(self._data, node.text)
            case "field":
                return self._part(sizes[0], node.text)
            case "list" | "map":
                return _Size(_MEMBER + sum(size.weight for size in sizes), len(sizes))
        if node.text == "_[_]":
            self._spend(times * sizes[1].weight)
            key = node.children[1]
            return self._part(sizes[0], key.text if key.kind == "constant" and key.text else None)
        read, result = _call(node, sizes)
        self._spend(times * read)
        return result

    def _loop(self, node: Node, bound: Mapping[str, _Size], times: int) -> _Size:
        over, start, step = node.children
        whole = self.visit(over, bound, times)
        weight = _MEMBER
        # Members are taken by their rank in weight, so that one large member is not counted in every turn.
        for rank, count in _ranks(min(whole.length, _TURNS)):
            member = self._part(whole._replace(weight=whole.weight // rank, rank=whole.rank * rank), None)
            inner = {**bound, "@result": _SCALAR, node.text: member}
            weight += count * self.visit(step, inner, min(times * count, _TURNS)).weight
        if start.kind != "list":
            return _SCALAR
        if _only_filters(node):
            return whole._replace(length=min(whole.length, KEPT))
        # cel-cpp copies the list each time that it adds to it, and frees nothing until the rule ends.
        length = min(whole.length, _TURNS)
        self._spend(_MEMBER * length * min(times * length, _TURNS))
        return _Size(weight, length)

    def _part(self, whole: _Size, key: str | None) -> _Size:
        """One field, or with no key any member."""
        if whole.among is None:
            return _Size(whole.weight, whole.weight // _MEMBER)
        if (part := self._parts.get((id(whole.among), key))) is None:
            among = list(chain.from_iterable(_members(value, key) for value in whole.among))
            part = self._parts[id(whole.among), key] = _Measured(among)
            self._spend(part.total)
        weight = max(min(whole.weight, part.weight_at(whole.rank)), _MEMBER)
        return _Size(weight, min(part.length, weight // _MEMBER), part.among, whole.rank)

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > limits.RULE_WORK:
            raise TooCostly


def _call(node: Node, sizes: list[_Size]) -> tuple[int, _Size]:
    """The work of one call, and the size of its result."""
    name, weights = node.text, [size.weight for size in sizes]
    if name in _FREE or not sizes:
        return 0, _SCALAR
    if name == "_?_:_":
        return 0, _Size(max(weights[1:]), max(size.length for size in sizes[1:]))
    if name in _COMPARISONS:
        return min(weights), _SCALAR
    if name in _SCANS:
        return sum(weights), _SCALAR
    if name == "_+_":
        if node.children[0].text == "@result":  # `_loop` counts the copying of its result.
            return _MEMBER, sizes[1]
        return _MAKING * sum(weights), _Size(sum(weights), sum(size.length for size in sizes))
    first, second, third = (*weights, 0, 0)[:3]
    if name == "matches":
        return first * _states(node.children[-1], weights[-1]), _SCALAR
    read = first * (1 + second // 32) if name in _SEARCHES else 0
    match name:
        case "contains" | "indexOf" | "lastIndexOf":
            return read, _SCALAR
        case "replace" if third:
            sought = node.children[1]
            shortest = len(sought.text) if sought.kind == "constant" else 0
            added = third - _MEMBER - shortest
            result = _Size(first + max(added, 0) * (first // max(shortest, 1)))
        case "split":
            result = _Size(first * (1 + _MEMBER), first)
        case "join":
            result = _Size(first + sizes[0].length * second)
        case "format":
            result = _Size(first + 2 * second + sizes[-1].length * _LONGEST_NUMBER)
        case "quote":
            result = _Size(2 * sum(weights))
        case _:
            result = _Size(sum(weights) + _MEMBER, sizes[0].length)
    return read + _MAKING * result.weight, result


def _states(pattern: Node, weight: int) -> int:
    """RE2 may try each state of a pattern at each byte. It makes up to 1,000 copies of a part with a count."""
    if pattern.kind != "constant":
        return weight * 1_000
    copies = 1
    for count in re.findall(r"\{(?:\d*,)?(\d{1,4}),?\}", pattern.text):
        copies = min(copies * max(int(count), 1), 1_000)
    return max(len(pattern.text), 1) * copies


def _weight(value: Json) -> int:
    text = msgspec.json.encode(value)
    marks = text.count(b",") + text.count(b"[") + text.count(b"{") if isinstance(value, list | dict) else 0
    return len(text) + _MEMBER * (1 + marks)


def _members(value: Json, key: str | None) -> list[Json]:
    if not isinstance(value, dict):
        return value if key is None and isinstance(value, list) else []
    if key is None:
        return [*value, *value.values()]
    return [value[key]] if key in value else []


def _ranks(length: int) -> Iterator[tuple[int, int]]:
    """The places from 1 to `length` in runs that double: the first place of each run, and how many it has."""
    for rank in (1 << power for power in range(length.bit_length())):
        yield rank, min(rank, length - rank + 1)


def _only_filters(loop: Node) -> bool:
    """Its step is `condition && _keep() ? result + [variable] : result`."""
    step = loop.children[2]
    if step.text != "_?_:_" or step.children[0].text != "_&&_" or step.children[0].children[-1].text != KEEP:
        return False
    return step.children[1].children[1].children[0].path == (loop.text,)

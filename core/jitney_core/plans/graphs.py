"""Cycles in a directed graph, given as a map from each node to those it leads to. Unknown nodes are ignored."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise


def cycles(edges: Mapping[str, Collection[str]]) -> Iterator[list[str]]:
    """Enough cycles to show every edge that lies on one. Each follows the edges, and ends where it starts."""
    if _in_order(edges):
        return
    for component in _components(edges):
        inside = {node: [other for other in edges[node] if other in component] for node in component}
        shown: set[tuple[str, str]] = set()
        for node, others in inside.items():
            for other in others:
                if (node, other) not in shown:
                    cycle = [node, *_shortest_path(inside, other, node)]
                    shown.update(pairwise(cycle))
                    yield cycle


def _in_order(edges: Mapping[str, Collection[str]]) -> bool:
    """Most plans list each step after its parents, which rules out a cycle at little cost."""
    later = set(edges)
    for node, parents in edges.items():
        if not later.isdisjoint(parents):
            return False
        later.remove(node)
    return True


def _components(edges: Mapping[str, Collection[str]]) -> Iterator[dict[str, None]]:
    """Strongly connected components, by Kosaraju's algorithm. No recursion: a plan may be 10,000 steps deep."""
    finished, seen = [], set()
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(edges))]
    backward: dict[str, list[str]] = {node: [] for node in edges}
    while stack:
        node, others = stack[-1]
        other = next((other for other in others if other in edges and other not in seen), None)
        if other is not None:
            seen.add(other)
            stack.append((other, iter(edges[other])))
            continue
        stack.pop()
        if node is not None:
            finished.append(node)
            for other in backward.keys() & edges[node]:
                backward[other].append(node)
    for start in reversed(finished):
        if start in seen:
            seen.remove(start)
            component = [start]
            for member in component:
                fresh = [other for other in backward[member] if other in seen]
                seen.difference_update(fresh)
                component += fresh
            yield dict.fromkeys(component)


def _shortest_path(edges: Mapping[str, Collection[str]], start: str, end: str) -> list[str]:
    came_from, pending = {start: start}, deque([start])
    while end not in came_from:
        node = pending.popleft()
        for other in edges[node]:
            if other not in came_from:
                came_from[other] = node
                pending.append(other)
    path = [end]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]

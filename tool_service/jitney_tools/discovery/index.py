"""Ranks tools for a request by meaning and by words. Everything here blocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitney_core.plans.manifest import ToolSpec
from jitney_core.text.embedding.contract import unit_rows
from jitney_core.text.words import damping, query_terms, rarity
from jitney_core.values import Json

Vector = NDArray[np.float32]

_WORD_WEIGHT = 0.03
"""What a point of BM25 adds to a cosine. Not scaling it to the best match keeps weak matches weak."""
_CONTRACT_WEIGHT = 2
"""A tool's own description counts as this many served requests."""
_JOINT = re.compile(r"[_.\-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Profile(NamedTuple):
    """A text, or the sum of several."""

    terms: Counter[str]
    vector: Vector | None

    def with_served(self, served: "Profile") -> "Profile":
        vector = self.vector
        if vector is not None and served.vector is not None:
            vector = _CONTRACT_WEIGHT * vector + served.vector
        return Profile(self.terms + served.terms, vector)


class ToolIndex:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._count = len(profiles)
        self._vectors: Vector | None = None
        vectors = [profile.vector for profile in profiles if profile.vector is not None]
        if vectors and len(vectors) == len(profiles):
            self._vectors = unit_rows(np.stack(vectors))
        self._postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
        mean_length = sum(profile.terms.total() for profile in profiles) / max(len(profiles), 1) or 1
        for row, profile in enumerate(profiles):
            damped = damping(profile.terms.total(), mean_length)
            for term, count in profile.terms.items():
                self._postings[term][row] = count / (count + damped)

    def rank(self, query: str, vector: Vector | None, across: Mapping[int, float]) -> list[int]:
        """The rows, best first. By words alone, only those that share one.

        `across` has another embedder's cosines for some rows, and the higher of the two counts.
        """
        scores = np.zeros(self._count)
        for term in query_terms(query):
            if rows := self._postings.get(term):
                weight = _WORD_WEIGHT * rarity(len(rows), self._count)
                scores[list(rows)] += weight * np.fromiter(rows.values(), float)
        if vector is None or self._vectors is None:
            return [row for row in np.argsort(-scores, kind="stable").tolist() if scores[row]]
        cosines = self._vectors @ vector
        for row, cosine in across.items():
            cosines[row] = max(cosines[row], cosine)
        return list(np.argsort(-(scores + cosines), kind="stable").tolist())


def text_of(spec: ToolSpec) -> str:
    """`not_for` is left out, since it would draw just the requests that it warns of."""
    requests = (example.request for example in spec.examples)
    return " ".join([f"{_JOINT.sub(' ', spec.name)}: {spec.description}", *requests, *_field_words(spec.input)])


def _field_words(schema: Json) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        yield _JOINT.sub(" ", name)
        if isinstance(field, dict):
            yield from map(str, [field.get("description", ""), *field.get("enum", ())])
            yield from _field_words(field)

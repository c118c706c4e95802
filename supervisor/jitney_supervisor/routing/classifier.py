"""Scores for a text, one for each playbook: near 1 beside the playbook's examples, and near 0 far from them all.

It is a kernel ridge regression on meaning (embeddings) and spelling together. Unlike a softmax, which must share out
its whole belief, it can score every playbook low, so unrelated text is noticed even if there is only one.
"""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jitney_core.text.embedding import Embedder
from jitney_supervisor.routing import wording
from jitney_supervisor.routing.confidence import Basis, Evidence
from jitney_supervisor.routing.reader import Reader
from jitney_supervisor.routing.spelling import Floats, SpellingIndex

# Chosen by cross-validating examples. A change here calls for a new `router.VERSION` and a new fit of `confidence`.
RIDGE = 0.2
_MEANING_SHARPNESS = (3.0, 10.0)
"""For the first model and the second, whose cosines all lie above 0.7."""
_SPELLING_SHARPNESS = 1.0
_ID_DIGITS = 4  # Shorter numbers can carry meaning: error 404, form W-2.
_PROBES = 64


class Ranking(NamedTuple):
    order: NDArray[np.intp]
    """The playbooks' places in the training order, best first."""
    evidence: Evidence
    """For the first."""


class Classifier(NamedTuple):
    owners: NDArray[np.intp]
    """The playbook that each example is from, or -1 for a text that only counts against one."""
    vectors: Floats
    """For each model, a row for each example."""
    weights: Floats
    """A row for each example and a column for each playbook."""
    spelling_share: float
    keywords: SpellingIndex

    @classmethod
    def train(cls, examples: Sequence[Sequence[str]], reader: Reader) -> Self:
        """Learn from the examples of each playbook."""
        texts = [plain(text) for group in examples for text in group]
        owners = np.repeat(np.arange(len(examples)), [len(group) for group in examples])
        vectors, share = embed(texts, reader), reader.spelling_share
        if share is None:
            share = _spelling_share(texts, vectors[0], reader.embedders[0]) if reader.embedders else 1.0
        return cls.solve(texts, vectors, owners, np.eye(len(examples), dtype=np.float32)[owners], share, RIDGE)

    @classmethod
    def solve(
        cls,
        texts: Sequence[str],
        vectors: Floats,
        owners: NDArray[np.intp],
        targets: Floats,
        spelling_share: float,
        ridge: float | NDArray[np.float64],
    ) -> Self:
        """Give each text nearly its row of `targets` as its scores. The higher its ridge, the less nearly."""
        keywords = SpellingIndex.of(texts)
        spelling = np.stack([keywords.similarities(text) for text in texts])
        kernel = _likeness(vectors @ vectors.transpose(0, 2, 1), spelling, spelling_share)
        kernel[np.diag_indices_from(kernel)] += ridge
        return cls(owners, vectors, np.linalg.solve(kernel, targets).astype(np.float32), spelling_share, keywords)

    def scores(self, text: str, vectors: Floats) -> Floats:
        """For a plain text, with its vector from each model."""
        # einsum stays on this thread, where `@` would wake a pool of BLAS threads for every request.
        meaning = np.einsum("med,md->me", self.vectors, vectors)
        likeness = _likeness(meaning, self.keywords.similarities(text), self.spelling_share)
        scores: Floats = np.einsum("e,ep->p", likeness, self.weights)
        return scores

    def rank(self, text: str, reader: Reader, taught: "Classifier | None" = None) -> list[Ranking]:
        """Its own ranking and then, if given, that of a classifier that had feedback too."""
        text = plain(text)
        vectors = embed([text], reader)[:, 0]
        return [classifier._ranking(text, vectors, reader) for classifier in (self, taught) if classifier]

    def _ranking(self, text: str, vectors: Floats, reader: Reader) -> Ranking:
        scores = self.scores(text, vectors)
        order = (-scores).argsort(kind="stable")
        best, second = [*scores[order[:2]].clip(min=0).tolist(), 0.0][:2]  # There may be no second.
        basis, closeness = self._basis(reader), 0.0
        if basis is not Basis.SPELLING:
            centre = self.vectors[0, self.owners == order[0]].mean(axis=0)
            closeness = float(centre @ vectors[0] / np.linalg.norm(centre))
        examples = int((self.owners == order[0]).sum())
        return Ranking(
            order, Evidence(basis, best, second, closeness, examples, len(scores), wording.is_unspaced(text))
        )

    def _basis(self, reader: Reader) -> Basis:
        if reader.spelling_share is not None:
            return Basis.MULTILINGUAL if self.spelling_share < 0.5 else Basis.UNSPACED
        if self.spelling_share >= 0.5:
            return Basis.SPELLING
        return Basis.TWO_MODELS if len(reader.embedders) > 1 else Basis.ONE_MODEL

    def pack(self) -> bytes:
        packed = io.BytesIO()
        np.savez(packed, *self[:-1], *self.keywords)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            owners, vectors, weights, share, *keywords = arrays.values()
        return cls(owners, vectors, weights, float(share), SpellingIndex(*keywords))


def embed(texts: Sequence[str], reader: Reader) -> Floats:
    """For each model, a row for each text."""
    if not reader.embedders:
        return np.zeros((0, len(texts), 0), np.float32)
    return np.stack([embedder.embed(texts) for embedder in reader.embedders])


def plain(text: str) -> str:
    return wording.mask_numbers(wording.fold(text), digits=_ID_DIGITS)


def _kernel(cosines: Floats, sharpness: float) -> Floats:
    """0 for unrelated texts and 1 for equal ones, curved so that one close example outweighs several loose ones."""
    kernel: Floats = np.expm1(np.float32(sharpness) * cosines) / np.float32(np.expm1(sharpness))
    return kernel


def _likeness(meaning: Floats, spelling: Floats, spelling_share: float) -> Floats:
    share = np.float32(spelling_share)
    likeness: Floats = share * _kernel(spelling, _SPELLING_SHARPNESS)
    for cosines, sharpness in zip(meaning, _MEANING_SHARPNESS, strict=False):
        likeness += (1 - share) / len(meaning) * _kernel(cosines, sharpness)
    return likeness


def _spelling_share(texts: Sequence[str], vectors: Floats, embedder: Embedder) -> float:
    """Lean on spelling as far as the model cannot read the examples' language.

    A model that can read a text puts it far from nonsense of the same shape. This needs only one example to tell.
    """
    step = math.ceil(len(texts) / _PROBES)
    nonsense = embedder.embed([wording.scramble(text) for text in texts[::step]])
    blindness = np.median((vectors[::step] * nonsense).sum(axis=1))
    return float(np.interp(blindness, (0.25, 0.5), (0.2, 0.95)))

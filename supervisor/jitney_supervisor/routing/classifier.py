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
from jitney_supervisor.routing.confidence import Evidence
from jitney_supervisor.routing.spelling import Floats, SpellingIndex

# Chosen by cross-validating examples. A change here calls for a new `router.VERSION` and a new fit of `confidence`.
_RIDGE = 0.2
_MEANING_SHARPNESS = 3.0
_SPELLING_SHARPNESS = 1.0
_ID_DIGITS = 4  # Shorter numbers can carry meaning: error 404, form W-2.
_PROBES = 64


class Classifier(NamedTuple):
    owners: NDArray[np.intp]
    """The playbook that each example is from."""
    vectors: Floats
    """The examples' embeddings. Without a model they have no columns."""
    weights: Floats
    """A row for each example and a column for each playbook."""
    spelling_share: float
    keywords: SpellingIndex

    @classmethod
    def train(cls, examples: Sequence[Sequence[str]], embedder: Embedder | None) -> Self:
        """Learn from the examples of each playbook."""
        texts = [_plain(text) for group in examples for text in group]
        owners = np.repeat(np.arange(len(examples)), [len(group) for group in examples])
        targets = np.eye(len(examples), dtype=np.float32)[owners]
        keywords = SpellingIndex.of(texts)
        vectors = embedder.embed(texts) if embedder else targets[:, :0]
        share = _spelling_share(texts, vectors, embedder) if embedder else 1.0
        kernel = _likeness(vectors @ vectors.T, np.stack([keywords.similarities(text) for text in texts]), share)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        return cls(owners, vectors, np.linalg.solve(kernel, targets).astype(np.float32), share, keywords)

    def rank(self, text: str, embedder: Embedder | None) -> tuple[NDArray[np.intp], Evidence]:
        """The playbooks' places in the training order, best first, and the evidence for the first."""
        text = _plain(text)
        vector = embedder.embed([text])[0] if embedder else self.vectors[0]
        # einsum stays on this thread, where `@` would wake a pool of BLAS threads for every request.
        meaning = np.einsum("ed,d->e", self.vectors, vector)
        likeness = _likeness(meaning, self.keywords.similarities(text), self.spelling_share)
        scores = np.einsum("e,ep->p", likeness, self.weights)
        ranked = (-scores).argsort(kind="stable")
        best, second = [*scores[ranked[:2]].clip(min=0).tolist(), 0.0][:2]  # There may be no second.
        examples = self.vectors[self.owners == ranked[0]]
        closeness = None
        if self.spelling_share < 0.5:
            centre = examples.mean(axis=0)
            closeness = float(centre @ vector / np.linalg.norm(centre))
        return ranked, Evidence(best, second, closeness, len(examples), len(scores), wording.is_unspaced(text))

    def pack(self) -> bytes:
        packed = io.BytesIO()
        np.savez(packed, *self[:-1], *self.keywords)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            owners, vectors, weights, share, *keywords = arrays.values()
        return cls(owners, vectors, weights, float(share), SpellingIndex(*keywords))


def _plain(text: str) -> str:
    return wording.mask_numbers(wording.fold(text), digits=_ID_DIGITS)


def _kernel(cosines: Floats, sharpness: float) -> Floats:
    """0 for unrelated texts and 1 for equal ones, curved so that one close example outweighs several loose ones."""
    kernel: Floats = np.expm1(np.float32(sharpness) * cosines) / np.float32(np.expm1(sharpness))
    return kernel


def _likeness(meaning: Floats, spelling: Floats, spelling_share: float) -> Floats:
    share = np.float32(spelling_share)
    likeness: Floats = (1 - share) * _kernel(meaning, _MEANING_SHARPNESS)
    likeness += share * _kernel(spelling, _SPELLING_SHARPNESS)
    return likeness


def _spelling_share(texts: Sequence[str], vectors: Floats, embedder: Embedder) -> float:
    """Lean on spelling as far as the model cannot read the examples' language.

    A model that can read a text puts it far from nonsense of the same shape. This needs only one example to tell.
    """
    step = math.ceil(len(texts) / _PROBES)
    nonsense = embedder.embed([wording.scramble(text) for text in texts[::step]])
    blindness = np.median((vectors[::step] * nonsense).sum(axis=1))
    return float(np.interp(blindness, (0.25, 0.5), (0.2, 0.95)))

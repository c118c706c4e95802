"""One tenant's corrections to the scores of the classifier that all tenants share.

They are a second kernel ridge regression, on what the first got wrong about the tenant's feedback. So they are quick to
fit however large the catalogue is, and they fade to nothing for a text that is unlike all the feedback.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from jitney_supervisor.routing.classifier import RIDGE, Classifier, embed, plain
from jitney_supervisor.routing.feedback import Feedback
from jitney_supervisor.routing.reader import Reader

_REFUSAL_RIDGE = 1.5
"""A sender may refuse the right playbook for its amount. So one refusal takes 40% off a text's score, and three 67%."""


def with_vectors(feedback: Mapping[str, Feedback], reader: Reader) -> dict[str, Feedback]:
    """Those that this reader has not embedded before, now embedded."""
    return {
        task_id: replace(it, reader=reader.identity, vector=embed([plain(it.text)], reader).astype("<f2").tobytes())
        for task_id, it in feedback.items()
        if it.reader != reader.identity
    }


def fit(shared: Classifier, names: Sequence[str], feedback: Sequence[Feedback]) -> Classifier:
    """Its scores are to be added to those of `shared`. All the feedback has vectors, and is about one of `names`."""
    texts = [plain(it.text) for it in feedback]
    models, _, dimensions = shared.vectors.shape
    rows = [np.frombuffer(it.vector, "<f2").astype(np.float32).reshape(models, dimensions) for it in feedback]
    owners, fits = np.array([names.index(it.playbook) for it in feedback]), np.array([it.fits for it in feedback])
    chosen = np.eye(len(names), dtype=np.float32)[owners]
    scores = np.stack([shared.scores(text, vectors) for text, vectors in zip(texts, rows, strict=True)])
    # A refusal says nothing about the other playbooks.
    errors = np.where(fits[:, None], chosen - scores, -chosen * scores.clip(min=0))
    ridges = np.where(fits, RIDGE, _REFUSAL_RIDGE)
    return Classifier.solve(
        texts, np.stack(rows, axis=1), np.where(fits, owners, -1), errors, shared.spelling_share, ridges
    )

"""One tenant's classifier: the one that all share, fitted again with that tenant's feedback."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from jitney_supervisor.routing.classifier import RIDGE, Classifier, embed, plain
from jitney_supervisor.routing.examples import Examples
from jitney_supervisor.routing.feedback import Feedback
from jitney_supervisor.routing.reader import Reader

_FEEDBACK_RIDGE = 0.5
"""Feedback is trusted less than an example. A sender may refuse the right playbook for its amount, for instance."""


def with_vectors(feedback: Mapping[str, Feedback], reader: Reader) -> dict[str, Feedback]:
    """Those that this reader has not embedded before, now embedded."""
    return {
        task_id: replace(it, reader=reader.identity, vector=embed([plain(it.text)], reader).astype("<f2").tobytes())
        for task_id, it in feedback.items()
        if it.reader != reader.identity
    }


def fit(shared: Classifier, examples: Examples, feedback: Sequence[Feedback]) -> Classifier:
    """All the feedback has vectors, and is about one of the examples' playbooks."""
    texts = [plain(it.text) for it in feedback]
    models, _, dimensions = shared.vectors.shape
    rows = [np.frombuffer(it.vector, "<f2").astype(np.float32).reshape(models, dimensions) for it in feedback]
    playbooks = [examples.names.index(it.playbook) for it in feedback]
    targets = np.eye(len(examples.names), dtype=np.float32)[[*shared.owners, *playbooks]]
    owners = np.array([*shared.owners, *playbooks])
    for place, (it, text, vectors) in enumerate(zip(feedback, texts, rows, strict=True), len(shared.owners)):
        if not it.fits:  # A refusal says nothing about the other playbooks, so they keep their scores.
            targets[place], owners[place] = shared.scores(text, vectors) * (1 - targets[place]), -1
    return Classifier.solve(
        [*(plain(text) for group in examples.learned for text in group), *texts],
        np.concatenate([shared.vectors, np.stack(rows, axis=1)], axis=1),
        owners,
        targets,
        shared.spelling_share,
        np.repeat([RIDGE, _FEEDBACK_RIDGE], [len(shared.owners), len(feedback)]),
    )

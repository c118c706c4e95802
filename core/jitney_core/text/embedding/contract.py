"""What every embedder gives: vectors of length 1, whose inner product is their cosine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from jitney_core.errors import JitneyError

if TYPE_CHECKING:  # NumPy is slow to import, and most processes never embed.
    import numpy as np
    from numpy.typing import NDArray


class EmbedderUnavailable(JitneyError):
    """The embedding model cannot be loaded or run. Callers go on with keywords."""


class Embedder(Protocol):
    identity: str
    """Vectors can be compared only if their embedders have the same identity."""
    dimensions: int

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of length 1 for each text. Any thread may call it. Raises `EmbedderUnavailable`."""


def unit_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row of zeros stays as it is."""
    import numpy as np

    scaled: NDArray[np.float32] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    return scaled

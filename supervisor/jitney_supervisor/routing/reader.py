"""The models that a text and the examples are read with. It depends on the languages of both."""

from enum import Enum
from typing import NamedTuple

from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding import Embedder
from jitney_core.text.embedding.supplements import MULTILINGUAL, SECOND_ENGLISH, load_supplement


class Languages(Enum):
    ENGLISH = "english"
    OTHER = "other"
    """The text or the examples are not in English. They may be in different languages."""
    UNSPACED = "unspaced"
    """Both are in a script without spaces, where a shared character says much."""


class Reader(NamedTuple):
    embedders: tuple[Embedder, ...] = ()
    """None, one, or the default English model and the second."""
    spelling_share: float | None = None
    """Given for the multilingual model. For any other, training finds out how well it reads the examples."""
    is_provisional: bool = False
    """It lacks a supplement that may yet be loaded."""

    @property
    def identity(self) -> str:
        return "+".join(embedder.identity for embedder in self.embedders) or "keywords"


def load_reader(settings: EmbeddingSettings, main: Embedder | None, languages: Languages) -> Reader:
    """It blocks. Until a supplement can be had, the main embedder works alone."""
    if languages is Languages.ENGLISH:
        if main and (second := load_supplement(settings, SECOND_ENGLISH)):
            return Reader((main, second))
    elif multilingual := load_supplement(settings, MULTILINGUAL):
        return Reader((multilingual,), 0.6 if languages is Languages.UNSPACED else 0.2)
    return Reader((main,) if main else (), is_provisional=settings.is_supplemented)

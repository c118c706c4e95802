"""Whether a text is in a language other than English, so that it needs the multilingual model.

A wrong answer costs some accuracy and nothing else. A few words with no accent often pass for English.
"""

import re
from collections import Counter
from functools import cache, lru_cache
from itertools import chain

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from jitney_core.text.words import FUNCTION_WORDS, UNSPACED

_CHARACTERS = 300
_WORD = re.compile(rf"{UNSPACED.pattern.removesuffix('+')}|(?:(?!{UNSPACED.pattern})[^\W\d_])+")
"""In a script without spaces, each character counts as a word."""
_LAST_LATIN, _VIETNAMESE = "\u024f", re.compile("[\u1e00-\u1eff]")
_ENGLISH, _OTHER_SCRIPT = "english", "other script"
_LANGUAGES = ("danish", "dutch", "finnish", "french", "german", "italian", "portuguese", "spanish", "swedish")


def is_foreign(text: str) -> bool:
    """True if a third of it is in another script, or if it has more of another language's marks than of English's."""
    text = text[:_CHARACTERS]
    words = text.split() if text.isascii() else _WORD.findall(text)
    marks = Counter(chain.from_iterable(map(_marks, words)))
    if 3 * marks.pop(_OTHER_SCRIPT, 0) >= max(len(words), 1):
        return True
    english, other = marks.pop(_ENGLISH, 0), max(marks.values(), default=0)
    return other > english + 1 or (other > english == 0 and not text.isascii())


@lru_cache(50_000)
def _marks(word: str) -> tuple[str, ...]:
    """The languages that the word speaks for. One of their commonest words does, and an accent speaks for them all."""
    if max(word) > _LAST_LATIN and not _VIETNAMESE.search(word):
        return (_OTHER_SCRIPT,)
    if not word.isascii() and word.islower():  # With a capital, it may be a name in an English text.
        return _LANGUAGES
    if len(word) == 1 and word not in "iI":
        return ()
    if (lower := word.lower()) in FUNCTION_WORDS or not _without_commonest(_ENGLISH).analyze(lower):
        return (_ENGLISH,)
    return tuple(name for name in _LANGUAGES if not _without_commonest(name).analyze(lower))


@cache
def _without_commonest(language: str) -> TextAnalyzer:
    return TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.stopword(language)).build()

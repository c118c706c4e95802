"""Keyword search: text as terms (folded, stemmed, and findable in scripts that use no spaces), and BM25 scores."""

import math
import re
import unicodedata
from collections.abc import Mapping

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

UNSPACED = re.compile(
    "["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3041-\u30ff\u3400-\u9fff\U00020000-\U0003134f"  # Kana, Han
    "\uac00-\ud7a3"  # Hangul has spaces, but joins particles to its words.
    "]+"
)
_JOINT = re.compile(r"[-_./#:]")
_JOINED = re.compile(rf"(?<![^\W_])[^\W_]++(?:{_JOINT.pattern}[^\W_]++)+")
_DIGIT = re.compile(r"\d")
_LONGEST_TERM_BYTES = 128


def analyzer() -> TextAnalyzer:
    """It expects text that has been through `spell_out`."""
    return (
        TextAnalyzerBuilder(Tokenizer.simple())
        .filter(Filter.remove_long(_LONGEST_TERM_BYTES))
        .filter(Filter.lowercase())
        .filter(Filter.ascii_fold())
        .filter(Filter.stemmer("english"))
        .build()
    )


def spell_out(text: str) -> str:
    """Put spaces round every term. A code such as INV-2024-001 counts as a whole, as well as by its parts."""
    if not text.isascii():
        text = UNSPACED.sub(_characters_and_pairs, unicodedata.normalize("NFKC", text))
    return " ".join([text, *_joined_codes(text)]) if _DIGIT.search(text) else text


def terms(text: str) -> list[str]:
    return _ANALYZER.analyze(spell_out(text))


def query_terms(query: str) -> list[str]:
    """The distinct terms of a query, without those that only make it a sentence, unless it has no others."""
    distinct = list(dict.fromkeys(terms(query)))
    return [term for term in distinct if term not in FUNCTION_WORDS] or distinct


def _joined_codes(text: str) -> list[str]:
    return [_JOINT.sub("", joined) for joined in _JOINED.findall(text) if _DIGIT.search(joined)]


def _characters_and_pairs(run: re.Match[str]) -> str:
    characters = run[0]
    pairs = (characters[start : start + 2] for start in range(len(characters) - 1))
    return " ".join(["", *characters, *pairs, ""])


_ANALYZER = analyzer()
FUNCTION_WORDS = frozenset(
    terms(
        "a an and are as at be been but by did do does for from had has have he her his how i if in into is it its me "
        "my of on or our s she so that the their them there these they this to was we were what when where which who "
        "whom why with would you your"
    )
)


_SATURATION = 1.2
"""BM25's k1."""
_LENGTH_EFFECT = 0.75
"""BM25's b."""


def rarity(having: int, total: int) -> float:
    """A term's inverse document frequency."""
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def damping(length: int, mean_length: float) -> float:
    """A term that occurs `count` times in a text of this length earns `count / (count + damping)` of its rarity."""
    return _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / mean_length)


def bm25(words: list[str], rarities: Mapping[str, float], mean_length: float) -> float:
    damped = damping(len(words), mean_length)
    counts = ((rarities[term], words.count(term)) for term in rarities.keys() & words)
    return math.fsum(weight * count / (count + damped) for weight, count in counts)

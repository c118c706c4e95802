"""A text with what does not bear on its intent taken out."""

import re
import unicodedata
from itertools import pairwise

_CHARACTERS = 2_000  # A request says what it wants early, and the embedding model reads no further.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul.
_WORD = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+")
_TOKEN = re.compile(r"#?[a-z0-9]+(?:[-_.,/][a-z0-9]+)*")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match


def fold(text: str) -> str:
    readable = text.lstrip()[:_CHARACTERS].encode(errors="replace").decode()
    return unicodedata.normalize("NFKC", readable).casefold()[:_CHARACTERS]


def mask_numbers(folded: str, *, digits: int) -> str:
    """Put one sign for every token with that many digits or more, so that all order numbers are alike."""
    return _TOKEN.sub(lambda token: "#" if sum(map(str.isdigit, token[0])) >= digits else token[0], folded)


def words(folded: str) -> list[str]:
    """In a script without spaces, each run of characters counts as one."""
    return _WORD.findall(folded)


def is_unspaced(folded: str) -> bool:
    """Whether most of it is in a script without spaces."""
    found = words(folded)
    return 2 * sum(len(word) for word in found if _IS_UNSPACED(word)) > sum(map(len, found))


def fragments(folded: str) -> set[str]:
    """Pairs of words, and pieces of words, which survive a typo or another ending."""
    found = words(folded)
    pieces = {f"{first}|{second}" for first, second in pairwise(found)}
    for word in found:
        padded, sizes = (word, (1, 2)) if _IS_UNSPACED(word) else (f" {word} ", (2, 3, 4))
        pieces.update(padded[start : start + size] for size in sizes for start in range(len(padded) - size + 1))
    return pieces


def scramble(folded: str) -> str:
    """Nonsense of the same shape and in the same script."""
    return "".join(chr(ord(letter) + 1) if letter.isalpha() else letter for letter in folded)

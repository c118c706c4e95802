"""Counting tokens without knowing the model. The estimate errs high, most of all on ids, which split worst."""

import re

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|\s{2,}|[^ ]")
_LONGEST_ID = 64
_ELLIPSIS = " …"


def count_tokens(text: str) -> int:
    """The counts of the parts of a text add up to at least that of the whole."""
    return max(sum(map(_cost, _PIECE.findall(text))), _divide(len(text), 4))


def fits(text: str, tokens: int) -> bool:
    return len(text) <= 4 * tokens and count_tokens(text) <= tokens


def cut_to(text: str, tokens: int) -> str:
    """The text, or as much of its start as fits with an ellipsis."""
    if fits(text, tokens):
        return text
    left, end = tokens - count_tokens(_ELLIPSIS), 0
    for piece in _PIECE.finditer(text, 0, max(0, 4 * left)):
        left -= _cost(piece[0])
        if left < 0:
            break
        end = piece.end()
    if " " in text[max(0, end - _LONGEST_ID) : end] and text[end : end + 1].strip():
        end = text.rindex(" ", 0, end)  # Half of an id would read as another id.
    return text[:end].rstrip() + _ELLIPSIS if end else ""


def _cost(piece: str) -> int:
    if not piece.isascii():
        return _divide(len(piece.encode(errors="replace")), 2)
    if piece[-1].islower():
        return _divide(len(piece), 6)
    return _divide(len(piece), 2)


def _divide(number: int, by: int) -> int:
    return -(-number // by)

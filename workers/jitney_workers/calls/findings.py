"""What tools have told a step, as opposed to what it took from memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice

from jitney_core.values import Json

SEARCH = "search"
NOT_SOURCES = (SEARCH, "calculate")
"""These built-in tools give what memory holds, or what follows from their arguments."""
FINDINGS_KEPT = 8
_READ_CHARACTERS = 16_000
"""Reading figures is slow, so further into a result a value is found only as it is spelled."""
_AROUND, _EXCERPTS = 80, 20


@dataclass(slots=True)
class Finding:
    arguments: Json
    result: Json

    def gives(self, value: str) -> bool:
        """A result that only repeats the call's argument is no source for it."""
        return _has(self.result, value) and not _has(self.arguments, value)

    def gives_some_of(self, text: str) -> bool:
        """Whether a statement's values are from this call. Its subject, such as an order's id, may be an argument."""
        from jitney_core.text.claims import claims_in, overlap

        if any(text in leaf for leaf in leaves_of(self.result)):
            return not any(text in leaf for leaf in leaves_of(self.arguments))
        claims = claims_in(text[:_READ_CHARACTERS])
        values = [it.text[one.start : one.end] for it in claims for one in it.figures if one.value != it.about]
        if values := [value for value in values if not _has(self.arguments, value)]:
            return all(_has(self.result, value) for value in values)
        words, asked, found = (
            {word for leaf in _opening(it) for claim in claims_in(leaf) for word in claim.words}
            for it in (text, self.arguments, self.result)
        )
        return not any(it.figures for it in claims) and overlap([*words - asked], [*found]) >= 0.5


def leaves_of(value: Json) -> Iterator[str]:
    """Its texts and numbers."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(part)
    elif isinstance(value, str):
        yield value
    elif value is not None and not isinstance(value, bool):
        yield f"{Decimal(str(value)):f}"


def _has(given: Json, value: str) -> bool:
    from jitney_core.text.claims import claim_of, claims_in

    wanted = claim_of(value)
    excerpts = (
        leaf[max(at - _AROUND, 0) : at + len(value) + _AROUND]
        for leaf in leaves_of(given)
        if (at := leaf.find(value)) >= 0
    )
    texts = chain(islice(excerpts, _EXCERPTS), _opening(given))
    return any(text == value or any(it.states(wanted) for it in claims_in(text)) for text in texts)


def _opening(given: Json) -> Iterator[str]:
    left = _READ_CHARACTERS
    for leaf in leaves_of(given):
        if len(leaf) > left:
            yield leaf[:left].rpartition(" ")[0]  # A number that is cut short would be another number.
            return
        left -= len(leaf) + 1
        yield leaf

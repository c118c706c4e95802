"""What tools have told a step, as opposed to what it took from memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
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

    def bears_out(self, text: str) -> bool:
        """Whether every sentence is from this call. What one is about, such as an order's id, may be an argument.

        One fresh value is not enough: it would make a source of whatever was recalled and written beside it.
        """
        from jitney_core.text.agreement import overlap
        from jitney_core.text.claims import Claim, claims_in

        if any(text in leaf for leaf in leaves_of(self.result)):
            return not any(text in leaf for leaf in leaves_of(self.arguments))

        @cache
        def words() -> list[set[str]]:
            sides = (self.arguments, self.result)
            return [
                {word for leaf in _opening(it) for claim in claims_in(leaf) for word in claim.words} for it in sides
            ]

        def is_given(claim: Claim) -> bool:
            if values := [claim.text[it.start : it.end] for it in claim.figures if it.value != claim.about]:
                return all(map(self.gives, values))
            asked, found = words()
            return overlap([*set(claim.words) - asked], [*found]) >= 0.5

        return len(text) <= _READ_CHARACTERS and all(map(is_given, claims_in(text)))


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

"""A currency is never dropped: an amount in a text becomes a bare number only if it is in the parameter's currency.

That is the currency which the parameter declares or has in its name, else any that the playbook's examples show, else
the US dollar. A playbook with a parameter `currency` takes any, since the currency then arrives beside the number.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import ClassVar

from jitney_core.text.numerals import shifted
from jitney_core.values import Json
from jitney_supervisor.routing.kinds import ParameterType, spellings
from jitney_supervisor.routing.mentions.choices import Choices
from jitney_supervisor.routing.mentions.currencies import Codes, codes_of, is_currency, usual
from jitney_supervisor.routing.mentions.figures import Figure, figures
from jitney_supervisor.routing.mentions.finder import Mention, Unclear, name_words, names_currency, tidy

_MONEY_NAMES = {"amount", "price", "cost", "budget", "fee", "refund", "payment", "balance", "tip", "salary"}
_CENT_NAMES = {"cents", "pence"}
_DOLLAR = frozenset(["USD"])


@dataclass(frozen=True)
class Money:
    """What one numeric parameter makes of money."""

    expected: bool
    """It is known to be for money, so even a number with no currency beside it is an amount."""
    currencies: Sequence[Codes] | None
    """None if another parameter takes the currency from the text."""
    in_cents: bool
    signed: bool

    @staticmethod
    def of(name: str, kinds: Mapping[str, ParameterType], examples: Sequence[str], given: str) -> "Money":
        """`given` is the value that the request gives a parameter `currency`, if it does."""
        words, branches = name_words(name), kinds[name].branches
        declared = [codes_of(it["currency"]) for it in branches if isinstance(it.get("currency"), str)]
        declared = declared or [usual(codes_of(word), "") for word in words if is_currency(word)]
        amounts = [it for example in examples for it in figures(tidy(example[:200])) if it.is_money]
        shown = list(dict.fromkeys(usual(it.currencies, it.text) for it in amounts if it.currencies))
        carried = [usual(codes_of(given), "")] if given else None
        lowest = [it.get("minimum") or it.get("exclusiveMinimum") or 0 for it in branches]
        return Money(
            expected=bool(declared) or not (_MONEY_NAMES | _CENT_NAMES).isdisjoint(words[-1:]),
            currencies=declared or (carried if any(map(names_currency, kinds)) else shown or [_DOLLAR]),
            in_cents=not _CENT_NAMES.isdisjoint(words),
            signed=min(lowest) < 0 or any(it.is_negative for it in amounts),
        )

    def check_currency(self, figure: Figure, found: Sequence[Figure]) -> None:
        """`found` is all the figures of the text."""
        # A currency that stands alone, as in "20, in euros", may be that of any amount.
        for marked in (it for it in found if it.is_money and (it is figure or not it.has_number)):
            if self.currencies is not None and not any(own <= marked.currencies for own in self.currencies):
                names = " or ".join(sorted({code for own in self.currencies for code in own}))
                raise Unclear(f"{marked.quote!r} may not be in {names}, which is the parameter's currency")

    def amount(self, value: Decimal, figure: Figure) -> Decimal:
        """The figure's value as the parameter takes it."""
        if value < 0 and not self.signed:
            raise Unclear(f"{figure.quote!r} is negative, and the parameter has no minimum below 0")
        if not self.in_cents:
            return value
        if not figure.is_money:
            raise Unclear(f"{figure.quote!r} may or may not be in cents")
        return shifted(value, 2)


class Currency:
    """Finds the value of a parameter `currency`: one of its choices, or else an ISO code."""

    most_characters: ClassVar[int] = 5_000

    def __init__(self, kind: ParameterType) -> None:
        words = [pair for branch in kind.branches for pair in spellings(branch) if isinstance(pair[1], str)]
        self._choices = [(usual(codes_of(word), ""), choice) for word, choice in words]
        self._by_name = Choices(words)
        self._default = next((it["default"] for it in kind.branches if isinstance(it.get("default"), str)), "")

    def within(self, text: str, today: date) -> Iterator[Mention]:
        yield from self._by_name.within(text, today)
        if (codes := _currencies_in(text)) is None:
            return
        if self._default and self._fits(self._default, codes):
            found: list[Json] = [self._default]
        elif self._choices:
            found = [choice for own, choice in self._choices if own <= codes]
        else:
            found = [code for code in sorted(usual(codes, text)) if is_currency(code) or code.isupper()]
        if not found:
            raise Unclear("its amounts are in several currencies, or in one that the playbook does not take")
        yield from map(Mention, found)

    def _fits(self, value: Json, codes: Codes) -> bool:
        meanings = [own for own, choice in self._choices if choice == value] or [codes_of(str(value))]
        return any(own <= codes for own in meanings)


def _currencies_in(text: str) -> Codes | None:
    """Those that fit every mark in the text, or None if it has no mark."""
    marks = [figure.currencies for figure in figures(tidy(text)) if figure.is_money]
    return frozenset.intersection(*marks) if marks else None

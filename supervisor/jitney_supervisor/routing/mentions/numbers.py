"""Numbers and amounts of money. A text holds many numbers, so what stands beside each decides whose it can be.

A parameter takes the first of these that the text has:

1. A number beside one of its labels: "3 nights", "order no. 1042".
2. An amount of money, unless the parameter is an integer that is not for money.
3. If it is required, a number in digits that is not a date, a time, a percentage or another parameter's.

An answer to a question may also spell its number, and may have a unit that the question asks for: see `answering`.

Only the number arrives, so whatever else gives it its meaning must be what the parameter expects: see `Money`.
"""

import re
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import ClassVar, NamedTuple

from jitney_supervisor.routing.mentions import phrases
from jitney_supervisor.routing.mentions.figures import Figure, figures
from jitney_supervisor.routing.mentions.finder import LETTER, Mention, Unclear, tidy
from jitney_supervisor.routing.mentions.money import Money

_WORD_BEFORE = re.compile(r"([^\W\d_]+)(?: (?:id|number|no\.?|is|of))* ?[:=]? ?#?$")
_WORD_AFTER = re.compile(r"[ -]?([^\W\d_]+)")
_UNIT = re.compile(r"(?:second|minute|hour|day|week|month|year|time|am|pm|o)s?$|[天周年点次]|个月|小时|分钟")
_JOINING_WORD = re.compile(
    "(?:and|as|at|back|because|but|by|for|from|has|in|is|now|off|on|or|please|to|was|with)$|[给到的吧了]|谢谢"
)
_PERCENT_LABELS = {"percent", "percentage", "pct", "%"}
_COUNTED = re.compile(r"\b(?:how many|number of) (?:more )?(\w+)(?: (\w+s)\b)?|(?:几|多少)(个月|小时|分钟|\w)")
_MEASURED_IN = re.compile(r"(?:\bin |\()([a-z]+s)\b")
_AGE = re.compile(r"\bhow old\b|\bage\b|几岁|多大|年龄")
_BEFORE_A_COUNT = {"", "just", "only", "is", "s", "need", "want", "take", "like", "要", "就", "我要"}
"""After any other word, "one" may point at something, as in "that one" or "the large one"."""
_SHARE = re.compile(
    r"\bhalf\b(?![- ](?:an? |of an? )?(?:hour|day|week|month|year|past))|\b(?:third|quarter|fifth|tenth)s? of\b"
    r"|\b(?:rest|most|part|some|remainder|share|portion) of (?:the |my |that )?(?=\W?\d)"
    r"|\b(?:double|triple|twice) the\b|\ball but\b|\bfor each\b|\bper (?:item|piece)\b"
    r"|(?<![\d/])\d/\d(?![\d/])|[¼-¾⅐-⅞]|一半|[减对]半|半[价额]|分之|[\d一二三四五六七八九两双][折倍]"
)


class _Number(NamedTuple):
    figure: Figure
    before: str
    after: str

    @property
    def has_noun(self) -> bool:
        """As in "2 mugs" or "1500 zlotych"."""
        return bool(self.after) and not self.figure.is_money and not _JOINING_WORD.match(self.after)

    @property
    def counts_things(self) -> bool:
        quote = self.figure.quote
        return self.has_noun and (self.figure.is_spelled or (quote.isdigit() and len(quote) < 4))

    def has_label(self, labels: Set[str]) -> bool:
        figure = self.figure
        if any(_names(label, self.after, str.startswith) for label in labels):
            return True
        if figure.is_percentage and not labels.isdisjoint(_PERCENT_LABELS):
            return True
        if "year" in labels and figure.in_date and re.fullmatch(phrases.YEAR, figure.quote):
            return True
        counts_others = self.counts_things and (self.after.endswith("s") or figure.is_spelled)
        if counts_others and self.before not in ("top", "first", "前"):
            return False
        return any(_names(label, self.before, str.endswith) for label in labels)


@dataclass(frozen=True)
class Numbers:
    labels: Set[str]
    others_labels: Set[str]
    money: Money
    whole: bool
    is_id: bool
    required: bool
    units: Set[str] | None = None
    """In an answer, the words that may follow the number. None in a request."""
    most_characters: ClassVar[int] = 5_000

    def answering(self, question: str, harmless: Set[str]) -> "Numbers":
        """For the answer to this question. "3 weeks" does not say how many days, nor "3 nights" how many guests."""
        question = question.lower()
        words = set(re.findall(rf"{LETTER}+|\w", question))
        times = {word for word in words if _UNIT.match(word)}
        units = {word for found in _COUNTED.findall(question) for word in found if word}
        units = units or set(_MEASURED_IN.findall(question)) & times or words - times
        if _AGE.search(question) and times <= {"year", "years"}:
            units |= {"years", "岁"}
        return replace(self, units=units | harmless)

    def within(self, text: str, today: date) -> Iterator[Mention]:
        found = figures(tidy(text))
        numbers = [_in_place(figure) for figure in found if figure.has_number]
        labelled = [number for number in numbers if number.has_label(self.labels) and self._suits(number.figure)]
        free = [number for number in numbers if not number.has_label(self.others_labels)]
        money = [number for number in numbers if number.figure.is_money and (self.money.expected or not self.whole)]
        loose = [number for number in free if self.required and self._may_be_meant(number)]
        for number in labelled or [number for number in money if number in free] or money or loose:
            if number.figure.is_money or self.money.expected:
                self._refuse_shares(number, free)
            yield Mention(f"{self._value(number, found):f}", labelled=bool(labelled))

    def readings(self, text: str) -> Iterator[Decimal]:
        """Every number of the text that this parameter could take whole, whichever label stands beside it."""
        for line in text.splitlines():
            with suppress(Unclear):
                found = figures(tidy(line))
                for figure in (it for it in found if it.has_number):
                    with suppress(Unclear):
                        yield self._value(_in_place(figure), found)

    def _value(self, number: _Number, found: list[Figure]) -> Decimal:
        figure = number.figure
        value = figure.value(money=self.money.expected)
        if figure.is_percentage and self.labels.isdisjoint(_PERCENT_LABELS):
            raise Unclear(f"{figure.quote!r} is a percentage, and the parameter's name does not say that it takes one")
        if (
            self.money.expected
            and number.has_noun
            and not any(_names(it, number.after, str.startswith) for it in self.labels)
        ):
            raise Unclear(f"{number.after[:20]!r} after {figure.quote!r} may be a currency or a scale")
        is_amount = figure.is_money or self.money.expected
        if is_amount or not (self.whole or number.has_label(self.labels)):
            self.money.check_currency(figure, found)
        return self.money.amount(value, figure) if is_amount else value

    def _refuse_shares(self, number: _Number, free: list[_Number]) -> None:
        """In "I paid $80, and want half back", the amount is not what is asked for."""
        text = phrases.DATE.sub(" ", number.figure.text.lower())
        shares = [it.figure.quote for it in free if it.figure.is_percentage and it is not number]
        if share := next(iter(shares + _SHARE.findall(text)), None):
            raise Unclear(f"with {share!r} in it, {number.figure.quote!r} may not be the whole amount")

    def _suits(self, figure: Figure) -> bool:
        return not (self.is_id and (figure.is_money or figure.is_spelled))

    def _may_be_meant(self, number: _Number) -> bool:
        figure = number.figure
        if figure.in_date or figure.is_money or figure.is_percentage:
            return False
        if re.search(r"\dk$|\d[:/]\d", figure.quote, re.IGNORECASE):  # A 401k, a time, or a day without its year.
            return False
        if self.units is not None:
            if figure.quote.lower() in ("one", "一") and number.before not in _BEFORE_A_COUNT:
                return False
            if number.counts_things or _UNIT.match(number.after):
                return not self.is_id and any(_names(unit, number.after, str.startswith) for unit in self.units)
            return self._suits(figure)
        if figure.is_spelled or _UNIT.match(number.after):
            return False
        if self.money.expected or not self.whole:
            return not figure.text.endswith("#", 0, figure.start) and not number.counts_things
        return not (number.counts_things and self.is_id)


def _in_place(figure: Figure) -> _Number:
    before = _WORD_BEFORE.search(figure.text[max(figure.start - 40, 0) : figure.start].lower())
    after = _WORD_AFTER.match(figure.text[figure.end : figure.end + 40].lower())
    return _Number(figure, before[1] if before else "", after[1] if after else "")


def _names(label: str, word: str, touches: Callable[[str, str], bool]) -> bool:
    """Without spaces, a run of characters holds several words, and the label must be the one beside the number."""
    if re.match(LETTER, label):
        return bool(word) and label.removesuffix("s") == word.removesuffix("s")
    return touches(word, label)

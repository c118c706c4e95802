"""Numbers and amounts of money. A text holds many numbers, so what stands beside each decides whose it can be.

A parameter takes the first of these that the text has:

1. A number beside one of its labels: "3 nights", "order no. 1042".
2. An amount of money, unless the parameter is an integer.
3. If it is required, a number that is not a date, a time, a percentage or another parameter's.
"""

import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import ClassVar, NamedTuple

from jitney_supervisor.routing.mentions import phrases
from jitney_supervisor.routing.mentions.finder import LETTER, Mention, Unclear, matches, tidy

_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "百": 2, "千": 3, "万": 4, "亿": 8}
_CODES = "usd|eur|gbp|cny|rmb|jpy|chf|cad|aud|inr"
_NUMBER = re.compile(
    rf"(?<!{LETTER})(?<!{LETTER}[-/])(?<!\d[.,:])(?P<minus>-)?(?P<sign>[$€£¥₹] ?|(?:{_CODES}) ?)?"
    rf"(?P<digits>(?:\.?[0-9]++(?:[.,][0-9]++| [0-9]{{3}}(?![0-9]))*+))(?: ?(?P<scale>{'|'.join(_SCALES)})(?![a-z]))?+"
    rf"(?P<currency> ?[$€£¥₹](?! ?\d)| ?[元块円]| ?(?:{_CODES}|dollars?|euros?|pounds?|yuan|yen|bucks)\b)?+"
    rf"(?P<open> ?(?:[-–~到至]|to) ?[$€£¥₹]?\d|(?<=[百千万亿块])\d|(?= ?(?:cents?|pence|m|bn|hundred|dozen)\b))?+"
    rf"(?(open)|(?!{LETTER}|[-/:]{LETTER}))"
)
_PLAIN = re.compile(r"(?:\d{1,30}|[1-9]\d{0,2}(?:,\d{3}){1,9})?(?:\.\d{1,30})?")
_DECIMAL_COMMA = re.compile(r"(?:\d{1,30}|\d{1,3}(?:[. ]\d{3}){1,9}),\d\d")
_WORD_BEFORE = re.compile(r"([^\W\d_]+)(?: (?:id|number|no\.?|is|of))* ?[:=]? ?#?$")
_WORD_AFTER = re.compile(r"[ -]?([^\W\d_]+|%)")
_UNIT = re.compile(r"%|(?:percent|second|minute|hour|day|week|month|year|time|am|pm|o)s?$|[天周年点次]|个月|小时|分钟")
_JOINING_WORD = re.compile("(?:and|as|at|back|because|but|by|for|from|has|in|is|now|off|on|or|please|to|was|with)$")


class _Number(NamedTuple):
    match: re.Match[str]
    before: str
    after: str
    in_date: bool

    @property
    def is_money(self) -> bool:
        return bool(self.match["sign"] or self.match["currency"])

    @property
    def counts_things(self) -> bool:
        """As in "2 mugs"."""
        digits = self.match["digits"]
        is_small = digits.isdigit() and len(digits) < 4
        return is_small and bool(self.after) and not self.is_money and not _JOINING_WORD.match(self.after)

    def has_label(self, labels: Set[str]) -> bool:
        if any(_names(label, self.after, str.startswith) for label in labels):
            return True
        if "year" in labels and self.in_date and re.fullmatch(phrases.YEAR, self.match["digits"]):
            return True
        counts_others = self.counts_things and self.after.endswith("s") and self.before not in ("top", "first")
        return not counts_others and any(_names(label, self.before, str.endswith) for label in labels)


@dataclass(frozen=True)
class Numbers:
    labels: Set[str]
    others_labels: Set[str]
    whole: bool
    is_id: bool
    required: bool
    most_characters: ClassVar[int] = 5_000

    def within(self, text: str, today: date) -> Iterator[Mention]:
        numbers = list(_numbers(tidy(text).lower()))
        labelled = [number for number in numbers if number.has_label(self.labels) and self._suits(number)]
        free = [number for number in numbers if not number.has_label(self.others_labels)]
        money = [number for number in numbers if number.is_money and not self.whole]
        loose = [number for number in free if self.required and self._may_be_meant(number)]
        for number in labelled or [number for number in money if number in free] or money or loose:
            yield Mention(_digits(number.match), labelled=bool(labelled))

    def _suits(self, number: _Number) -> bool:
        return not (self.is_id and number.is_money)

    def _may_be_meant(self, number: _Number) -> bool:
        if number.in_date or number.is_money or number.match["scale"] == "k" or _UNIT.match(number.after):
            return False
        if not self.whole and number.match.string.endswith("#", 0, number.match.start()):
            return False
        return not number.counts_things or (self.whole and not self.is_id)


def _numbers(text: str) -> Iterator[_Number]:
    dates = [phrase.span() for phrase in matches(phrases.DATE, text)]
    for match in matches(_NUMBER, text):
        start = match.start()
        before = _WORD_BEFORE.search(text, max(start - 40, 0), start)
        after = _WORD_AFTER.match(text, match.end(), match.end() + 40)
        in_date = any(first <= start < end for first, end in dates)
        yield _Number(match, before[1] if before else "", after[1] if after else "", in_date)


def _names(label: str, word: str, touches: Callable[[str, str], bool]) -> bool:
    """Without spaces, a run of characters holds several words, and the label must be the one beside the number."""
    if re.match(LETTER, label):
        return bool(word) and label.removesuffix("s") == word.removesuffix("s")
    return touches(word, label)


def _digits(match: re.Match[str]) -> str:
    """The value as plain digits, since a float would lose some."""
    digits = match["digits"]
    is_money = match["sign"] or match["currency"]
    if match["open"] is not None:
        raise Unclear(f"{match.string[match.start() : match.end() + 8][:40]!r} is not one plain number")
    if is_money and _DECIMAL_COMMA.fullmatch(digits):
        digits = re.sub("[. ]", "", digits).replace(",", ".")
    elif not _PLAIN.fullmatch(digits) or (is_money and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits)):
        raise Unclear(f"{match[0][:40]!r} can be read in more than one way")
    value = Decimal(f"{match['minus'] or ''}{digits.replace(',', '')}e{_SCALES.get(match['scale'], 0)}")
    return f"{value:f}"

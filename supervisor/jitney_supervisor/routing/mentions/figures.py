"""The numbers of a text, each with all that is part of it: sign, currency, scale, cents, and the rest of a range.

A figure is read whole or not at all. So it first takes in every neighbour that could change its value, and only then
is it read, by a narrow grammar. "$20-30", "2 x $40" and "half of $80" are figures that have no value.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from jitney_core.text import numerals
from jitney_core.text.numerals import DIGITS, HAN, SUFFIX, WORD, any_of
from jitney_supervisor.routing.mentions import currencies, phrases
from jitney_supervisor.routing.mentions.currencies import SUBUNITS, Codes
from jitney_supervisor.routing.mentions.finder import LETTER, MOST_MATCHES, Unclear, matches


def _word(pattern: str) -> str:
    return rf"(?<![a-z])(?<![a-z]')(?:{pattern})(?![a-z])"


# The group's name is the token's kind, so the kinds of a figure's tokens spell its shape, such as "CD" for "$20".
_TOKEN = re.compile(
    "|".join(
        f"(?P<{kind}>{pattern})"
        for kind, pattern in {
            # A fraction or a multiple.
            "F": r"[¼-¾⅐-⅞]|(?<![\d/])\d/\d(?![\d/])|一?半|[双倍折]|分之|"
            + _word("half|halves|thirds?|quarters?|fifths?|tenths?|twice|double|triple"),
            "P": "[%‰]|百分之|" + _word("per ?cent|pct"),
            "D": DIGITS,
            "C": currencies.MARK,
            "W": _word(rf"{WORD}|an?(?= (?:{WORD}|grand|dollar|euro|buck|cent)\b)")
            + rf"|(?!一块(?!钱|\d|{HAN})){HAN}+",
            "S": _word(SUFFIX) + "|[만천억]",
            # A letter that scales an amount of money, but after another number may be a unit.
            "L": _word("mm|[blwtg](?![-/])"),
            "U": "¢|[毛分]钱|[角毛]|分(?![钟之])|" + _word(any_of(filter(str.isascii, SUBUNITS))),
            "M": r"[-–]|负|" + _word("minus|negative"),
            "A": _word("and"),
            # What links two numbers into a range, a sum, a time or a decimal.
            "R": r"[~—…/:×*+到至或点乘加减]|\.\.\.?|"
            + _word("(?:up )?to|give or take|or|through|x|times|plus|less|point|of"),
            # What leaves the number before it inexact.
            "V": "[多余]|来(?=[块元])|" + _word("odd|ish|something|each|apiece"),
        }.items()
    ),
    re.IGNORECASE,
)
_NUMBER = "[DW][DWSA]*"
_SHAPE = re.compile(
    rf"M?C{{0,2}}M?(?P<main>{_NUMBER})(?:C{{0,2}}|P)|M?(?:C?(?P<major>{_NUMBER})(?:CA?|(?<=D)A))?(?:[DW]+U){{1,2}}"
)
_GLUED_BEFORE = re.compile(rf"(?<={LETTER})|(?<={LETTER}[-/])")
_GLUED_AFTER = re.compile(rf"{LETTER}|[-/:]{LETTER}")
_CENTS_FOLLOW = re.compile(rf" (?:\d\d?|{numerals.SPELLED}) ?(?:{any_of(SUBUNITS)})(?![a-z])", re.IGNORECASE)
_HYPHEN = re.compile(r"(?<=[a-z\d])-[a-z]|(?<=[a-z])-", re.IGNORECASE)
_LAST_WORD = re.compile(r"$|[.,;!?]| (?:for|on|to|back|please)\b", re.IGNORECASE)
_ADDITION = re.compile(r" ?(?:\+|(?:plus|minus|less)\b)", re.IGNORECASE)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    in_date: bool


@dataclass(frozen=True)
class Figure:
    text: str
    """The whole text in which it stands."""
    tokens: list[_Token]

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @property
    def quote(self) -> str:
        return self.text[self.start : self.end][:40]

    @property
    def shape(self) -> str:
        return "".join(token.kind for token in self.tokens)

    @property
    def in_date(self) -> bool:
        return any(token.in_date for token in self.tokens)

    @property
    def has_number(self) -> bool:
        return "D" in self.shape or "W" in self.shape

    @property
    def is_negative(self) -> bool:
        return self.shape.startswith(("M", "CM"))

    @property
    def is_money(self) -> bool:
        return "C" in self.shape or "U" in self.shape

    @property
    def is_percentage(self) -> bool:
        return "P" in self.shape

    @property
    def is_spelled(self) -> bool:
        return "D" not in self.shape

    @property
    def is_glued(self) -> bool:
        """It is part of a longer word, as in "A-1042" or "$5ish"."""
        first, last = self.tokens[0].text[0], self.tokens[-1].text[-1]
        before = (first.isascii() or first.isdigit()) and _GLUED_BEFORE.match(self.text, self.start)
        return bool(before or (re.match(LETTER, last) and _GLUED_AFTER.match(self.text, self.end)))

    @property
    def currencies(self) -> Codes:
        """Those that fit all its marks. Of "$20 CAD" that is one, and of "$20 EUR" none."""
        marks = [currencies.codes_of(token.text) for token in self.tokens if token.kind == "C"]
        marks += [SUBUNITS[token.text][0] for token in self.tokens if token.kind == "U"]
        return frozenset.intersection(*marks) if marks else frozenset()

    def value(self, *, money: bool = False) -> Decimal:
        """Raises `Unclear`. With `money`, even a figure without a currency is read as amounts are."""
        shape = _SHAPE.fullmatch(self.shape)
        is_open = self.is_money and _ADDITION.match(self.text, self.end)
        if not shape or self.shape.count("M") > 1 or self.is_glued or is_open:
            raise Unclear(f"{self.quote!r} is not one plain number")
        try:
            value = self._part(*shape.span("main"), money or self.is_money) if shape["main"] else self._in_cents(shape)
        except ValueError:
            raise Unclear(f"{self.quote!r} does not have one certain reading") from None
        return value.copy_negate() if self.is_negative else value

    def _in_cents(self, shape: re.Match[str]) -> Decimal:
        total, room = (self._part(*shape.span("major"), True), Decimal(1)) if shape["major"] else (Decimal(0), None)
        for part in re.compile("[DW]+(?=U)").finditer(self.shape, max(shape.end("major"), 0)):
            power = SUBUNITS[self.tokens[part.end()].text][1]
            cents = numerals.shifted(self._part(*part.span(), False), power)
            if room and (cents >= room or total % room):
                raise ValueError(self.quote)
            total, room = total + cents, numerals.shifted(Decimal(1), power)
        return total

    def _part(self, first: int, end: int, money: bool) -> Decimal:
        written = self.text[self.tokens[first].start : self.tokens[end - 1].end]
        return numerals.value_of(written.lower(), money=money)


def figures(text: str) -> list[Figure]:
    """Of a tidy text. A currency that stands alone, as in "pay it in euros", is a figure with no number."""
    tokens, found, place = list(_tokens(text)), [], 0
    while place < len(tokens):
        run = [tokens[place]]
        while taken := _continuation(text, run, tokens[place + len(run) : place + len(run) + 3]):
            run += taken
        figure = Figure(text, run)
        if figure.has_number:
            if figure.is_money or not figure.is_glued:
                found.append(figure)
        elif figure.shape[0] == "C" and currencies.is_currency(run[0].text):
            found.append(Figure(text, run[:1]))
        place += len(run)
    if len(found) > MOST_MATCHES:
        raise Unclear(f"over {MOST_MATCHES} places in it could hold the value")
    return found


def _tokens(text: str) -> Iterator[_Token]:
    dated = {place for phrase in matches(phrases.DATE, text.lower()) for place in range(*phrase.span())}
    for match in _TOKEN.finditer(text):
        assert match.lastgroup
        if match[0] == "-" and _HYPHEN.match(text, match.start()):
            continue
        yield _Token(match.lastgroup, match[0].lower(), *match.span(), match.start() in dated)


def _continuation(text: str, run: list[_Token], ahead: list[_Token]) -> list[_Token]:
    """Those of the next tokens that belong to the same figure as `run`."""
    last, shape = run[-1], "".join(token.kind for token in run[:20])
    if not ahead or len(run) > MOST_MATCHES:
        return []
    gap, following = text[last.end : ahead[0].start], ahead[0]
    if gap == ", " and "C" in shape and re.match(r"\d{3}(?!\d)", following.text) and len(last.text) <= 3:
        return ahead[:1]  # "$1, 200"
    if gap not in ("", " ") and not (gap == "-" and last.kind in "DW") and not (gap == " a " and following.kind == "F"):
        return []
    if not re.search("[DW]", shape):
        return _opening(run, ahead)
    if gap == "-" and following.kind in "DR":
        return ahead[:1]  # "20-to-30"
    linked = len(ahead) > 1 and text[following.end : ahead[1].start] in ("", " ", " a ")
    match following.kind:
        case "S" | "P" | "V" | "U" if following.text != "分" or "C" in shape or "U" in shape:
            return ahead[:1]
        case "L" if "C" in shape or (linked and ahead[1].kind == "C"):
            return ahead[:1]
        case "F" if not following.in_date:
            return ahead[:1]
        case "C" if not _starts_amount(text, following) or not _stands_apart(run):
            return ahead[:1]
        case "D" | "W" if not gap or not (_stands_apart(run) or following.in_date) or _is_scale(following):
            return ahead[:1]
        case "M" | "R" | "A" if linked and _links(text, run, following, ahead[1]):
            return ahead[:2]
    return []


def _opening(run: list[_Token], ahead: list[_Token]) -> list[_Token]:
    """What may come before the number itself: a sign, a currency, or a share as in "half of"."""
    last, following = run[-1], ahead[0]
    touches = last.end == following.start
    match last.kind:
        case "M" if following.kind in "CDW" and (last.text.isalpha() or touches):
            return ahead[:1]
        case "C" if following.kind in "CDM" and (touches or _may_lead(last)):
            return ahead[:1]
        case "C" if following.kind == "W" and last.text in ("人民币", "¥", "$"):
            return ahead[:1]
        case "F" | "P" | "R" if run[0].kind in "FP" and not run[0].in_date:
            return ahead[:1] if following.kind in "CDW" or following.text == "of" else []
    return []


def _links(text: str, run: list[_Token], link: _Token, other: _Token) -> bool:
    last = run[-1]
    if other.kind not in "CDWFV" or (other.in_date and not last.in_date and link.text not in "-–/"):
        return False
    if other.kind == "C" and not re.match(r" ?\d", text[other.end : other.end + 2]):
        return False
    match link.text:
        case "and":
            is_range = text[: run[0].start].lower().endswith("between ")
            is_spelled = _is_scale(last) and other.kind in "DW"
            # In "20 dollars and 50", the 50 counts nothing else.
            is_bare = other.kind in "DW" and Figure(text, run).is_money and _LAST_WORD.match(text, other.end)
            return bool(is_range or is_spelled or is_bare or other.kind == "F" or _CENTS_FOLLOW.match(text, link.end))
        case "-" | "–" | "—" if other.kind == "C" and other.start > link.end and _stands_apart(run):
            return False  # "Order 1042 - $20"
        case "of":
            return last.kind in "FP" or _is_scale(last)
        case ":":
            return last.end + 1 == other.start and other.kind == "D"
    return True


def _stands_apart(run: list[_Token]) -> bool:
    """Whether a number straight after it is another number, as in "order 1042 $20" but not "2 $20 shirts"."""
    return run[-1].in_date or (len(run) == 1 and run[0].text.isdigit() and len(run[0].text) > 2)


def _starts_amount(text: str, mark: _Token) -> bool:
    is_attached_before = text[mark.start - 1] != " "
    return not is_attached_before and _may_lead(mark) and bool(re.match(r" ?\d", text[mark.end : mark.end + 2]))


def _may_lead(mark: _Token) -> bool:
    """Signs and codes come before a number. Names, such as "won" or "dollars", come after one."""
    return mark.text not in ("won", "元", "块") and len(mark.text.rstrip("$. ")) <= 3


def _is_scale(token: _Token) -> bool:
    return token.kind == "S" or token.text in numerals.SCALE_WORDS

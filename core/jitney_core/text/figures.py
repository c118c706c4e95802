"""The numbers, dates and ids that a text states, in a form in which two spellings of one can be compared."""

import re
import unicodedata
from decimal import Decimal
from typing import Literal, NamedTuple

from jitney_core.text.numerals import DIGITS, HAN, WORD, any_of, value_of

_UNITS = {
    ("time", 1): "minute minutes min 分钟",
    ("time", 60): "hour hours 小时 个小时",
    ("time", 1_440): "day days 天 日 个工作日 工作日",
    ("time", 10_080): "week weeks 周 星期 个星期",
    ("months", 1): "month months 个月",
    ("months", 12): "year years 年",
    ("usd", 1): "$ usd dollar dollars 美元",
    ("eur", 1): "€ eur euro euros 欧元",
    ("gbp", 1): "£ gbp 英镑",
    ("cny", 1): "¥ cny rmb yuan 元 块 人民币",
    ("percent", 1): "% percent",
    ("grams", 1): "g gram grams 克",
    ("grams", 1_000): "kg kilograms 公斤 千克",
    ("am", 1): "am",
    ("pm", 1): "pm",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {name: number for number, whole in enumerate(_MONTHS.split(), 1) for name in (whole, whole[:3])}
_MONTH = rf"(?:{any_of([*_MONTH_OF, 'sept'])})\b\.?"
_DAY, _YEAR = r"\d\d?(?!\d)", r"\d{4}(?!\d)"
_START, _END = r"(?<![a-z\d])", r"(?![a-z\d])"

# The first to match at a place is taken, so the more particular forms come first.
_DATES = [
    rf"(?P<year>{_YEAR})[-/.](?P<month>{_DAY})[-/.](?P<day>{_DAY})(?!-\d)",
    rf"(?:(?P<year>{_YEAR}) ?年 ?)?(?P<month>{_DAY}|{HAN}{{1,2}}) ?月 ?(?P<day>{_DAY}|{HAN}{{1,3}}) ?[日号]",
    rf"(?P<month>{_MONTH}) (?P<day>{_DAY})(?:st|nd|rd|th)?(?:,? (?P<year>{_YEAR}))?",
    rf"(?P<day>{_DAY})(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})(?:,? (?P<year>{_YEAR}))?",
]
_LONG_ID = (
    r"[a-z\d._+-]{1,64}@[a-z\d-]+(?:\.[a-z\d-]+)+"
    r"|(?-i:[A-Z]{2}\d\d(?: (?=[A-Z\d]{4}\b)[A-Z\d]{4}){2,7}(?: \d{1,3}\b)?)"
    r"|\d{3,4}(?:[ -]\d{4}){2,}(?: \d{1,3}\b)?|0\d++(?![.,:/-]\d)"
)
_NUMBER = (
    rf"(?:(?P<before>[$€£¥]|usd|eur|gbp|cny|rmb|百分之) ?)?(?P<minus>(?<![^\s(:])-)?"
    rf"(?P<number>{DIGITS}(?: ?(?:k|thousand|million|billion)(?![a-z])|[百千万亿]+)?"
    rf"|{WORD}(?:(?:[- ]| and ){WORD}){{0,12}}|{HAN}{{1,20}})"
    rf"(?:[ -]?(?:(?:business|working|calendar) )?(?P<after>{any_of(_UNIT_OF)}))?"
    rf"(?:(?<![a-z\d])|{_END}(?![-_/:.][a-z]*\d))"
)
_ID = r"(?=[a-z\d_/:.-]{0,80}?\d)[a-z\d]++(?:[-_/:.][a-z\d]++)*+"
_FORMS = [re.compile(form, re.IGNORECASE) for form in (*_DATES, _LONG_ID, _NUMBER, _ID)]
_PLACE = re.compile(rf"{_START}[a-z\d.-]|[$€£¥]|{HAN}", re.IGNORECASE)


class Figure(NamedTuple):
    kind: Literal["number", "date", "id"]
    value: str
    start: int
    end: int
    unit: str = ""
    """Of a date, its year."""
    scale: int = 1

    def matches(self, other: "Figure") -> bool:
        """A unit or a year counts only if both give one."""
        if not (self.unit and other.unit):
            return self.value == other.value
        if self.kind == other.kind == "number":
            return self.unit == other.unit and Decimal(self.value) * self.scale == Decimal(other.value) * other.scale
        return (self.value, self.unit) == (other.value, other.unit)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def figures_in(text: str) -> list[Figure]:
    """The text must be `plain`."""
    figures, at = list[Figure](), 0
    while place := _PLACE.search(text, at):
        matches = filter(None, (form.match(text, place.start()) for form in _FORMS))
        if figure := next(filter(None, map(_figure, matches)), None):
            figures.append(figure)
        at = figure.end if figure else place.end()
    return figures


def _figure(match: re.Match[str]) -> Figure | None:
    parts = {name: (part or "").lower() for name, part in match.groupdict().items()}
    try:
        if "month" in parts:
            month, day = _MONTH_OF.get(parts["month"][:3]) or value_of(parts["month"]), value_of(parts["day"])
            is_date = 1 <= month <= 12 and 1 <= day <= 31
            return Figure("date", f"{month}/{day}", *match.span(), parts["year"]) if is_date else None
        if "number" in parts:
            return _number(parts, *match.span())
    except ValueError:
        return None
    return Figure("id", re.sub("[ -]", "", match[0].lower()), *match.span())


def _number(parts: dict[str, str], start: int, end: int) -> Figure | None:
    written, named = parts["number"], parts["before"].replace("百分之", "%") or parts["after"]
    if not named and (written == "one" or (len(written) == 1 and not written.isdigit())):
        return None  # As in "no one" or 一般, where it is a word and no number.
    value = f"{value_of(written):f}"
    value = parts["minus"] + (value.rstrip("0").rstrip(".") if "." in value else value)
    is_id = not named and written.isdigit() and len(written) > 6 and not written.endswith("000")
    return Figure("id" if is_id else "number", value, start, end, *_UNIT_OF.get(named, ("", 1)))

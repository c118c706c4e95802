"""The numbers, dates and ids that a text states, in a form in which two spellings of one can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

from jitney_core.text.numerals import DIGITS, HAN, WORD, any_of, value_of

_CURRENCIES = {
    "usd": "$ us$ dollar dollars 美元 美金",
    "eur": "€ euro euros 欧元 歐元",
    "gbp": "£ 英镑",
    "cny": "¥ rmb yuan 元 块 人民币",
    "jpy": "yen 日元",
    "hkd": "hk$ 港元 港币",
    "cad": "c$ ca$ 加元",
    "aud": "a$ au$ 澳元",
    **dict.fromkeys(("chf", "inr", "sgd", "nzd", "sek", "nok", "dkk", "pln", "brl", "mxn", "krw", "twd"), ""),
}
_UNITS = {
    ("time", 1): "second seconds sec 秒",
    ("time", 60): "minute minutes min 分钟",
    ("time", 3_600): "hour hours 小时 个小时",
    ("time", 86_400): "day days 天 日 个工作日 工作日",
    ("time", 604_800): "week weeks 周 星期 个星期",
    ("months", 1): "month months 个月",
    ("months", 12): "year years 年",
    ("percent", 1): "% percent",
    ("mass", 1): "mcg μg microgram micrograms 微克",
    ("mass", 10**3): "mg milligram milligrams 毫克",
    ("mass", 10**6): "g gram grams 克",
    ("mass", 10**9): "kg kilogram kilograms 公斤 千克",
    ("volume", 1): "ml 毫升",
    ("volume", 10**3): "l litre litres liter liters 升",
    ("length", 1): "mm 毫米",
    ("length", 10): "cm 厘米",
    ("length", 10**3): "metre metres meter meters 米",
    ("length", 10**6): "km 公里 千米",
    ("bytes", 1): "kb",
    ("bytes", 10**3): "mb",
    ("bytes", 10**6): "gb",
    ("bytes", 10**9): "tb",
    ("am", 1): "am",
    ("pm", 1): "pm",
    **{(code, 1): f"{code} {names}" for code, names in _CURRENCIES.items()},
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_DIMENSIONS = dict.fromkeys(_CURRENCIES, "money") | {"months": "time", "pm": "am"}
_SIGNS = [*_CURRENCIES, "rmb", *(word for word in _UNIT_OF if word[-1] in "$€£¥"), "百分之"]
_COUNTED = re.compile("(?<!一)[个片粒次件台张份位名人岁点倍箱瓶]")
"""After a single Chinese numeral, such a word shows that it is a number, and no part of a name."""
_HAN_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")
_HYPHENS = str.maketrans("\u2010\u2212", "--")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {name: number for number, whole in enumerate(_MONTHS.split(), 1) for name in (whole, whole[:3])}
_MONTH = rf"(?:{any_of([*_MONTH_OF, 'sept'])})\b\.?"
_DAY, _YEAR = r"\d\d?(?!\d)", r"\d{4}(?!\d)"
_START, _END = r"(?<![a-z\d])", r"(?![a-z\d])"

# The first to match at a place is taken, so the more particular forms come first.
_DATES = [
    rf"(?P<year>{_YEAR})[-/.](?P<month>{_DAY})[-/.](?P<day>{_DAY})(?!-\d)",
    rf"(?:(?P<year>{_YEAR}|{HAN}{{4}}) ?年 ?)?(?P<month>{_DAY}|{HAN}{{1,2}}) ?月 ?(?P<day>{_DAY}|{HAN}{{1,3}}) ?[日号]",
    rf"(?P<month>{_MONTH}) (?P<day>{_DAY})(?:st|nd|rd|th)?(?:,? (?P<year>{_YEAR}))?",
    rf"(?P<day>{_DAY})(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})(?:,? (?P<year>{_YEAR}))?",
]
_LONG_ID = (
    r"[a-z\d._+-]{1,64}@[a-z\d-]+(?:\.[a-z\d-]+)+"
    r"|(?-i:[A-Z]{2}\d\d(?: (?=[A-Z\d]{4}\b)[A-Z\d]{4}){2,7}(?: \d{1,3}\b)?)"
    r"|[a-z]{2}\d\d(?: \d{4}\b){2,7}(?: \d{1,3}\b)?|\d{3}\)?[ -]\d{3}[ -]\d{4}(?![ -]?\d)"
    r"|\d{3,4}(?:[ -]\d{4}){2,}(?: \d{1,3}\b)?|0\d++(?![.,:/-]\d)"
)
_NUMBER = (
    rf"(?:(?P<before>{any_of(_SIGNS)}) ?)?(?P<minus>(?<![^\s(:])-)?"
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

    def is_among(self, figures: Iterable["Figure"]) -> bool:
        return any(self.matches(other) for other in figures)

    def could_replace(self, other: "Figure") -> bool:
        """A price does not contradict a duration, nor an e-mail address an account."""
        if self.kind != other.kind:
            return False
        if self.kind == "id":
            return ("@" in self.value) == ("@" in other.value)
        return self.kind == "date" or len({_DIMENSIONS.get(it.unit, it.unit) for it in (self, other)} - {""}) <= 1

    def matches(self, other: "Figure") -> bool:
        """A unit or a year counts only if both give one."""
        if not (self.unit and other.unit):
            return self.value == other.value
        if self.kind == other.kind == "number":
            return self.unit == other.unit and Decimal(self.value) * self.scale == Decimal(other.value) * other.scale
        return (self.value, self.unit) == (other.value, other.unit)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_HYPHENS)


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
            is_date, year = 1 <= month <= 12 and 1 <= day <= 31, parts["year"].translate(_HAN_DIGITS)
            return Figure("date", f"{month}/{day}", *match.span(), year) if is_date else None
        if "number" in parts:
            return _number(parts, match)
    except ValueError:
        return None
    return Figure("id", re.sub("[ )-]", "", match[0].lower()), *match.span())


def _number(parts: dict[str, str], match: re.Match[str]) -> Figure | None:
    written, named = parts["number"], parts["before"].replace("百分之", "%") or parts["after"]
    if named in ("$", "¥") and parts["after"] in _CURRENCIES:  # As in "$20 CAD".
        named = parts["after"]
    is_word = written == "one" or (len(written) == 1 and not written.isdigit())
    if is_word and not named and not _COUNTED.match(match.string, match.end()):
        return None  # As in "no one" or 一般, where it is a word and no number.
    unit, scale = _UNIT_OF.get(named, ("", 1))
    value = f"{value_of(written, money=unit in _CURRENCIES):f}"
    value = parts["minus"] + (value.rstrip("0").rstrip(".") if "." in value else value)
    is_id = not named and written.isdigit() and len(written) > 6 and not written.endswith("000")
    return Figure("id" if is_id else "number", value, *match.span(), unit, scale)

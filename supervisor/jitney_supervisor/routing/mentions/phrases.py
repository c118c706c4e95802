"""The ways to write a day or a period, in English and Chinese. They expect tidy text in lower case.

Date libraries that search a text take ids and amounts for dates, and their time has no bound. So these patterns find
the phrase, and only then does `periods` have dateutil read it.
"""

import re

from jitney_core.text.numerals import SPELLED
from jitney_supervisor.routing.mentions.finder import LETTER

YEAR = r"(?:19|20)\d\d"
_CHINESE = [*"一二三四五六七八九十", "十一", "十二"]
UNITS = {
    "day": ("day", "天", "日"),
    "week": ("week", "周", "星期"),
    "month": ("month", "月"),
    "quarter": ("quarter", "季度"),
    "year": ("year", "年"),
}
NEAR_DAYS = {
    "day before yesterday": -2,
    "yesterday": -1,
    "today": 0,
    "tomorrow": 1,
    "day after tomorrow": 2,
} | {f"{word}天": offset for offset, word in enumerate(("大前", "前", "昨", "今", "明", "后", "大后"), -3)}
SHIFTS = {
    "last": -1,
    "previous": -1,
    "this": 0,
    "next": 1,
    "上": -1,
    "去": -1,
    "本": 0,
    "这": 0,
    "今": 0,
    "下": 1,
    "明": 1,
}
ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}

_FULL_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
MONTH = rf"(?:{_FULL_MONTH}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_COUNT = rf"(?P<count>\d{{1,9}}(?:[.,']\d{{1,9}}){{0,3}}|{SPELLED}|an?|半)"
_UNIT = rf"(?P<unit>{'|'.join(word for words in UNITS.values() for word in words)})s?"
_ANY_YEAR = rf"(?P<year>{YEAR}|(?:last|this|next) year|[去今明](?=年))"
_OF_YEAR = rf"(?:,? (?:of )?{_ANY_YEAR})?"
_PREPOSITIONS = ("in", "for", "of", "during", "since", "from", "until", "before", "after", "between", "to", "and")
_INTRODUCED = "(?:" + "|".join(rf"(?<=\b{word} )" for word in _PREPOSITIONS) + ")"
_CHINESE_MONTH = rf"(?P<month>\d\d?|{'|'.join(_CHINESE)}) ?月份?"

FORMS = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        ("numeric", rf"{YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{YEAR}"),
        ("calendar", rf"(?:(?P<weekday>{_WEEKDAY}),? )?(?P<month>{MONTH}) (?P<day>{_DAY})(?!\d){_OF_YEAR}"),
        ("calendar", rf"(?:(?P<weekday>{_WEEKDAY}),? )?(?P<day>{_DAY}) (?:of )?(?P<month>{MONTH})(?![a-z]){_OF_YEAR}"),
        ("calendar", rf"(?P<month>{MONTH}),? (?:of )?{_ANY_YEAR}"),
        ("calendar", rf"{_INTRODUCED}(?P<month>{_FULL_MONTH})"),  # Alone, "may" and "march" are verbs.
        ("calendar", rf"(?P<year>{YEAR})-(?P<month>0[1-9]|1[0-2])"),
        ("calendar", rf"(?:{_ANY_YEAR} ?年 ?)?{_CHINESE_MONTH}(?: ?(?P<day>\d\d?) ?[日号])?"),
        ("quarter", rf"{_ANY_YEAR}(?: ?年 ?|[- ])?q(?P<part>[1-4])"),
        ("quarter", rf"q(?P<part>[1-4]){_OF_YEAR}"),
        ("quarter", rf"(?P<part>{'|'.join(ORDINALS)}) quarter{_OF_YEAR}"),
        ("quarter", rf"(?:{_ANY_YEAR} ?年 ?)?第?(?P<part>[1-4一二三四])季度"),
        ("half", rf"(?P<part>first|second) half of {_ANY_YEAR}"),
        ("half", rf"(?:{_ANY_YEAR} ?年)?(?P<part>[上下])半年"),
        ("year", rf"(?P<year>{YEAR}) ?年度?"),
        ("year", rf"{_INTRODUCED}(?P<year>{YEAR})(?! [a-z]{{3,20}}s\b)"),  # Not "for 2000 units".
        ("near", "|".join(sorted(NEAR_DAYS, key=len, reverse=True))),
        ("past", rf"(?:last|past|previous|最近|过去|近) ?{_COUNT} ?个?{_UNIT}"),
        ("past", rf"past {_UNIT}"),
        ("coming", rf"(?:next|coming|未来) ?{_COUNT} ?个?{_UNIT}"),
        ("ago", rf"{_COUNT} ?个?{_UNIT}(?: ago|[以之]?前)"),
        ("ahead", rf"in {_COUNT} {_UNIT}"),
        ("ahead", rf"in (?P<count>(?:\d{{1,4}}|{SPELLED})(?: or | to | ?- ?)(?:\d{{1,4}}|{SPELLED})) {_UNIT}"),
        ("ahead", rf"{_COUNT} ?个?{_UNIT}(?: from (?:now|today)|[以之]?后)"),
        ("weekday", rf"(?:(?P<shift>last|this|next) )?(?P<weekday>{_WEEKDAY})"),
        ("weekday", "(?P<shift>[上本这下])?个?(?:周|星期)(?P<weekday>[一二三四五六日天])"),
        ("whole", rf"(?P<shift>{'|'.join(SHIFTS)}) ?个?(?![天日]|day){_UNIT}"),
    ]
]
"""Each kind of phrase with its pattern. Where two start at one place, the earlier wins."""

_ANY_FORM = "|".join(f"({re.sub(r'[(][?]P<[a-z]+>', '(?:', form.pattern)})" for _, form in FORMS)
_BETWEEN_WORDS = rf"(?:(?<!{LETTER})|(?!{LETTER}))"
DATE = re.compile(
    rf"{_BETWEEN_WORDS}(?<![$€£¥₹#])(?<![a-z]-)(?<!\d[.,/])(?<![十百])(?:{_ANY_FORM})"
    rf"(?:{_BETWEEN_WORDS}|(?=t\d\d:))(?![-.,/:]\d(?<=\d..))"
)
"""Any of the forms. `lastindex` is the form's place in `FORMS`, counted from 1."""

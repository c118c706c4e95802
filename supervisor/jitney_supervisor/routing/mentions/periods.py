"""The days that a phrase stands for, counted from the day on which it was written."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from dateutil import parser
from dateutil.relativedelta import relativedelta, weekday

from jitney_core.text import numerals
from jitney_supervisor.routing.mentions import phrases
from jitney_supervisor.routing.mentions.finder import Unclear, matches

_DAY = timedelta(days=1)
_LENGTHS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "half": relativedelta(months=6),
    "year": relativedelta(years=1),
}
_UNITS = {word: unit for unit, words in phrases.UNITS.items() for word in words}
_NUMBERS = phrases.ORDINALS | {"上": 1, "下": 2}
_NAMES = parser.parserinfo()

_THROUGH = re.compile(r" ?(?:(?:to|through|until|till)(?: the)?|[-–~到至]) ?")
_LEAD = re.compile(
    r"(?:\b(since|from|starting|after|until|till|through|up to|by|before|between) (?:the )?|(截至|自|从))$"
)
_TRAIL = re.compile("以来|至今|[以之]?[前后]|起")

# Words of the calendar beside a phrase change its meaning: "the first week of May", "Q1 '23", "March 1 to 5".
_LINK = r" ?(?:to|and|or|through|[-–~到至和]) ?(?:the )?"
_SPAN = "(?:day|week|fortnight|month|quarter|year)"
_ORDINAL = (
    r"(?:\d\d?(?:st|nd|rd|th)|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie)th)"
)
_MORE_BEFORE = re.compile(
    rf"(?:(?:\b\d\d?(?:st|nd|rd|th)?|\b{phrases.YEAR}|\b{phrases.MONTH}){_LINK}|年|\b(?:early|mid|late)[- ]"
    rf"|\b(?:{_SPAN}|night|eve|half|start|beginning|middle|end|rest)s? (?:of|before|after|prior to) (?:the )?"
    rf"|\ba (?:week|fortnight) (?:on )?|\b{_ORDINAL} of |\b(?:not|next|last) |不是)$"
)
# The same for a phrase that starts with a count: "two or three days ago", "a year and two days ago", "half a year ago".
_MORE_OF_COUNT = re.compile(
    rf"(?:\b(?:{numerals.WORD}|half|\d\d?|{_SPAN}s?),?(?:{_LINK}| | point )"
    rf"|(?:{numerals.HAN}|\d)[点到至或天周月年零又]+)$"
)
_MORE_AFTER = re.compile(
    rf"{_LINK}(?:\d\d?(?![\d:.])|{phrases.MONTH}(?![a-z]))|,? ?(?:'|fy ?)\d|[初底末]|[上中下]旬"
    rf"|(?:(?<=day)|(?<=week)|(?<=month)|(?<=year)|(?<=s))"
    rf",? (?:and )?(?:a half|(?:\d+|an?|{numerals.SPELLED}) {_SPAN}s?\b)"
    r"|(?<=[年月周])半| (?:week|fortnight)\b"
    rf"| (?:of|in) (?:the|this|that|next|last) {_SPAN}\b| (?:before last|after next)\b"
    r"|(?<=月)(?:\d|[一二三四五六七八九十]{1,3}[日号])"
)
# "Two weeks from Friday" is a later day, but "for two weeks from Friday" starts on Friday.
_OFFSET = re.compile(rf"(?P<lasts>\bfor )?\b(?:\d+|an?|{numerals.SPELLED}) {_SPAN}s? from (?:the )?$")
_SPELLED_DAY = re.compile(rf" (?:the )?(?:{_ORDINAL}|{numerals.WORD})\b")
_SHORT_YEAR = re.compile(r" \d\d(?![\d:]| ?[ap]m)")


class Period(NamedTuple):
    """Both days are included. None is an end that the text leaves open."""

    first: date | None
    last: date | None
    quote: str
    starts_on_day: bool = False
    """It names only its first day, as "from tomorrow" does and "after tomorrow" does not."""


def periods(text: str, today: date) -> Iterator[Period]:
    """Every period in a tidy text in lower case. "From March to May" is one."""
    found = list(matches(phrases.DATE, text))
    while found:
        opening = closing = found.pop(0)
        near = max(opening.start() - 20, 0)
        lead = match[1] or match[2] if (match := _LEAD.search(text, near, opening.start())) else ""
        if found:
            gap = text[opening.end() : found[0].start()]
            if _THROUGH.fullmatch(gap) or (lead == "between" and gap in (" and ", " and the ")):
                closing = found.pop(0)
        quote = text[opening.start() : closing.end()]
        if _is_part(opening, closing):
            raise Unclear(f"{quote!r} is only part of the date or period that it gives")
        try:
            if closing is opening:
                trail = _TRAIL.match(text, closing.end())
                days = _days(opening, today)
                first, last = _opened(*days, trail[0] if trail else lead, today)
                yield Period(first, last, quote, starts_on_day=last is None and days == (first, first))
            else:
                yield Period(*_range(opening, closing, today), quote)
        except (ValueError, OverflowError):
            raise Unclear(f"{quote!r} is not in the calendar") from None


def _is_part(opening: re.Match[str], closing: re.Match[str]) -> bool:
    text, start, end = opening.string, opening.start(), closing.end()
    if _MORE_BEFORE.search(text, max(start - 30, 0), start) or _MORE_AFTER.match(text, end):
        return True
    if opening is closing and (offset := _OFFSET.search(text, max(start - 50, 0), start)) and not offset["lasts"]:
        return True
    if start and text[start - 1] == text[start] and text[start] in "上下大":  # 下下周 is the week after next.
        return True
    if _starts_with_count(opening) and _MORE_OF_COUNT.search(text, max(start - 30, 0), start):
        return True
    if re.search(rf"{phrases.MONTH}$", closing[0]) and _SPELLED_DAY.match(text, end):
        return True
    return bool(_SHORT_YEAR.match(text, end)) and not re.search(phrases.YEAR, closing[0])


def _starts_with_count(found: re.Match[str]) -> bool:
    assert found.lastindex
    return phrases.FORMS[found.lastindex - 1][0] in ("ago", "ahead") and not found[0].startswith("in ")


def _range(opening: re.Match[str], closing: re.Match[str], today: date) -> tuple[date, date]:
    """A year that is written once holds for both ends."""
    written = re.search(phrases.YEAR, f"{opening[0]} {closing[0]}")
    year = int(written[0]) if written else None
    first, last = _days(opening, today, year)[0], _days(closing, today, year)[1]
    if first > last:
        raise Unclear(f"the range from {first} to {last} runs backwards")
    return first, last


def _opened(first: date, last: date, word: str, today: date) -> tuple[date | None, date | None]:
    match word:
        case "since" | "以来" | "至今":
            return first, today
        case "from" | "starting" | "自" | "从" | "起" if first == last or word != "from":
            return first, None  # "Orders from March" are those of March.
        case "after" | "后" | "以后" | "之后":
            return last + _DAY, None
        case "until" | "till" | "through" | "up to" | "by" | "截至":
            return None, last
        case "before" | "前" | "以前" | "之前":
            return None, first - _DAY
    return first, last


def _days(found: re.Match[str], today: date, year: int | None = None) -> tuple[date, date]:
    assert found.lastindex
    kind, form = phrases.FORMS[found.lastindex - 1]
    phrase = form.match(found.string, found.start(), found.end())
    assert phrase
    parts = {name: part for name, part in phrase.groupdict().items() if part}
    unit = _UNITS[parts.get("unit", "day")]
    length = _LENGTHS[unit] * _number(parts.get("count", "1"))
    match kind:
        case "numeric":
            return _whole("day", _numeric(phrase[0]))
        case "near":
            return _whole("day", today + _DAY * phrases.NEAR_DAYS[phrase[0]])
        case "past":
            return today - length + _DAY, today
        case "coming":
            return today, today + length - _DAY
        case "ago":
            return _whole("day", today - length)
        case "ahead":
            return _whole("day", today + length)
        case "weekday":
            return _whole("day", _weekday(parts["weekday"], parts.get("shift"), today))
        case "whole":
            return _whole(unit, today + length * phrases.SHIFTS[parts["shift"]])
    return _in_calendar(kind, parts, today, year)


def _in_calendar(kind: str, parts: dict[str, str], today: date, year: int | None) -> tuple[date, date]:
    if written := parts.get("year"):
        year = int(written) if written.isdigit() else today.year + phrases.SHIFTS[written.split()[0]]
    if kind == "calendar":
        month = _NAMES.month(parts["month"].rstrip(".")) or _number(parts["month"])
        unit = "day" if "day" in parts else "month"
    else:
        month = 1 + (_number(parts.get("part", "1")) - 1) * _LENGTHS[kind].months
        unit = kind
    first, last = _whole(unit, date(year or today.year, month, int(parts.get("day", "1").rstrip("stndrh"))))
    if "weekday" in parts and _NAMES.weekday(parts["weekday"]) != first.weekday():
        raise Unclear(f"{first} is not a {parts['weekday'].title()}")
    if year is None and max(first - today, today - last).days > 183:
        raise Unclear(f"it names no year, and {first} is over six months away")
    return first, last


def _whole(unit: str, day: date) -> tuple[date, date]:
    """The calendar's week, month or other unit that holds the day."""
    length = _LENGTHS[unit]
    if unit == "week":
        day -= _DAY * day.weekday()
    elif months := length.months + 12 * length.years:
        day = day.replace(month=day.month - (day.month - 1) % months, day=1)
    return day, day + length - _DAY


def _numeric(written: str) -> date:
    fields = re.split("[-/.]", written)
    if len(fields[0]) == 4:
        return date(*map(int, fields))
    month_first, day_first = (parser.parse("/".join(fields), dayfirst=order).date() for order in (False, True))
    if month_first != day_first:
        raise Unclear(f"{written!r} could be {month_first} or {day_first}")
    return day_first


def _weekday(name: str, shift: str | None, today: date) -> date:
    if shift is None:
        raise Unclear(f"it does not say of which week {name!r} is")
    index = _NAMES.weekday(name)
    if index is None:
        index = "一二三四五六日".index(name.replace("天", "日"))
    step = phrases.SHIFTS[shift]
    if shift in ("last", "next"):
        return today + relativedelta(days=step, weekday=weekday(index, step))
    return today + timedelta(weeks=step, days=index - today.weekday())


def _number(word: str) -> int:
    try:
        count = _NUMBERS.get(word) or numerals.value_of(word)
    except ValueError:
        count = 0
    if count < 1 or count % 1:
        raise Unclear(f"{word!r} is not a whole number from 1 up")
    return int(count)

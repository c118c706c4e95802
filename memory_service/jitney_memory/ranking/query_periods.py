"""The day, month or year that a query names, and how near to it a memory was written."""

import calendar
import math
import re
from datetime import date
from typing import NamedTuple

from jitney_memory.cue_words import MONTH, month_number

_DAY = r"(?P<{}>[0-3]?\d)(?:st|nd|rd|th)?(?!\d)"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?<![\w-]){_YEAR}-(?P<number>[01]\d)(?:-(?P<day>[0-3]\d))?(?![\d-])",
        rf"{_YEAR}年(?:(?P<number>[01]?\d)月(?:(?P<day>[0-3]?\d)[日号])?)?",
        rf"\b(?:{_DAY.format('day')}\s+(?:of\s+)?)?(?P<month>{MONTH})\b\.?(?:\s+{_DAY.format('late')})?(?:,?\s*{_YEAR})?",
        rf"\b(?:in|during|of|since|by|early|late)\s+{_YEAR}(?![\w-])",
    )
]
_PREPOSITION = re.compile(r"\b(?:in|during|of|since|by|last|early|late|mid)[\s-]+$", re.IGNORECASE)
# People mostly tell of a thing after it has happened.
_DAYS_AFTER = 7
_DAYS_BEFORE = 2


class QueryPeriod(NamedTuple):
    year: int | None
    month: int | None
    day: int | None

    def nearness(self, day: date) -> float:
        """1 inside the period, and falling away outside it."""
        year = self.year or day.year
        last_month = self.month or 12
        last_day = calendar.monthrange(year, last_month)[1]
        first = date(year, self.month or 1, min(self.day or 1, last_day))
        last = date(year, last_month, min(self.day or last_day, last_day))
        return math.exp(-max(0, (day - last).days / _DAYS_AFTER, (first - day).days / _DAYS_BEFORE))


def period_in(query: str) -> QueryPeriod | None:
    for form in _FORMS:
        for match in form.finditer(query):
            parts = match.groupdict()
            year, day = (int(part) if part else None for part in (parts["year"], parts.get("day") or parts.get("late")))
            if name := parts.get("month"):
                if year or day or _PREPOSITION.search(query[max(0, match.start() - 12) : match.start()]):
                    return QueryPeriod(year, month_number(name), day)  # Without one of those, "may" is a verb.
            elif (month := int(parts.get("number") or 0)) <= 12:
                return QueryPeriod(year, month or None, day)
    return None

"""Numbers and dates as spreadsheets write them. Only one with a single reading is rewritten."""

import re
from contextlib import suppress
from datetime import datetime

from jitney_core.errors import InputError

_GROUP = r"[ \xa0\u202f']"
_WITH_POINT = re.compile(
    rf"[+-]?[1-9]\d{{0,2}}(?:(?:,\d{{3}})+\.\d+|(?:,\d{{3}}){{2,}}|(?:{_GROUP}\d{{3}})+(?:\.\d+)?)", re.ASCII
)
_WITH_COMMA = re.compile(rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:(?:\.|{_GROUP})\d{{3}})+),\d\d?", re.ASCII)
_YEAR = re.compile(r"\b\d{4}\b")
_MOST_CHARACTERS = 80


def plain_number(text: str) -> str:
    """`1,220.50`, `1.220,50` and `1 220,50` are `1220.50`. `1,220` could be either, and stays as it is."""
    text = text.replace("−", "-")
    if _WITH_POINT.fullmatch(text):
        return re.sub(f",|{_GROUP}", "", text)
    if _WITH_COMMA.fullmatch(text):
        return re.sub(rf"\.|{_GROUP}", "", text).replace(",", ".")
    return text


def written_moment(text: str) -> datetime | None:
    """Such as `14/03/2025` or `14 Mar 2025 09:30`. None if it is no date, and InputError if it could be two."""
    from dateutil.parser import ParserError, parse

    if len(text) <= _MOST_CHARACTERS and (year := _YEAR.search(text)):
        with suppress(ParserError, ArithmeticError):
            # Two defaults, so that a missing day or month shows as a second reading.
            first = parse(text, default=datetime(1, 1, 1), dayfirst=year.start() > 0)
            if first != parse(text, default=datetime(1, 3, 2)):
                raise InputError(f"The date {text!r} has more than one reading. Write it as year-month-day.")
            return first if first.year == int(year[0]) else None
    return None

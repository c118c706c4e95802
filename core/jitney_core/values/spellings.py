"""Numbers, dates and booleans as people and spreadsheets write them.

`1.250` and `03/04/2025` mean different things in different countries. The functions here return every reading, keyed
by the convention that gives it, and never choose between two.
"""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from jitney_core.errors import InputError

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")

_LOCALES = {".": ("en", "en_IN"), ",": ("de",)}  # India groups digits by twos, as in 1,25,000.
_NUMBER = re.compile(r"([+-]?[\d.,]{1,100})([eE][+-]?\d{1,3})?")
_PLAIN_SIGNS = str.maketrans("−－＋．，٫٬０１２３４５６７８９", "--+.,.,0123456789")
_GROUP_GAP = re.compile(r"(?<=\d)[ \xa0\u2009\u202f'’](?=\d)")
_NUMERIC_DATE = re.compile(r"(\d{1,4})(?:[-/.年년] ?| )(\d\d?)(?:[-/.月월] ?| )(\d{1,4})(?!\d)[.日일]?")
_YEAR = re.compile(r"\b\d{4}\b")
# dateutil reads GMT+0100 as POSIX does, an hour west. JavaScript, which writes it, means an hour east.
_ZONE_NAME = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|(?<=\d{4}) \([^()]*\)$")
_MOST_CHARACTERS = 100
_TRUE = "true yes y t on 1 wahr ja vrai oui verdadero sí si vero sì verdadeiro sim waar истина да 是 はい"
_FALSE = "false no n f off 0 falsch nein faux non falso não onwaar nee ложь нет 否 いいえ"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


def written_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.casefold())


def number_readings(text: str) -> dict[str, Decimal]:
    """By decimal mark. Empty if the text is no number."""
    readings = {}
    for mark, group in (".,", ",."):
        if found := _NUMBER.fullmatch(_GROUP_GAP.sub(group, text.translate(_PLAIN_SIGNS))):
            number = _number(found[1], mark, group)
            if number is not None:
                readings[mark] = Decimal(f"{number:f}{found[2] or ''}")
    return readings


def plain_number(text: str) -> str:
    """`1,220.50`, `1.220,50` and `1 220,50` are `1220.50`. `1,220` could be either, and stays as it is."""
    readings = set(number_readings(text).values())
    return f"{readings.pop():f}" if len(readings) == 1 else text


def moment_readings(text: str) -> dict[str, datetime]:
    """By the order of day, month and year. A date that names its month, or starts with its year, fits every order."""
    if len(text) > _MOST_CHARACTERS:
        return {}
    text = _ZONE_NAME.sub("", text)
    numeric = _NUMERIC_DATE.match(text)
    if not numeric:
        spelled = dict.fromkeys(DATE_ORDERS, text)
    elif len(numeric[1]) == 4:
        spelled = dict.fromkeys(DATE_ORDERS, _year_first(numeric, "ymd"))
    else:
        spelled = {order: _year_first(numeric, order) for order in DATE_ORDERS}
    moments = {spelling: _moment(spelling) for spelling in set(spelled.values())}
    return {order: moment for order, spelling in spelled.items() if (moment := moments[spelling])}


def written_moment(text: str) -> datetime | None:
    """Such as `14/03/2025` or `14 Mar 2025 09:30`. None if it is no date, and InputError if it could be two."""
    # dateutil takes the century of a short year from the clock, which the supervisor's decisions may not read.
    readings = set(moment_readings(text).values()) if _YEAR.search(text) else set()
    if len(readings) > 1:
        raise InputError(f"The date {text!r} has more than one reading. Write it as year-month-day.")
    return readings.pop() if readings else None


def _number(text: str, mark: str, group: str) -> Decimal | None:
    if group not in text:
        with suppress(ArithmeticError):
            return Decimal(text.replace(mark, "."))
        return None
    whole, _, fraction = text.removeprefix("+").partition(mark)
    if whole[-4:-3] != group:
        return None  # The last group has three digits everywhere, and Babel is slow to say no.
    from babel.numbers import parse_decimal

    for locale in _LOCALES[mark]:
        with suppress(ValueError, ArithmeticError):
            # Strict, so that separators must stand where the locale puts them, and 24,50 is never 2450.
            return Decimal(f"{parse_decimal(whole, locale, strict=True)}.{fraction}")
    return None


def _year_first(numeric: re.Match[str], order: str) -> str:
    """The text with its date in ISO 8601. Empty if the order does not fit it."""
    parts = dict(zip(order, numeric.groups(), strict=True))
    year, month, day = parts["y"], parts["m"], parts["d"]
    if len(year) not in (2, 4) or max(len(month), len(day)) > 2 or int(month) > 12:
        return ""
    if len(year) == 2:
        year = f"{20 if int(year) < 69 else 19}{year}"  # As POSIX has it.
    return f"{int(year):04}-{int(month):02}-{int(day):02}{numeric.string[numeric.end() :]}"


def _moment(text: str) -> datetime | None:
    if _NUMERIC_DATE.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    from dateutil.parser import parse

    with suppress(ValueError, ArithmeticError):
        # Two defaults and two orders, so that a missing or doubtful part shows as a difference.
        first = parse(text, default=datetime(4, 1, 1), tzinfos=_offset)
        second = parse(text, default=datetime(8, 3, 2), tzinfos=_offset, dayfirst=not text[:4].isdigit())
        first.utcoffset()  # This raises if the offset is over a day.
        return first if first == second else None
    return None


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(name)  # A name such as CST stands for several zones, and dateutil would ignore it.
    return seconds

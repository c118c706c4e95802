"""The value of a number as it is written: in digits, in English words, in Chinese numerals, or in a mixture.

The patterns are wide on purpose. They take in words that cannot be read, such as "few" or "点", so that the number
which holds them is refused, where a narrow pattern would read the rest of it as the whole.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal

_ONES = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_ENGLISH |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_CHINESE = {
    sign: value for signs in ("零一二三四五六七八九", "〇壹贰叁肆伍陆柒捌玖") for value, sign in enumerate(signs)
} | {"两": 2, "兩": 2}
_VALUES = _ENGLISH | _CHINESE | {"a": 1, "an": 1}

_ENGLISH_POWERS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_CHINESE_POWERS = {"十": 1, "拾": 1, "百": 2, "佰": 2, "千": 3, "仟": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_SUFFIX_POWERS = {"k": 3, "grand": 3, "lakhs": 5, "lac": 5, "lacs": 5, "crores": 7}
_POWERS = _ENGLISH_POWERS | _CHINESE_POWERS | _SUFFIX_POWERS
SCALE_WORDS = {*_ENGLISH_POWERS, *_CHINESE_POWERS, "dozen", "dozens", "hundreds", "thousands"}


def any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


DIGITS = r"(?:(?<![\w.])\.)?\d++(?:[.,'_٫٬·]\d++| \d{3}(?!\d))*+"
WORD = rf"(?:{any_of([*_ENGLISH, *_ENGLISH_POWERS])}|dozens?|hundreds|thousands|few|several|couple(?: of)?)"
HAN = f"[{''.join([*_CHINESE, *_CHINESE_POWERS])}几廿]"
SUFFIX = (
    rf"(?:{any_of(_SUFFIX_POWERS)}|m|mn|mln|mi[lo]|mill|[mb]illi\w+|mill[eo]\w*|mrd|bn|bln|cr|thou|tausend|тыс\w*|млн)"
)
SPELLED = rf"(?:(?:an? )?{WORD}(?:(?:[- ]| and | point ){WORD}){{0,12}}|{HAN}{{1,20}})"
"""A whole number in words, however long."""

_PART = re.compile(rf"{DIGITS}|[a-z]+|[^ -]")
_MOST_PARTS = 40
_EXACT = Context(prec=100)  # The default would round after 28 digits.

# Each convention: how it groups the whole part, and what it puts before the decimals.
_CONVENTIONS = [
    re.compile(rf"(?P<whole>{whole})(?:[{point}](?P<decimals>\d{{1,30}}))?")
    for whole, point in [
        (r"\d{0,30}", ".٫"),
        (r"(?!0)\d{1,3}(?:[,٬]\d{3}){1,9}", ".٫"),
        (r"(?!0)\d{1,2}(?:,\d\d){1,9},\d{3}", "."),
        (r"(?!0)\d{1,3}(?:['_]\d{3}){1,9}", ".,"),
        (r"(?!0)\d{1,3}(?:(?:\.\d{3}){2,9}|\.\d{3}(?=,))", ","),
        # Without decimals or round thousands, "20 100" may be two numbers.
        (r"(?!0)\d{1,3}(?: \d{3}){1,9}(?:(?<=000)|(?=[.,]))", ".,"),
    ]
]
_DECIMAL_COMMA = re.compile(r"(?P<whole>\d{1,30}),(?P<decimals>\d\d)")
_THOUSANDS_OR_DECIMALS = re.compile(r"(?!0)\d{1,3}\.\d{3}")


def value_of(written: str, *, money: bool = False) -> Decimal:
    """Raises ValueError unless all of it, in lower case, is one number with one reading."""
    parts = _PART.findall(written)
    if len(parts) > _MOST_PARTS:
        raise ValueError(written)
    return _sum(parts, money)


def shifted(value: Decimal, power: int) -> Decimal:
    return value.scaleb(power, _EXACT)


def _sum(parts: Sequence[str], money: bool) -> Decimal:
    """The greatest scale splits a number in two: "two hundred | thousand | and five"."""
    scales = [(_POWERS[part], place) for place, part in enumerate(parts) if part in _POWERS]
    if not scales:
        return _unscaled(parts, money)
    power, place = max(scales)
    count, rest = parts[:place], parts[place + 1 :]
    if len(rest) > 1 and rest[0] in ("and", "零"):
        rest = rest[1:]
    elif len(rest) == 1 and power > 1 and rest[0] not in _ENGLISH:
        raise ValueError(parts)  # In speech 两千五 is 2,500, and 5k5 is 5,500.
    times = Decimal(1) if power == 1 and not count else _sum(count, money)
    remainder = _sum(rest, money) if rest else Decimal(0)
    if remainder >= 10**power or any(_POWERS.get(part) == power for part in count):
        raise ValueError(parts)
    return _EXACT.add(shifted(times, power), remainder) if rest else shifted(times, power)


def _unscaled(parts: Sequence[str], money: bool) -> Decimal:
    match parts:
        case [word] if word in _VALUES:
            return Decimal(_VALUES[word])
        case [tens, ones] if _ENGLISH.get(tens, 0) >= 20 and 0 < _ENGLISH.get(ones, 0) < 10:
            return Decimal(_ENGLISH[tens] + _ENGLISH[ones])
        case [digits] if not (money and _THOUSANDS_OR_DECIMALS.fullmatch(digits)):
            for convention in (*_CONVENTIONS, _DECIMAL_COMMA) if money else _CONVENTIONS:
                if found := convention.fullmatch(digits):
                    whole = re.sub(r"\D", "", found["whole"])
                    return Decimal(f"{whole}.{found['decimals'] or ''}")
    raise ValueError(parts)

"""The few English phrases that ranking and conversation memory look out for."""

import re

MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|"
    "nov(?:ember)?|dec(?:ember)?"
)
WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"

NEGATION = re.compile(r"\b(?:not|no|never|cannot|stopped|quit|\w{2,7}n['’]t)\b|不再|不|没有|没", re.IGNORECASE)
ASKS_WHEN = re.compile(r"\s*(?:when|how long|(?:(?:in|on) )?(?:what|which) (?:year|month|date|day))\b", re.IGNORECASE)
TELLS_WHEN = re.compile(
    rf"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|{WEEKDAY}s?|(?:19|20)\d\d|(?:{MONTH}) \d+|"
    r"(?:year|month|week|weekend|hour|minute)s?|days|(?:last|next|this) (?:night|summer|winter|spring|autumn|fall))\b",
    re.IGNORECASE,
)


def month_number(name: str) -> int:
    return "jan feb mar apr may jun jul aug sep oct nov dec".index(name[:3].casefold()) // 4 + 1

"""The closed classes of English words. A word that is in none of them can only be a verb or part of a name."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


INDEFINITE = _words("a an some another")
DETERMINERS = INDEFINITE | _words("the my our this that these those")

NEUTRAL_LINKS = _words("for of on")
"""Prepositions that any request may use. Any other changes what is asked, so an example must show it."""
PARTICLES = _words("off out up down back away over")
LINKS = NEUTRAL_LINKS | PARTICLES | _words("in at to from with between under by through about as near around")

DETAIL_LINKS = _words("in at to from with under between by the")
"""They lead to a place, a person or an account. "The" links a phrase that has no preposition."""
MANNER_LINKS = _words("in with by")
"""Before a bare noun they may instead say how a thing is to be done: "in installments", "by cheque"."""


def _stem(verb: str) -> str:
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=..)(?:ing|ed|e)$", "", verb))


_SAME_VERBS = [
    "want get give have make do issue process arrange submit",
    "add put include insert place",
    "remove delete erase clear",
    "cancel scrap",
    "book reserve schedule",
    "order buy purchase",
    "change update modify edit adjust switch alter amend",
    "freeze block lock",
    "transfer move",
    "increase raise",
]
_PARTICIPLES = {"paid": "pay", "sent": "send", "frozen": "freeze", "bought": "buy", "sold": "sell", "made": "make"}
_ACTION_NOUNS = {
    "reservation": "reserve",
    "cancellation": "cancel",
    "replacement": "replace",
    "reminder": "remind",
    "renewal": "renew",
    "withdrawal": "withdraw",
}
_VERB_CLASSES = {_stem(verb): same.split()[0] for same in _SAME_VERBS for verb in same.split()}
MAKING_VERBS = frozenset({"want", "add", "book", *map(_stem, ["set", "create", "request"])})
"""The classes of verbs that, with "a" or "an", ask that the thing be made."""

GRAMMAR = _words(
    """
    no not never none nothing nobody neither nor non without except excluding minus less instead rather dont cant wont
    and or but also plus then so yet both either because since though although whereas while however
    if unless provided providing assuming supposing suppose once until till before after when whenever whether
    depending pending subject given case only maybe perhaps possibly probably hypothetically theoretically otherwise
    what whats which who whom whose where why how than like
    am is are was were be been being has had does did can could may might must shall should will would
    i you he she we they it him her them his its their your me us there here
    tell show know see explain describe ask wonder say said wrote read repeat hear learn
    sorry oops actually wait kidding joking jk thanks thank please already again
    """
)
"""Words that deny, join, suppose, ask or correct. None of them is ever part of a plain request's action."""

NUMBER = "<number>"
DAY = "<day>"
TIMES = {DAY} | _words(
    """
    today tonight tomorrow next morning afternoon evening noon midnight
    day days week weeks weekend month months year years hour hours minute minutes
    """
)
"""A playbook that acts at once would ignore these, so its examples must show that it deals in times."""
QUALIFIERS = TIMES | _words(
    """
    all every everything each any anything half part partial partially double twice triple most more other rest
    yesterday later soon last previous first second third future eventually sometime someday
    minimum maximum least smallest largest lowest highest
    daily weekly monthly yearly temporarily permanently
    """
)
"""Words of quantity and time. None is taken for a name."""

_NUMBERS = re.compile(
    r".*\d.*|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand|million"
    r"|(?:twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety)(?:-\w+)?"
)
_DAYS = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september|october"
    r"|november|december"
)


def classed(word: str) -> str:
    """One word for all numbers, and one for the names of all days and months."""
    return NUMBER if _NUMBERS.fullmatch(word) else DAY if _DAYS.fullmatch(word) else word


def is_participle(word: str) -> bool:
    return word in _PARTICIPLES or re.fullmatch(r".*[aeiouy].*(?<!e)ed", word) is not None


def is_inflected(verb: str) -> bool:
    return is_participle(verb) or re.fullmatch(r".*[aeiouy].*ing", verb) is not None


def verb_class(verb: str) -> str:
    """One word for the verbs that name the same action, for their other forms, and for the nouns made of them."""
    verb = _PARTICIPLES.get(verb) or _ACTION_NOUNS.get(verb, verb)
    return _VERB_CLASSES.get(_stem(verb), _stem(verb))


def is_name(word: str) -> bool:
    """Whether the word could be part of what a thing is called."""
    closed = (DETERMINERS, LINKS, GRAMMAR, QUALIFIERS)
    parts = word.removesuffix("'s").replace("&", "-").split("-")
    return all(part.isalpha() and not any(part in words for words in closed) for part in parts)

"""The form of a request in English: an opening, a verb, and noun phrases. It knows nothing of any playbook."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from jitney_supervisor.routing.plain import lexicon
from jitney_supervisor.routing.plain.cues import UNKNOWN_WORDS, VALUE, NotPlain

WANT = "want"
"""The verb of every request whose object says what is to be done: "I need a refund", "make a payment"."""
OBJECT = ""
"""The link of the phrase that follows the verb directly."""

_CLAUSE = re.compile(r"(?:[^.,;!?]|(?<=\d)[.,](?=\d))+")
_COURTESY = re.compile(
    r"(?:hi|hello|hey)(?: there| team)?|good (?:morning|afternoon|evening)|please|ok|okay"
    r"|(?:many )?thanks(?: a lot| in advance)?|thank you(?: very much| so much)?"
)
_HELP_ME = r"(?:help|assist) me(?: to| with| in| by)?"
_SOFTENERS = rf"(?:(?:hi|hello|hey|please|pls|kindly|just|now|immediately|go ahead and|{_HELP_ME}) )*"
_I_WANT = (
    r"(?:i|we)(?: really| just)?(?: want| need| wish|(?: would|'?d)(?: really)? (?:like|love)"
    r"|(?: am|'m) (?:needing|hoping|ready|looking(?: for)?))"
)
_REQUEST = re.compile(
    rf"{_SOFTENERS}(?:(?P<asks>(?:can|could|would|will) you )"
    rf"|{_I_WANT}(?:(?: for)? you| your help| help)? to |{_I_WANT} help (?=[a-z]+ing )"
    r"|i (?:wanna|gotta|got to|have to|must) |(?:need|want) to |let's "
    rf"|(?P<wants>{_I_WANT} |(?P<begs>(?:can|could|may) (?:i|we) (?:please )?(?:get|have) ))"
    rf")?{_SOFTENERS}(?P<body>.+?)(?: (?:please|thanks|thank you|now|right now|right away|immediately|asap))*"
)
_HOW_TO = re.compile(
    r".*\b(?:how (?:do|would|should|can) (?:i|you)|(?:can|could|may) i(?! get| have)"
    r"|(?:how|ways?|possible|able|allowed|steps|process|procedure|i do|to do|for me) to|if i (?:want|need) to) "
)
_DENIAL = re.compile(r"\b(?:no|not|never|cannot|without|dont|cant|wont)\b|n't\b")
_RESPELLINGS = [
    (re.compile(r" for (?:me|us)\b"), ""),
    (re.compile(r"\b\d\d?(?:(?::\d\d)? ?[ap]m|:\d\d)\b"), "noon"),  # It matters only that it is a time.
    (re.compile(r"\bmay(?= \d)"), "march"),
    (re.compile(r"(\bbetween(?: \S+){1,4}?|\d(?:st|nd|rd|th)?(?= and \d)) and\b"), r"\1 to"),
    (re.compile(r"(?: that)? i (?:made|have|had|booked)(?= for | at |$)"), ""),
    (re.compile(r" to be(?= [a-z]+ed\b)"), ""),
    (re.compile(r"\bput in(?= an? | the )"), "submit"),
    (re.compile(r"\b(?:take|cross)\b(.*) off(?: of)?(?= my | the )"), r"remove\1 from"),
    (re.compile(r"\bto[- ]do(?= list)"), "todo"),
    (re.compile(r"\b(off|out) of\b"), r"\1"),
    (re.compile(rf"\b(send|move|transfer) over\b(?! {VALUE})"), r"\1"),  # "Over $50" may mean more than that.
    (re.compile(rf"(?<={VALUE} )over (?=to )"), ""),
    (re.compile(r"\binto\b"), "to"),
    (re.compile(r"\bonto\b"), "on"),
    (re.compile(r"^(?:would|do) you mind(?= [a-z]+ing )"), "could you help me"),
    (re.compile(r"\b(?:get|have|use) (?:some )?(?:help|assistance)\b|\bsome help\b|\bassistance\b"), "help"),
    (re.compile(r"^i(?: would|'d) appreciate it if you(?: could| would)?\b"), "please"),
    (re.compile(r"^i was (?:wondering if|hoping) you (?:could|would)\b"), "please"),
    (re.compile(r"^(can|could) (?:someone|somebody)\b"), r"\1 you"),
    (re.compile(r"^i(?: am|'m) in need of\b"), "i need"),
    (re.compile(r"^((?:my|the) (?:\S+ ){1,8}?)needs to be ([a-z]+)\b"), r"i need \1\2"),
    (re.compile(r"\bto help(?= [a-z]+ing )"), "help"),
    (re.compile(r"\bto (?:another|the other)$"), "to elsewhere"),
    (re.compile(r"\bget rid of\b"), "remove"),
]
_WORD = re.compile(rf"{VALUE}|\$?[a-z0-9]+(?:[-:.,/&][a-z0-9]+)*(?:'s)?")


class Phrase(NamedTuple):
    link: str
    determiner: str
    words: list[str]

    @property
    def indefinite(self) -> bool:
        return self.determiner in lexicon.INDEFINITE or (not self.determiner and self.words[:1] == ["new"])

    @property
    def head(self) -> str:
        return next((word for word in reversed(self.words) if word != VALUE), VALUE)


class ParsedRequest(NamedTuple):
    verb: str
    particles: frozenset[str]
    """What tells "turn on" from "turn off"."""
    phrases: list[Phrase]

    @property
    def object(self) -> Phrase | None:
        return self.phrases[0] if self.phrases and self.phrases[0].link == OBJECT else None


def clauses(text: str) -> Iterator[str]:
    """Each clause that is more than a courtesy."""
    for match in _CLAUSE.finditer(text.lower()):
        if (clause := " ".join(match[0].split())) and not _COURTESY.fullmatch(clause):
            yield clause


def words_of(clause: str) -> Iterator[str]:
    """Its words as `parse` would give them, whatever its form."""
    return (lexicon.classed(word.removesuffix("'s")) for word in _respelled(clause).split())


def is_polite_question(clause: str) -> bool:
    """Whether it is a request that may end in a question mark."""
    match = _REQUEST.fullmatch(_respelled(clause))
    return bool(match and (match["asks"] or match["begs"]))


def parse(clause: str) -> ParsedRequest:
    """Raises NotPlain unless all of the clause is a request."""
    verb, words = _opened(clause)
    if stray := next((word for word in words if not _is_plain(word)), None):
        raise NotPlain(f"it has the word {stray!r}" if stray in lexicon.GRAMMAR else UNKNOWN_WORDS)
    return _request(verb, words)


def parse_example(clause: str) -> ParsedRequest:
    """An example also names its action if it asks how that is done, or goes on to give a reason."""
    if (how_to := _HOW_TO.match(clause)) and not _DENIAL.search(how_to[0]):
        clause = clause[how_to.end() :]
    verb, words = _opened(clause)
    if words and not _is_plain(words[0]):
        raise NotPlain("it is not in the form of a request")
    return _request(verb, list(takewhile(_is_plain, words)))


def _respelled(clause: str) -> str:
    for pattern, plainer in _RESPELLINGS:
        clause = pattern.sub(plainer, clause)
    return clause


def _opened(clause: str) -> tuple[str, list[str]]:
    """The verb, and the words after it."""
    clause = _respelled(clause)
    if match := _REQUEST.fullmatch(clause):
        verb, *words = [WANT, *match["body"].split()] if match["wants"] else match["body"].split()
        # "Refunded $20" and "paying my bill" ask for nothing, but "I need help paying my bill" does.
        helps = verb.endswith("ing") and re.search("help|assist", clause[: match.start("body")])
        if re.fullmatch("[a-z]+", verb) and lexicon.is_name(verb) and (helps or not lexicon.is_inflected(verb)):
            return lexicon.verb_class(verb), words[1:] if words[:1] in (["me"], ["us"]) else words
    raise NotPlain("it is not in the form of a request")


def _is_plain(word: str) -> bool:
    return bool(_WORD.fullmatch(word)) and word.removesuffix("'s") not in lexicon.GRAMMAR


def _request(verb: str, words: list[str]) -> ParsedRequest:
    phrases = _phrases(words)
    # A particle stands straight after the verb or its object. A later one is part of a name, as in "a day off".
    particles = {it.link for it in phrases[1:2] if it.link in lexicon.PARTICLES or not it.words}
    if particles and not phrases[0].words:
        phrases[1] = phrases[1]._replace(link=OBJECT)
    if phrases[2:] and not phrases[-1].words and phrases[-1].link not in lexicon.PARTICLES:
        raise NotPlain("it breaks off")
    phrases = [phrase for phrase in phrases if phrase.words]
    if verb == WANT and phrases and phrases[0].words[1:] and lexicon.is_participle(phrases[0].words[-1]):
        verb = lexicon.verb_class(phrases[0].words.pop())  # "I want $20 refunded"
    if verb == WANT and not phrases:
        raise NotPlain("it does not say what is wanted")
    return ParsedRequest(verb, frozenset(particles), phrases)


def _phrases(words: list[str]) -> list[Phrase]:
    phrases = [Phrase(OBJECT, "", [])]
    for word in words:
        last = phrases[-1]
        if word in lexicon.LINKS:
            phrases.append(Phrase(word, "", []))
        elif word not in lexicon.DETERMINERS:
            last.words.append(lexicon.classed(word))
        elif last.words:
            # This may be a second verb and its object, so it gets a link of its own, which an example must show.
            phrases.append(Phrase(f"{last.link.removesuffix(' the')} the".strip(), word, []))
        else:
            phrases[-1] = last._replace(determiner=word)
    return phrases
